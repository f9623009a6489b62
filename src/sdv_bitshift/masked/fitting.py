"""Size the network and its training from the table, and train it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.masked.calibration import calibrate
from sdv_bitshift.masked.denoiser import Denoiser
from sdv_bitshift.masked.model import Model
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.objective import Batch, Objective
from sdv_bitshift.masked.plan import Plan, choose_order
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import (
    MAX_HELD_OUT_ROWS,
    MAX_TRAINING_FEATURES,
    Budget,
    Schedule,
    split_rows,
    train,
)
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout, TrainingRows

_FEW_MEASUREMENTS = 3
_LONG_TRAINING_EXAMPLES = 1_500_000
_CALIBRATION_ROWS = 8_192
_MASKED_ROWS = 8_192


def fit_model(
    layout: Layout,
    table: TrainingRows,
    budget: Budget,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> Model:
    plan = Plan(layout, choose_order(layout))
    batch_size = budget.batch_size or _default_batch_size(layout.n_rows, budget.epochs or 1)
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = _schedule(layout.n_rows, steps_per_epoch, budget)
    max_rows = min(MAX_TRAINING_FEATURES // plan.feature_starts[-1], schedule.steps * batch_size)
    held_out, training = split_rows(table.groups, max_rows, rng)

    with hardware.isolated(training=True):
        objective = Objective(plan, table.tallies, np.append(training, held_out), hardware)
        n_features, prior = plan.feature_starts[-1], plan.prior_outputs()
        width, depth = _network_size(plan, schedule.steps * batch_size)
        width, depth = budget.width or width, budget.depth or depth
        network = Network.untrained(n_features, prior, width, depth, hardware, rng)
        batches = _batches(objective, len(training), batch_size, hardware, rng)
        exams = _exams(objective, len(training), len(held_out), len(plan.order), hardware, rng)

        def batch_loss(network: Network) -> Tensor:
            return objective.loss(network, next(batches), stressed=True)

        def exam_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen, held_out = (
                torch.stack([objective.loss(network, part) for part in exam]).mean()
                for exam in exams
            )
            return seen, held_out

        checks = train(network, batch_loss, exam_losses, schedule, verbose=verbose)

    weights = network.weights()
    with hardware.isolated(training=False):
        boosts = calibrate(
            Denoiser(plan, weights, hardware),
            min(_CALIBRATION_ROWS, 4 * layout.n_rows + 1_000),
            rng,
        )
    return Model(layout, plan.order, weights, boosts, checks / [steps_per_epoch, 1, 1])


def _batches(
    objective: Objective,
    n_training: int,
    batch_size: int,
    hardware: Hardware,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Endless passes over the training rows, each row as often as its stress asks."""
    stresses, generator = objective.row_stresses[:n_training], hardware.generator(rng)
    # Masking many batches at once is quicker, and dealing rows out is less noisy than drawing them.
    masked_rows = batch_size * math.ceil(_MASKED_ROWS / batch_size)
    n_rows = max(int(stresses.sum()) // batch_size * batch_size, masked_rows)
    while True:
        rows = hardware.tensor(repeat_by(stresses.astype(np.float64), n_rows, rng))
        for part in rows.split(masked_rows):
            yield from objective.batch(part, generator, stressed=True).split(batch_size)


def _exams(
    objective: Objective,
    n_training: int,
    n_held_out: int,
    n_turns: int,
    hardware: Hardware,
    rng: np.random.Generator,
) -> list[list[Batch]]:
    """Training rows and held-out rows under the same masks, in parts of equal size."""
    size = min(MAX_HELD_OUT_ROWS, 4 * n_held_out * n_turns)
    n_parts = math.ceil(size / hardware.chunk_rows)
    seats, seed = np.arange(size - size % n_parts), rng.integers(2**63)
    return [
        objective.batch(
            hardware.tensor(rows), hardware.generator(np.random.default_rng(seed))
        ).split(size // n_parts)
        for rows in (
            rng.permutation(n_training)[seats % n_training],
            n_training + seats % n_held_out,
        )
    ]


def _default_batch_size(n_rows: int, n_epochs: int) -> int:
    is_large = n_rows >= 100_000 or n_rows * n_epochs > _LONG_TRAINING_EXAMPLES
    return 256 if n_rows < 5_000 else 1_024 if is_large else 512


def _schedule(n_rows: int, steps_per_epoch: int, budget: Budget) -> Schedule:
    asked_passes = budget.epochs or (budget.steps or 0) / steps_per_epoch
    return budget.schedule(
        np.clip(1_000 * (n_rows / 30_000) ** 0.5, 1_000, 3_000),
        int(np.clip(2 * steps_per_epoch, 10, 200)),
        steps_per_epoch,
        rate=3.2e-3,
        # Few rows and many passes invite memorising, so then these pull harder.
        weight_decay=min(6 / steps_per_epoch * max(asked_passes / 50, 1), 0.3),
        gap_penalty=min(200 / n_rows, 1),
    )


def _network_size(plan: Plan, n_examples: int) -> tuple[int, int]:
    """Width and depth: small where the table is, and larger where long training can fill it."""
    n_rows, codecs = plan.layout.n_rows, plan.layout.codecs
    n_cells = n_rows * len(plan.order)
    if n_cells < 50_000:
        return 32 if n_rows < 400 else 64 if n_cells < 20_000 else 80, 2
    if n_examples > 4_000_000 and n_cells > 1_000_000:
        return 192, 3
    # A second block pays for fine relations between measurements, and for very many examples.
    n_fine = sum(len(c.lows) > MAX_CLASSES for c in codecs if isinstance(c, NumberCodec))
    is_brief = n_rows < 100_000 and n_examples <= _LONG_TRAINING_EXAMPLES
    return 128, 1 if n_fine <= _FEW_MEASUREMENTS and is_brief else 2
