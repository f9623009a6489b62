"""TabDDPM's MLP: a projection of the noisy row plus embeddings of the step and the label."""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.arrays import Floats
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module, Weights

_EMBEDDING_WIDTH = 128
"""As in TabDDPM (Kotelnikov et al., 2023)."""


def time_waves(timesteps: int) -> Floats:
    """The sinusoidal embedding of each step, ``(timesteps, _EMBEDDING_WIDTH)``."""
    half = _EMBEDDING_WIDTH // 2
    angles = np.outer(np.arange(timesteps), 10_000.0 ** -(np.arange(half) / half))
    return np.hstack([np.cos(angles), np.sin(angles)])


class Network(Module):
    """``activations`` are those of the hidden layers and of the embeddings."""

    muon_names = ("hidden",)

    def __init__(
        self, weights: Weights, activations: list[str], waves: Floats, hardware: Hardware
    ) -> None:
        super().__init__(weights, activations[0], hardware)
        self.activations, self._waves = activations, hardware.tensor(waves, torch.float32)

    @classmethod
    def untrained(
        cls,
        n_features: int,
        n_labels: int,
        width: int,
        depth: int,
        waves: Floats,
        hardware: Hardware,
        rng: np.random.Generator,
    ) -> Self:
        sizes = dict.fromkeys(["time_1", "time_2"], (_EMBEDDING_WIDTH, _EMBEDDING_WIDTH))
        sizes |= {"first": (_EMBEDDING_WIDTH, width)}
        sizes |= {"projection": (n_features, _EMBEDDING_WIDTH), "head": (width, n_features)}
        weights = {}
        for name, (n_in, n_out) in sizes.items():
            weights[name] = rng.uniform(-1, 1, (n_out, n_in)) / n_in**0.5
            weights[f"{name}_bias"] = rng.uniform(-1, 1, n_out) / n_in**0.5
        weights["hidden"] = rng.normal(0, (2 / width) ** 0.5, (depth - 1, width, width))
        weights["hidden_biases"] = np.zeros((depth - 1, width))
        if n_labels:
            weights["labels"] = rng.normal(size=(_EMBEDDING_WIDTH, n_labels))
        return cls(weights, ["relu", "silu"], waves, hardware)

    def forward(self, noisy: Tensor, steps: Tensor, labels: Tensor | None = None) -> Tensor:
        """The noise in rows ``(n_rows, n_features)``, at ``steps`` ``(n_rows,)`` or ``(1,)``.

        A network that has labels needs each row's index among them.
        """
        activate = getattr(functional, self.activations[1])
        time = self._layer("time_2", activate(self._layer("time_1", self._waves[steps])))
        embedded = self._layer("projection", noisy) + time
        if labels is not None:
            # On a GPU, the gradient of an index adds up in any order, and that of a product not.
            table = activate(self.layers["labels"]).to(self.dtype)
            is_own = labels[:, None] == torch.arange(table.shape[1], device=labels.device)
            embedded = embedded + functional.linear(is_own.to(self.dtype), table)
        hidden = self.activate(self._layer("first", embedded))
        stacks = (self.layers[name].to(self.dtype) for name in ("hidden", "hidden_biases"))
        for matrix, bias in zip(*stacks, strict=True):
            hidden = self.activate(functional.linear(hidden, matrix, bias))
        return self._layer("head", hidden).float()

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        parts = inputs, self.layers[name], self.layers[f"{name}_bias"]
        return functional.linear(*(part.to(self.dtype) for part in parts))
