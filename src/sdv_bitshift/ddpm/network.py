"""TabDDPM's MLP: a projection of the noisy row plus an embedding of the time step."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.weights import Weights, as_parameters

_EMBEDDING_WIDTH = 128


class Network(nn.Module):
    def __init__(self, weights: Weights, timesteps: int, hardware: Hardware) -> None:
        super().__init__()
        self.layers, self._dtype = as_parameters(weights, hardware), hardware.dtype
        half = _EMBEDDING_WIDTH // 2
        angles = np.outer(np.arange(timesteps), 10_000.0 ** -(np.arange(half) / half))
        self._waves = hardware.tensor(np.hstack([np.cos(angles), np.sin(angles)]), torch.float32)

    @classmethod
    def untrained(
        cls,
        n_features: int,
        width: int,
        depth: int,
        timesteps: int,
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
        # As one stack, the square layers get Muon.
        weights["hidden"] = rng.normal(0, (2 / width) ** 0.5, (depth - 1, width, width))
        weights["hidden_biases"] = np.zeros((depth - 1, width))
        return cls(weights, timesteps, hardware)

    def forward(self, noisy: Tensor, steps: Tensor) -> Tensor:
        """The noise in rows ``(n_rows, n_features)``, at ``steps`` ``(n_rows,)`` or ``(1,)``."""
        time = self._layer("time_2", functional.silu(self._layer("time_1", self._waves[steps])))
        hidden = self._layer("first", self._layer("projection", noisy) + time).relu()
        stacks = (self.layers[name].to(self._dtype) for name in ("hidden", "hidden_biases"))
        for matrix, bias in zip(*stacks, strict=True):
            hidden = functional.linear(hidden, matrix, bias).relu()
        return self._layer("head", hidden).float()

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        parts = inputs, self.layers[name], self.layers[f"{name}_bias"]
        return functional.linear(*(part.to(self._dtype) for part in parts))
