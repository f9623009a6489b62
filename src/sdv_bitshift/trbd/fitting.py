"""Size the network and its training from the table, and train it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Schedule, train
from sdv_bitshift.table.formats import Ints
from sdv_bitshift.table.layout import Layout, TrainingRows
from sdv_bitshift.trbd.calibration import calibrate
from sdv_bitshift.trbd.denoiser import Denoiser
from sdv_bitshift.trbd.model import Model
from sdv_bitshift.trbd.network import Network
from sdv_bitshift.trbd.objective import Objective
from sdv_bitshift.trbd.plan import Plan, choose_order

import os, json
TUNE = json.loads(os.environ.get("TUNE", "{}"))

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT_ROWS = 4_096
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
    batch_size = budget.batch_size or TUNE.get("B") or int(np.clip(layout.n_rows // 8, 256, 1_024))
    steps_per_epoch = math.ceil(layout.n_rows / batch_size)
    schedule = _schedule(layout.n_rows, steps_per_epoch, budget)
    max_rows = min(_MAX_TRAINING_FEATURES // plan.feature_starts[-1], schedule.steps * batch_size)
    held_out, training = _split(table.groups, max_rows, rng)
    generator = hardware.generator(rng)

    with hardware.isolated(training=True):
        objective = Objective(plan, table.tallies, np.append(training, held_out), hardware)
        n_features, prior = plan.feature_starts[-1], plan.prior_outputs()
        network = Network.untrained(n_features, prior, TUNE.get("W", 128), TUNE.get("L", 2), hardware, rng)
        exam_size = min(_MAX_HELD_OUT_ROWS, 2 * len(held_out) * len(plan.order))
        exam_rows = hardware.tensor(len(training) + np.arange(exam_size) % len(held_out))
        exam = [(rows, objective.masks(len(rows), generator)) for rows in exam_rows.split(1_024)]

        def batch_loss(network: Network) -> Tensor:
            rows = torch.randint(
                len(training), (batch_size,), generator=generator, device=hardware.device
            )
            return objective.loss(network, rows, objective.masks(batch_size, generator))

        def held_out_loss(network: Network) -> Tensor:
            losses = [objective.loss(network, rows, masks) * len(rows) for rows, masks in exam]
            return torch.stack(losses).sum() / exam_size

        checks = train(network, batch_loss, held_out_loss, schedule, hardware.dtype, verbose=verbose)

    weights = network.weights()
    with hardware.isolated(training=False):
        boosts = calibrate(Denoiser(plan, weights, hardware), TUNE.get("cal", 8192), rng)
    losses = np.array([(c.step / steps_per_epoch, c.loss, c.held_out_loss) for c in checks])
    return Model(layout, plan.order, weights, boosts, losses)


def _schedule(n_rows: int, steps_per_epoch: int, budget: Budget) -> Schedule:
    if budget.epochs is not None:
        return Schedule(budget.epochs * steps_per_epoch, steps_per_epoch, False, budget.deadline)
    steps = TUNE.get("steps") or int(np.clip(1_000 * (n_rows / 30_000) ** 0.4, 800, 3_000))
    return Schedule(steps, int(np.clip(2 * steps_per_epoch, 10, 50)), True, budget.deadline, TUNE.get("lr", 6e-3), TUNE.get("wd", .02))


def _split(groups: Ints, max_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Held-out and training rows. A table of one group has to be judged on itself."""
    rank = rng.permutation(groups.max() + 1)[groups]
    n_wanted = math.ceil(min(len(groups) * _HELD_OUT_SHARE, _MAX_HELD_OUT_ROWS))
    is_held_out = rank <= np.partition(rank, n_wanted - 1)[n_wanted - 1]
    held_out = rng.permutation(np.flatnonzero(is_held_out))[:_MAX_HELD_OUT_ROWS]
    training = np.flatnonzero(~is_held_out | is_held_out.all())
    return held_out, np.sort(rng.permutation(training)[:max_rows])
