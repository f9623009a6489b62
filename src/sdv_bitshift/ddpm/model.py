"""Fit the paper's model, and sample from it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.ddpm.coordinates import LIMIT, coders_of
from sdv_bitshift.ddpm.diffusion import Diffusion, cosine_betas
from sdv_bitshift.ddpm.network import Network, time_waves
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.nn.training import (
    MAX_HELD_OUT_ROWS,
    MAX_TRAINING_FEATURES,
    Budget,
    gradients,
    split_rows,
    train,
)
from sdv_bitshift.sampling.loop import Given, Leniency, Propose, Report
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout

# Settings within the ranges of the paper's Table 6 that two cores train in minutes.
_STEPS, _BATCH_SIZE, _RATE, _WIDTH, _DEPTH, _TIMESTEPS = 5_000, 512, 2e-3, 256, 4, 100


@dataclass(eq=False)
class DiffusionModel(Saved, kind="gaussian diffusion model"):
    layout: Layout
    weights: Weights
    activations: list[str]
    waves: Floats
    betas: Floats
    limit: float
    losses: Floats

    def proposer(
        self, hardware: Hardware, rng: np.random.Generator, report: Report, ranges: Ranges
    ) -> Propose:
        """Given cells replace their coordinates at every step. There are no rules to break."""
        coders, generator = coders_of(self.layout, self.limit), hardware.generator(rng)
        starts = np.cumsum([0] + [coder.width for coder in coders])

        def propose(rows: Ints, given: Given, _: Leniency) -> tuple[Floats, Flags]:
            cells = np.empty((len(coders), len(rows)))
            with hardware.isolated(training=False):
                network = Network(self.weights, self.activations, self.waves, hardware)
                diffusion = Diffusion(self.betas, self.limit, hardware)
                size = hardware.chunk_rows(max(max(own.shape) for own in self.weights.values()))
                for first in range(0, len(rows), size):
                    chunk = np.arange(first, min(first + size, len(rows)))
                    known = np.full((len(chunk), starts[-1]), np.nan, dtype=np.float32)
                    for column, values in given.items():
                        own = slice(*starts[column : column + 2])
                        known[:, own] = coders[column].encode(values[chunk])
                    drawn = diffusion.sample(network, hardware.tensor(known), generator)
                    parts = np.split(drawn.cpu().double().numpy(), starts[1:-1], axis=1)
                    for column, (coder, part) in enumerate(zip(coders, parts, strict=True)):
                        cells[column, chunk] = self.layout.round(column, coder.decode(part))
                    report(len(chunk))
            for column, values in given.items():
                cells[column] = values
            return cells, np.ones(len(rows), dtype=bool)

        return propose


def fit_model(
    layout: Layout,
    table: RealRows,
    budget: Budget,
    timesteps: int | None,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> DiffusionModel:
    coders, timesteps = coders_of(layout, LIMIT), timesteps or _TIMESTEPS
    betas, waves = cosine_betas(timesteps), time_waves(timesteps)
    n_features, batch_size = sum(coder.width for coder in coders), budget.batch_size or _BATCH_SIZE
    held_out, training = split_rows(
        table.identities.groups, MAX_TRAINING_FEATURES // n_features, rng
    )
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = budget.schedule(_STEPS, 250, steps_per_epoch, weight_decay=0.0, rate=_RATE)
    generator, device = hardware.generator(rng), hardware.device

    def coordinates(rows: np.ndarray) -> Tensor:
        cells = table.cells(range(len(coders)), rows)
        parts = [coder.encode(column) for coder, column in zip(coders, cells, strict=True)]
        return hardware.tensor(np.hstack(parts, dtype=np.float32))

    def corruption(n_rows: int) -> tuple[Tensor, Tensor]:
        noise = torch.empty(n_rows, n_features, dtype=torch.float32, device=device)
        steps = torch.randint(timesteps, [n_rows], generator=generator, device=device)
        return steps, noise.normal_(generator=generator)

    with hardware.isolated(training=True):
        rows, diffusion = coordinates(training), Diffusion(betas, LIMIT, hardware)
        n_fixed = min(MAX_HELD_OUT_ROWS, 20 * len(held_out))
        fixed = [
            coordinates(np.resize(rng.permutation(part), n_fixed)) for part in (training, held_out)
        ]
        fixed_corruption = corruption(n_fixed)

        def batch_gradients(network: Network) -> dict[str, Tensor]:
            picks = torch.randint(len(rows), [batch_size], generator=generator, device=device)
            losses = diffusion.losses(network, rows[picks], *corruption(batch_size))
            return gradients(network, losses)

        def validation_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen, unseen = (diffusion.losses(network, part, *fixed_corruption) for part in fixed)
            return seen, unseen

        size = budget.width or _WIDTH, budget.depth or _DEPTH
        network = Network.untrained(n_features, *size, waves, hardware, rng)
        checks = train(network, batch_gradients, validation_losses, schedule, verbose=verbose)
    losses = checks / [steps_per_epoch, 1, 1]
    return DiffusionModel(
        layout, network.weights(), network.activations, waves, betas, LIMIT, losses
    )
