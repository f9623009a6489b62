"""The denoising network: from the codes of the known fields to what the masked ones may be."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.weights import Weights, as_arrays


class Network(nn.Module):
    """A linear embedding of the features, pre-norm residual blocks, and a linear read-out.

    The embedding is a sum over fields, so a sampler adds each field once, as it is revealed.
    """

    def __init__(self, weights: Weights, hardware: Hardware) -> None:
        super().__init__()
        self.dtype = hardware.dtype

        def parameter(name: str) -> nn.Parameter:
            return nn.Parameter(hardware.tensor(weights[name].astype(np.float32)))

        self.embedding = parameter("embedding")  # (n_features, width)
        self.start = parameter("start")  # (width,)
        self.blocks = parameter("blocks")  # (2 * depth, 2 * width, width): up, down, up, ...
        self.block_biases = parameter("block_biases")  # (depth, 2 * width)
        self.read_out = parameter("read_out")  # (n_outputs, width)
        self.read_out_bias = parameter("read_out_bias")  # (n_outputs,)

    @classmethod
    def untrained(
        cls,
        n_features: int,
        prior_outputs: np.ndarray,
        width: int,
        depth: int,
        hardware: Hardware,
        rng: np.random.Generator,
    ) -> Self:
        """A network that gives ``prior_outputs`` whatever it reads."""
        block_scales = np.tile([1, 0.2], depth)[:, None, None] / width**0.5
        weights = {
            "embedding": rng.normal(0, 0.7 / n_features**0.5, (n_features, width)),
            "start": rng.normal(0, 0.1, width),
            "blocks": rng.normal(size=(2 * depth, 2 * width, width)) * block_scales,
            "block_biases": np.zeros((depth, 2 * width)),
            "read_out": np.zeros((len(prior_outputs), width)),
            "read_out_bias": prior_outputs,
        }
        return cls(weights, hardware)

    def weights(self) -> Weights:
        return as_arrays(self)

    def forward(self, features: Tensor) -> Tensor:
        """Features ``(n_rows, n_features)``, zero where masked, to ``(n_outputs, n_rows)``."""
        start, embedding = self.start.to(self.dtype), self.embedding.to(self.dtype)
        return self.predict(torch.addmm(start, features, embedding))

    def predict(self, hidden: Tensor, outputs: Tensor | slice = slice(None)) -> Tensor:
        """Embedded rows ``(n_rows, width)`` to the chosen outputs, in float32."""
        hidden, width = hidden.to(self.dtype), hidden.shape[1:]
        matrices = iter(self.blocks.to(self.dtype))
        for bias in self.block_biases.to(self.dtype):
            inner = functional.linear(functional.layer_norm(hidden, width), next(matrices), bias)
            hidden = torch.addmm(hidden, functional.silu(inner), next(matrices))
        read_out = self.read_out[outputs].to(self.dtype)
        products = read_out @ functional.layer_norm(hidden, width).T
        return products.float() + self.read_out_bias[outputs, None]
