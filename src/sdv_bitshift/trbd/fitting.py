"""Size the network and its training from the table, and train it."""

import math

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import (
    MAX_HELD_OUT_ROWS,
    MAX_TRAINING_FEATURES,
    Budget,
    Schedule,
    split_rows,
    train,
)
from sdv_bitshift.table.codec import MAX_CLASSES
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.layout import Layout, TrainingRows
from sdv_bitshift.table.number_codec import NumberCodec
from sdv_bitshift.trbd.calibration import calibrate
from sdv_bitshift.trbd.denoiser import Denoiser
from sdv_bitshift.trbd.model import Model
from sdv_bitshift.trbd.network import Network
from sdv_bitshift.trbd.objective import Objective
from sdv_bitshift.trbd.plan import Plan, choose_order

_FEW_MEASUREMENTS = 3
_CALIBRATION_ROWS = 8_192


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
    batch_size = budget.batch_size or _default_batch_size(layout.n_rows)
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = _schedule(layout.n_rows, steps_per_epoch, budget)
    max_rows = min(MAX_TRAINING_FEATURES // plan.feature_starts[-1], schedule.steps * batch_size)
    held_out, training = split_rows(table.groups, max_rows, rng)
    generator = hardware.generator(rng)

    with hardware.isolated(training=True):
        objective = Objective(plan, table.tallies, np.append(training, held_out), hardware)
        n_features, prior = plan.feature_starts[-1], plan.prior_outputs()
        width, depth = _network_size(plan, schedule.steps * batch_size)
        width, depth = budget.width or width, budget.depth or depth
        network = Network.untrained(n_features, prior, width, depth, hardware, rng)
        exam_size = min(MAX_HELD_OUT_ROWS, 4 * len(held_out) * len(plan.order))
        stresses = objective.row_stresses[: len(training)].astype(np.float64)
        # Drawing evenly from this pool draws each row as often as its stress asks.
        pool = hardware.tensor(repeat_by(stresses, max(round(stresses.sum()), 100_000), rng))
        seats = np.arange(exam_size)
        seen_rows = hardware.tensor(rng.permutation(len(training))[seats % len(training)])
        held_out_rows = hardware.tensor(len(training) + seats % len(held_out))
        exam_masks = objective.masks(exam_size, generator)

        def batch_loss(network: Network) -> Tensor:
            picks = torch.randint(len(pool), [batch_size], generator=generator, device=pool.device)
            rows = pool[picks]
            return objective.loss(
                network, rows, objective.masks(batch_size, generator), stressed=True
            )

        def exam_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen = objective.loss(network, seen_rows, exam_masks)
            return seen, objective.loss(network, held_out_rows, exam_masks)

        checks = train(network, batch_loss, exam_losses, schedule, hardware.dtype, verbose=verbose)

    weights = network.weights()
    with hardware.isolated(training=False):
        boosts = calibrate(
            Denoiser(plan, weights, hardware),
            min(_CALIBRATION_ROWS, 4 * layout.n_rows + 1_000),
            rng,
        )
    return Model(layout, plan.order, weights, boosts, checks / [steps_per_epoch, 1, 1])


def _default_batch_size(n_rows: int) -> int:
    return 256 if n_rows < 5_000 else 512 if n_rows < 100_000 else 1_024


def _schedule(n_rows: int, steps_per_epoch: int, budget: Budget) -> Schedule:
    return budget.schedule(
        1_000 if n_rows < 5_000 else np.clip(1_200 * (n_rows / 30_000) ** 0.5, 1_200, 3_000),
        int(np.clip(2 * steps_per_epoch, 10, 100)),
        steps_per_epoch,
        rate=3.2e-3,
        # The fewer the rows, the sooner they are memorised, and the harder both of these pull.
        weight_decay=min(6 / steps_per_epoch, 0.35),
        gap_penalty=min(200 / n_rows, 1),
    )


def _network_size(plan: Plan, n_examples: int) -> tuple[int, int]:
    """Width and depth: small where the table is, and larger where long training can fill it."""
    n_rows, codecs = plan.layout.n_rows, plan.layout.codecs
    n_cells = n_rows * len(plan.order)
    if n_cells < 50_000:
        return 32 if n_rows < 400 else 80, 2
    if n_examples > 4_000_000 and n_cells > 300_000:
        return 192, 3
    # A second block pays for fine relations between measurements, and for very many rows.
    n_fine = sum(len(c.lows) > MAX_CLASSES for c in codecs if isinstance(c, NumberCodec))
    return 128, 1 if n_fine <= _FEW_MEASUREMENTS and n_rows < 100_000 else 2
