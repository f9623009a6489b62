"""The denoising network: from the codes of the known fields to what the masked ones may be."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.weights import Weights, as_arrays, as_parameters


class Network(nn.Module):
    """A linear embedding of the features, pre-norm residual blocks, and a linear read-out.

    The embedding is a sum over fields, so a sampler adds each field once, as it is revealed.
    No norm comes before the read-out, so that a sampler can fold the last block into it.
    """

    def __init__(self, weights: Weights, hardware: Hardware) -> None:
        super().__init__()
        self.dtype = hardware.dtype
        self.layers = as_parameters(weights, hardware)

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
            # Up, down, up, ...
            "blocks": rng.normal(size=(2 * depth, 2 * width, width)) * block_scales,
            "block_biases": np.zeros((depth, 2 * width)),
            "read_out": np.zeros((len(prior_outputs), width)),
            "read_out_bias": prior_outputs,
        }
        return cls(weights, hardware)

    def weights(self) -> Weights:
        return as_arrays(self.layers)

    def forward(self, features: Tensor) -> Tensor:
        """Features ``(n_rows, n_features)``, zero where masked, to ``(n_outputs, n_rows)``."""
        start, embedding, blocks, biases, read_out = (
            self.layers[name].to(self.dtype)
            for name in ("start", "embedding", "blocks", "block_biases", "read_out")
        )
        matrices = blocks.unbind()
        hidden, inner = run_blocks(torch.addmm(start, features, embedding), matrices, biases)
        products = read_out @ torch.addmm(hidden, inner, matrices[-1]).T
        return products.float().add_(self.layers["read_out_bias"][:, None])


def run_blocks(hidden: Tensor, matrices: Sequence[Tensor], biases: Tensor) -> tuple[Tensor, Tensor]:
    """The last block's input and its activations, which its last matrix has yet to project."""

    def activations(block: int) -> Tensor:
        normed = functional.layer_norm(hidden, hidden.shape[1:])
        return functional.hardswish(functional.linear(normed, matrices[2 * block], biases[block]))

    for block in range(len(biases) - 1):
        hidden = torch.addmm(hidden, activations(block), matrices[2 * block + 1])
    return hidden, activations(len(biases) - 1)
