"""Fit the paper's model, and sample from it."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from sklearn.metrics import pairwise_distances_argmin
from torch import Tensor

from sdv_bitshift.arrays import Features, Flags, Floats, Ints
from sdv_bitshift.ddpm.coordinates import LIMIT, Coordinates
from sdv_bitshift.ddpm.diffusion import Diffusion, cosine_betas
from sdv_bitshift.ddpm.network import Network, time_waves
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.nn.training import (
    MAX_HELD_OUT_ROWS,
    MAX_TRAINING_FEATURES,
    Budget,
    split_rows,
    train,
)
from sdv_bitshift.sampling.loop import Given, Leniency, Propose, Report
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.layout import Layout

# Settings within the ranges of the paper's Table 6 that two cores train in minutes. At high noise
# the network must pass every coordinate through, so width counts for more than depth.
_STEPS, _BATCH_SIZE, _RATE, _WIDTH, _DEPTH, _TIMESTEPS = 10_000, 512, 2e-3, 512, 2, 100
_CANDIDATES = 2_000
"""Free rows among which each condition finds its label."""


@dataclass(eq=False)
class DiffusionModel(Saved, kind="gaussian diffusion model"):
    layout: Layout
    weights: Weights
    activations: list[str]
    waves: Floats
    betas: Floats
    limit: float
    losses: Floats
    label: int | None
    """The column of classes that the network is given. Its shares are the table's."""

    def proposer(
        self, hardware: Hardware, rng: np.random.Generator, report: Report, ranges: Ranges
    ) -> Propose:
        """Given cells replace their coordinates at every step. There are no rules to break."""
        coordinates = Coordinates(self.layout, self.limit, self.label)
        generator = hardware.generator(rng)

        def denoise(known: Features, labels: Ints | None, report: Report = float) -> Features:
            parts = []
            with hardware.isolated(training=False):
                network = Network(self.weights, self.activations, self.waves, hardware)
                diffusion = Diffusion(self.betas, self.limit, hardware)
                size = hardware.chunk_rows(max(max(own.shape) for own in self.weights.values()))
                for first in range(0, len(known), size):
                    chunk = slice(first, first + size)
                    own = None if labels is None else hardware.tensor(labels[chunk])
                    predict, given = partial(network, labels=own), hardware.tensor(known[chunk])
                    parts.append(diffusion.sample(predict, given, generator).cpu().numpy())
                    report(len(given))
            return np.concatenate(parts)

        def choose_labels(label: int, known: Features, given: Given) -> Ints:
            """Where other columns are given, the label of the free row that is nearest in those."""
            codec, labels = self.layout.categories[label], np.full(len(known), -1)
            if label in given:
                labels = find_indices(codec.values, given[label])
            is_open = labels < 0
            is_told = ~np.isnan(known[is_open]).all(axis=0)
            if not is_told.any():
                return np.where(is_open, repeat_by(codec.weights, len(known), rng), labels)
            candidates = repeat_by(codec.weights, _CANDIDATES, rng)
            free = denoise(coordinates.encode({}, _CANDIDATES), candidates)
            free = coordinates.encode(coordinates.decode(free), _CANDIDATES)
            # A random coordinate breaks ties.
            points = (
                np.column_stack([np.nan_to_num(part[:, is_told]), rng.random(len(part))])
                for part in (known[is_open], free)
            )
            labels[is_open] = candidates[pairwise_distances_argmin(*points)]
            return labels

        def propose(rows: Ints, given: Given, _: Leniency) -> tuple[Floats, Flags]:
            known, labels, cells = coordinates.encode(given, len(rows)), None, {}
            if self.label is not None:
                labels = choose_labels(self.label, known, given)
                cells[self.label] = self.layout.categories[self.label].values[labels]
            cells |= coordinates.decode(denoise(known, labels, report)) | dict(given)
            return np.array([cells[c] for c in sorted(cells)]), np.ones(len(rows), dtype=bool)

        return propose


def fit_model(
    layout: Layout,
    table: RealRows,
    label: int | None,
    budget: Budget,
    timesteps: int | None,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> DiffusionModel:
    """A ``label`` that is a number, or the only column, is diffused."""
    label = label if label in layout.categories and len(layout.fields) > 1 else None
    coordinates, timesteps = Coordinates(layout, LIMIT, label), timesteps or _TIMESTEPS
    classes = np.empty(0) if label is None else layout.categories[label].values
    betas, waves = cosine_betas(timesteps), time_waves(timesteps)
    n_features, batch_size = coordinates.width, budget.batch_size or _BATCH_SIZE
    held_out, training = split_rows(
        table.identities.groups, MAX_TRAINING_FEATURES // n_features, rng
    )
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = budget.schedule(_STEPS, 250, steps_per_epoch, weight_decay=0.0, rate=_RATE)
    generator, device = hardware.generator(rng), hardware.device

    def read(rows: Ints) -> tuple[Tensor, Tensor | None]:
        cells = table.cells(range(len(layout.fields)), rows)
        labels = None if label is None else hardware.tensor(find_indices(classes, cells[label]))
        return hardware.tensor(coordinates.encode(dict(enumerate(cells)), len(rows))), labels

    def corruption(n_rows: int) -> tuple[Tensor, Tensor]:
        noise = torch.empty(n_rows, n_features, dtype=torch.float32, device=device)
        steps = torch.randint(timesteps, [n_rows], generator=generator, device=device)
        return steps, noise.normal_(generator=generator)

    with hardware.isolated(training=True):
        (rows, labels), diffusion = read(training), Diffusion(betas, LIMIT, hardware)
        n_fixed = min(MAX_HELD_OUT_ROWS, 20 * len(held_out))
        fixed = [read(np.resize(rng.permutation(part), n_fixed)) for part in (training, held_out)]
        fixed_corruption = corruption(n_fixed)

        def batch_losses(network: Network) -> Tensor:
            picks = torch.randint(len(rows), [batch_size], generator=generator, device=device)
            predict = partial(network, labels=None if labels is None else labels[picks])
            return diffusion.losses(predict, rows[picks], *corruption(batch_size))

        def validation_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen, unseen = (
                diffusion.losses(partial(network, labels=own), part, *fixed_corruption)
                for part, own in fixed
            )
            return seen, unseen

        size = budget.width or _WIDTH, budget.depth or _DEPTH
        network = Network.untrained(n_features, len(classes), *size, waves, hardware, rng)
        checks = train(network, batch_losses, validation_losses, schedule, verbose=verbose)
    losses = checks / [steps_per_epoch, 1, 1]
    return DiffusionModel(
        layout, network.weights(), network.activations, waves, betas, LIMIT, losses, label
    )
