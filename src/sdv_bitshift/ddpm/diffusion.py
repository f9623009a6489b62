"""Gaussian diffusion with the cosine schedule: noise prediction and ancestral sampling."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats
from sdv_bitshift.nn.device import Hardware

Predictor = Callable[[Tensor, Tensor], Tensor]


def cosine_betas(timesteps: int) -> Floats:
    """The noise of each step, by Nichol and Dhariwal (2021)."""
    curve = np.cos((np.linspace(0, 1, timesteps + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    return (1 - curve[1:] / curve[:-1]).clip(max=0.999)


class Diffusion:
    """Rows are ``(n_rows, n_features)``, within ``limit`` of zero."""

    def __init__(self, betas: Floats, limit: float, hardware: Hardware) -> None:
        self._betas = betas
        self._kept = np.append(1, (1 - self._betas).cumprod())
        self._kept_by_step = hardware.tensor(self._kept[1:, None], torch.float32)
        self._limit = limit

    def losses(self, predict: Predictor, rows: Tensor, steps: Tensor, noise: Tensor) -> Tensor:
        """Equation 1 of the ResBit paper, for each row."""
        return (predict(self._noisy(rows, steps, noise), steps) - noise).square().mean(dim=1)

    def sample(self, predict: Predictor, given: Tensor, generator: torch.Generator) -> Tensor:
        """Rows like ``given``, which is NaN where it leaves them open."""

        def noise() -> Tensor:
            return torch.empty_like(given).normal_(generator=generator)

        is_given = ~given.isnan()
        rows, has_given = noise(), bool(is_given.any())
        for step in reversed(range(len(self._betas))):
            steps = torch.full([1], step, device=given.device)
            if has_given:
                rows = torch.where(is_given, self._noisy(given, steps, noise()), rows)
            beta, before, kept = self._betas[step], *self._kept[step : step + 2]
            clean = (rows - (1 - kept) ** 0.5 * predict(rows, steps)) / kept**0.5
            clean = clean.clamp(-self._limit, self._limit)
            mean = before**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before) * rows
            rows = mean / (1 - kept) + (beta * (1 - before) / (1 - kept)) ** 0.5 * noise()
        return rows

    def _noisy(self, rows: Tensor, steps: Tensor, noise: Tensor) -> Tensor:
        kept = self._kept_by_step[steps]
        return kept.sqrt() * rows + (1 - kept).sqrt() * noise
