"""Fit the paper's model, and sample from it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats
from sdv_bitshift.ddpm.coordinates import LIMIT, Bits, Quantiles, coordinates_of
from sdv_bitshift.ddpm.diffusion import Diffusion
from sdv_bitshift.ddpm.network import Network
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import (
    MAX_HELD_OUT_ROWS,
    MAX_TRAINING_FEATURES,
    Budget,
    split_rows,
    train,
)
from sdv_bitshift.nn.weights import Weights, as_arrays
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.layout import Layout, TrainingRows

# Settings within the ranges of the paper's Table 6 that two cores train in minutes.
_STEPS, _BATCH_SIZE, _RATE, _WIDTH, _DEPTH, _TIMESTEPS = 5_000, 512, 2e-3, 256, 4, 100


@dataclass(eq=False)
class Model(Saved, kind="gaussian diffusion model"):
    layout: Layout
    timesteps: int
    weights: Weights
    losses: Floats

    def sample(
        self,
        n_rows: int,
        given: Mapping[int, Floats],
        hardware: Hardware,
        rng: np.random.Generator,
        report: Callable[[float], object],
    ) -> Floats:
        """Cells ``(n_columns, n_rows)``. Given ones replace their coordinates at every step."""
        cells, generator = np.empty((len(self._coders), n_rows)), hardware.generator(rng)
        starts = np.cumsum([0] + [coder.width for coder in self._coders])
        with hardware.isolated(training=False):
            network = Network(self.weights, self.timesteps, hardware)
            diffusion = Diffusion(self.timesteps, LIMIT, hardware)
            for first in range(0, n_rows, hardware.chunk_rows):
                rows = np.arange(first, min(first + hardware.chunk_rows, n_rows))
                known = np.full((len(rows), starts[-1]), np.nan, dtype=np.float32)
                for column, values in given.items():
                    known[:, slice(*starts[column : column + 2])] = self._coders[column].encode(
                        values[rows]
                    )
                drawn = diffusion.sample(network, hardware.tensor(known), generator)
                parts = np.split(drawn.cpu().double().numpy(), starts[1:-1], axis=1)
                for column, (coder, part) in enumerate(zip(self._coders, parts, strict=True)):
                    cells[column, rows] = self.layout.round(column, coder.decode(part))
                report(len(rows))
        for column, values in given.items():
            cells[column] = values
        return cells

    @cached_property
    def _coders(self) -> list[Bits | Quantiles]:
        return list(map(coordinates_of, self.layout.codecs))


def fit_model(
    layout: Layout,
    table: TrainingRows,
    budget: Budget,
    timesteps: int | None,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> Model:
    coders, timesteps = list(map(coordinates_of, layout.codecs)), timesteps or _TIMESTEPS
    n_features, batch_size = sum(coder.width for coder in coders), budget.batch_size or _BATCH_SIZE
    held_out, training = split_rows(table.groups, MAX_TRAINING_FEATURES // n_features, rng)
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = budget.schedule(_STEPS, 250, steps_per_epoch, weight_decay=0.0, rate=_RATE)
    generator, device = hardware.generator(rng), hardware.device

    def coordinates(rows: np.ndarray) -> Tensor:
        parts = [
            c.encode(t.values[t.codes[rows]]) for c, t in zip(coders, table.tallies, strict=True)
        ]
        return hardware.tensor(np.hstack(parts, dtype=np.float32))

    def corruption(n_rows: int) -> tuple[Tensor, Tensor]:
        noise = torch.empty(n_rows, n_features, dtype=torch.float32, device=device)
        steps = torch.randint(timesteps, [n_rows], generator=generator, device=device)
        return steps, noise.normal_(generator=generator)

    with hardware.isolated(training=True):
        rows, diffusion = coordinates(training), Diffusion(timesteps, LIMIT, hardware)
        exam_size = min(MAX_HELD_OUT_ROWS, 20 * len(held_out))
        exams = [
            coordinates(np.resize(rng.permutation(part), exam_size))
            for part in (training, held_out)
        ]
        exam_corruption = corruption(exam_size)

        def batch_loss(network: Network) -> Tensor:
            picks = torch.randint(len(rows), [batch_size], generator=generator, device=device)
            return diffusion.loss(network, rows[picks], *corruption(batch_size))

        def exam_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen, unseen = (diffusion.loss(network, exam, *exam_corruption) for exam in exams)
            return seen, unseen

        size = budget.width or _WIDTH, budget.depth or _DEPTH
        network = Network.untrained(n_features, *size, timesteps, hardware, rng)
        checks = train(network, batch_loss, exam_losses, schedule, verbose=verbose)
    return Model(layout, timesteps, as_arrays(network.layers), checks / [steps_per_epoch, 1, 1])
