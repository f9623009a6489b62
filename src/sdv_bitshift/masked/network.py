"""From the features of the known fields to what the masked ones may be."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.arrays import Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module


class ReadOut(NamedTuple):
    """What turns hidden states into some of the outputs."""

    direct: Tensor
    folded: Tensor | None
    """The last block's projection times ``direct``. For few outputs, that is far cheaper."""
    bias: Tensor


class Network(Module):
    """A linear embedding of the features, pre-norm residual blocks, and a linear read-out.

    The embedding is a sum over fields, so a sampler adds each field once, as it is revealed.
    No norm comes before the read-out, so that a sampler can fold the last block into it.
    """

    muon_names = ("blocks",)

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
        return cls(weights, "hardswish", hardware)

    def forward(self, features: Tensor) -> Tensor:
        """Features ``(n_rows, n_features)``, zero where masked, to ``(n_outputs, n_rows)``."""
        start, embedding, direct = self._cast("start", "embedding", "read_out")
        read_out = ReadOut(direct, None, self.layers["read_out_bias"][:, None])
        return self.outputs(torch.addmm(start, features, embedding), self.blocks(), read_out)

    def blocks(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each block's matrices and bias, in the precision of products."""
        matrices, biases = (stack.unbind() for stack in self._cast("blocks", "block_biases"))
        return list(zip(matrices[::2], matrices[1::2], biases, strict=True))

    def read_out(self, outputs: Ints) -> ReadOut:
        direct, bias = self.layers["read_out"][outputs], self.layers["read_out_bias"][outputs, None]
        folded = direct @ self.layers["blocks"][-1].T
        return ReadOut(direct.to(self.dtype), folded.to(self.dtype), bias)

    def outputs(
        self, hidden: Tensor, blocks: list[tuple[Tensor, Tensor, Tensor]], read_out: ReadOut
    ) -> Tensor:
        """Embedded rows ``(n_rows, width)`` to ``(n_outputs, n_rows)``, in float32."""
        hidden = hidden.to(self.dtype)
        for number, (up, down, bias) in enumerate(blocks, start=1):
            normed = functional.layer_norm(hidden, hidden.shape[1:])
            inner = self.activate(functional.linear(normed, up, bias))
            if number < len(blocks) or read_out.folded is None:
                hidden = torch.addmm(hidden, inner, down)
        products = read_out.direct @ hidden.T
        if read_out.folded is not None:
            products.addmm_(read_out.folded, inner.T)
        return products.float().add_(read_out.bias)

    def _cast(self, *names: str) -> list[Tensor]:
        return [self.layers[name].to(self.dtype) for name in names]
