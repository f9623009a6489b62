"""From the features of the known fields to what the masked ones may be."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.arrays import Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module, Weights

_GATED = "embedding", "read_out"
_NORM_EPSILON = 1e-5

Block = tuple[Tensor, Tensor, Tensor]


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
        start, embedding, direct = (own.to(self.dtype) for own in self._outer_weights())
        read_out = ReadOut(direct, None, self.layers["read_out_bias"][:, None])
        return self._outputs(torch.addmm(start, features, embedding), self.blocks(), read_out)

    def state_embedding(self) -> Tensor:
        """The start, and then each feature's row of what a sampler adds up: a row's *state*.

        In float32, the first block's product stands beside the embedding, so that it is not made
        anew for each field. In bfloat16, a product costs less than reading the wider state would.
        """
        embedding = torch.cat([self.layers["start"][None], self.layers["embedding"]])
        if self.dtype != torch.float32:
            return embedding
        centred = embedding - embedding.mean(dim=1, keepdim=True)
        return torch.cat([embedding, centred @ self.layers["blocks"][0].T], dim=1)

    def read_states(self, states: Tensor, blocks: list[Block], read_out: ReadOut) -> Tensor:
        """To ``(n_outputs, n_rows)``."""
        if self.dtype != torch.float32:
            return self._outputs(states.to(self.dtype), blocks, read_out)
        hidden, products = states.tensor_split([width := len(self.layers["start"])], dim=1)
        # The norm is linear but for this scale. torch's own variance is as slow as the product.
        variances = hidden.norm(dim=1).square_().div_(width) - hidden.mean(dim=1).square_()
        scales = variances.clamp_(min=0).add_(_NORM_EPSILON).rsqrt_()[:, None]
        first = torch.addcmul(self.layers["block_biases"][0], products, scales)
        return self._outputs(hidden, blocks, read_out, first)

    def blocks(self) -> list[Block]:
        """Each block's matrices and bias, in the precision of products."""
        matrices, biases = (
            self.layers[name].to(self.dtype).unbind() for name in ("blocks", "block_biases")
        )
        return list(zip(matrices[::2], matrices[1::2], biases, strict=True))

    def read_out(self, outputs: Ints) -> ReadOut:
        direct, bias = self.layers["read_out"][outputs], self.layers["read_out_bias"][outputs, None]
        folded = direct @ self.layers["blocks"][-1].T
        return ReadOut(direct.to(self.dtype), folded.to(self.dtype), bias)

    def _outputs(
        self, hidden: Tensor, blocks: list[Block], read_out: ReadOut, first: Tensor | None = None
    ) -> Tensor:
        """In float32. ``first`` is what the first block activates, if that is known."""
        for number, (up, down, bias) in enumerate(blocks, start=1):
            if first is None or number > 1:
                normed = functional.layer_norm(hidden, hidden.shape[1:], eps=_NORM_EPSILON)
                inner = self.activate(functional.linear(normed, up, bias))
            else:
                inner = self.activate(first)
            if number < len(blocks) or read_out.folded is None:
                hidden = torch.addmm(hidden, inner, down)
        products = read_out.direct @ hidden.T
        if read_out.folded is not None:
            products.addmm_(read_out.folded, inner.T)
        return products.float().add_(read_out.bias)

    def _outer_weights(self) -> list[Tensor]:
        return [self.layers[name] for name in ("start", "embedding", "read_out")]


class GatedNetwork(Network):
    """For training: each feature and each output has a factor of its own, its *gate*.

    Decaying both factors of a product is the group lasso (Hoff, 2017). So what is only noise is
    shut out whole, and the same decay costs the real relations far less.
    """

    def __init__(self, weights: Weights, activation: str, hardware: Hardware) -> None:
        gates = {f"{name}_gates": np.ones((len(weights[name]), 1)) for name in _GATED}
        super().__init__(weights | gates, activation, hardware)

    def weights(self) -> Weights:
        """Those of the plain network that computes the same."""
        weights = super().weights()
        for name in _GATED:
            weights[name] = weights[name] * weights.pop(f"{name}_gates")
        return weights

    def _outer_weights(self) -> list[Tensor]:
        gated = (self.layers[name] * self.layers[f"{name}_gates"] for name in _GATED)
        return [self.layers["start"], *gated]
