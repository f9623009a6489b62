"""The one training loop. It keeps the weights that do best on held-out rows."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from sdv_bitshift.nn.optimizer import Optimizer

Network = TypeVar("Network", bound=nn.Module)

_WARM_UP_STEPS = 20
_DECAYING_SHARE = 0.6
_AVERAGING_PACE = 3.5


@dataclass(frozen=True)
class Schedule:
    steps: int
    steps_per_check: int
    stop_early: bool
    weight_decay: float
    gap_penalty: float = 0.0
    """How much it counts against weights that they do better on training than held-out rows."""
    deadline: float = math.inf
    """The ``time.monotonic()`` by which the learning rate has run down, if the steps have not."""
    rate: float = 8e-3


@dataclass(frozen=True)
class Check:
    step: int
    loss: float
    held_out_loss: float


def train(
    network: Network,
    batch_loss: Callable[[Network], Tensor],
    exam_losses: Callable[[Network], tuple[Tensor, Tensor]],
    schedule: Schedule,
    dtype: torch.dtype,
    *,
    verbose: bool,
) -> list[Check]:
    """Train ``network`` in place. The device is only waited for at each check.

    ``exam_losses`` gives the loss on fixed training rows, then on held-out rows.
    """
    optimizer = Optimizer(list(network.parameters()), schedule.weight_decay, dtype)
    # A running average is as good as weights whose rate has run down, whenever training stops.
    average = copy.deepcopy(network).requires_grad_(False)
    best_weights = copy.deepcopy(average.state_dict())
    best_step, best_verdict = 0, math.inf
    checks: list[Check] = []
    start, progress = time.monotonic(), 0.0
    with tqdm(total=schedule.steps, desc="Training", unit="step", disable=not verbose) as bar:
        for step in range(1, schedule.steps + 1):
            loss = batch_loss(network)
            pace = min(step / _WARM_UP_STEPS, 1, (1 - progress) / _DECAYING_SHARE)
            optimizer.step(loss, schedule.rate * pace)
            with torch.no_grad():
                for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                    mean.lerp_(weight, min(1, _AVERAGING_PACE / step))
            bar.update()
            time_used = (time.monotonic() - start) / max(schedule.deadline - start, 1e-9)
            progress = max(step / schedule.steps, time_used)
            if step % schedule.steps_per_check and progress < 1:
                continue
            check = Check(step, *(loss.item() for loss in exam_losses(average)))
            if not math.isfinite(check.loss + check.held_out_loss):
                raise FloatingPointError(
                    f"Training diverged: the loss at step {step} is not finite. "
                    "Try a larger 'batch_size' or another 'random_state'."
                )
            checks.append(check)
            bar.set_postfix(loss=check.loss, held_out=check.held_out_loss, refresh=False)
            verdict = check.held_out_loss + schedule.gap_penalty * (
                check.held_out_loss - check.loss
            )
            if verdict < best_verdict:
                best_step, best_verdict = step, verdict
                best_weights = copy.deepcopy(average.state_dict())
            is_stale = step - best_step >= max(4 * schedule.steps_per_check, best_step / 2)
            if progress >= 1 or (schedule.stop_early and is_stale):
                bar.total = step
                break
    network.load_state_dict(best_weights)
    return checks
