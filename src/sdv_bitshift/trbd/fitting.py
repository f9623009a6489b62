"""Size the network and its training from the table, and train it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Schedule, train
from sdv_bitshift.table.draws import even_uniforms
from sdv_bitshift.table.formats import Floats, Ints
from sdv_bitshift.table.layout import Layout, TrainingRows
from sdv_bitshift.trbd.calibration import calibrate
from sdv_bitshift.trbd.denoiser import Denoiser
from sdv_bitshift.trbd.model import Model
from sdv_bitshift.trbd.network import Network
from sdv_bitshift.trbd.objective import Objective
from sdv_bitshift.trbd.plan import Plan, choose_order

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT_ROWS = 4_096
_CALIBRATION_ROWS = 8_192
_MAX_TRAINING_FEATURES = 150_000_000


@dataclass(frozen=True)
class Budget:
    """What the user asks of training. None leaves it to the table."""

    epochs: int | None
    batch_size: int | None
    deadline: float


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
    max_rows = min(_MAX_TRAINING_FEATURES // plan.feature_starts[-1], schedule.steps * batch_size)
    held_out, training = _split(table.groups, max_rows, rng)
    generator = hardware.generator(rng)

    with hardware.isolated(training=True):
        objective = Objective(plan, table.tallies, np.append(training, held_out), hardware)
        n_features, prior = plan.feature_starts[-1], plan.prior_outputs()
        width, depth = _network_size(layout.n_rows, len(plan.order), schedule.steps * batch_size)
        network = Network.untrained(n_features, prior, width, depth, hardware, rng)
        exam_size = min(_MAX_HELD_OUT_ROWS, 4 * len(held_out) * len(plan.order))
        stresses = objective.row_stresses[: len(training)].astype(np.float64)
        # Drawing evenly from this pool draws each row as often as its stress asks.
        pool = hardware.tensor(_repeat_by(stresses, max(round(stresses.sum()), 100_000), rng))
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
        boosts = calibrate(Denoiser(plan, weights, hardware), _CALIBRATION_ROWS, rng)
    losses = np.array([(c.step / steps_per_epoch, c.loss, c.held_out_loss) for c in checks])
    return Model(layout, plan.order, weights, boosts, losses)


def _default_batch_size(n_rows: int) -> int:
    return 256 if n_rows < 5_000 else 512 if n_rows < 100_000 else 1_024


def _schedule(n_rows: int, steps_per_epoch: int, budget: Budget) -> Schedule:
    if budget.epochs is None:
        steps = int(np.clip(1_600 * (n_rows / 30_000) ** 0.33, 1_000, 3_000))
        steps_per_check = int(np.clip(2 * steps_per_epoch, 10, 100))
    else:
        steps, steps_per_check = budget.epochs * steps_per_epoch, steps_per_epoch
    return Schedule(
        steps,
        steps_per_check,
        stop_early=budget.epochs is None,
        # The fewer the rows, the sooner they are memorised, and the harder both of these pull.
        weight_decay=min(6 / steps_per_epoch, 0.35),
        gap_penalty=min(200 / n_rows, 1),
        deadline=budget.deadline,
    )


def _network_size(n_rows: int, n_fields: int, n_examples: int) -> tuple[int, int]:
    """Width and depth: small where the table is, and larger where long training can fill it."""
    if n_rows * n_fields < 50_000:
        return 32 if n_rows < 400 else 64, 2
    if n_examples > 4_000_000 and n_rows * n_fields > 300_000:
        return 192, 3
    return 128, 2


def _repeat_by(weights: Floats, n_rows: int, rng: np.random.Generator) -> Ints:
    """``n_rows`` places, each in proportion to its weight."""
    return np.searchsorted(weights.cumsum()[:-1], even_uniforms(n_rows, rng) * weights.sum())


def _split(groups: Ints, max_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Held-out and training rows. A table of one group has to be judged on itself."""
    rank = rng.permutation(groups.max() + 1)[groups]
    n_wanted = math.ceil(min(len(groups) * _HELD_OUT_SHARE, _MAX_HELD_OUT_ROWS))
    is_held_out = rank <= np.partition(rank, n_wanted - 1)[n_wanted - 1]
    held_out = rng.permutation(np.flatnonzero(is_held_out))[:_MAX_HELD_OUT_ROWS]
    training = np.flatnonzero(~is_held_out | is_held_out.all())
    return held_out, np.sort(rng.permutation(training)[:max_rows])
