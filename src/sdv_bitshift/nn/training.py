"""The one training loop. It keeps the weights that do best on held-out rows."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm.auto import tqdm

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.optimizer import Optimizer

Network = TypeVar("Network", bound=nn.Module)

_WARM_UP_STEPS = 20
_DECAYING_SHARE = 0.6
_AVERAGING_PACE = 3.5
_TIE = 0.0015
_MEMORISING_GAP = 0.03
_HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 4_096
MAX_TRAINING_FEATURES = 150_000_000

Places = NDArray[np.int64]


@dataclass(frozen=True)
class Budget:
    """What is asked of training. None leaves it to the table."""

    epochs: int | None
    batch_size: int | None
    deadline: float
    steps: int | None = None
    rate: float | None = None
    width: int | None = None
    depth: int | None = None
    effort: float = 1.0
    """A factor on the number of steps that suits the table."""

    def schedule(
        self,
        steps: float,
        steps_per_check: int,
        steps_per_epoch: int,
        *,
        weight_decay: float,
        rate: float,
        gap_penalty: float = 0.0,
    ) -> "Schedule":
        """The arguments are what suits the table, and give way to what is asked."""
        n_steps = self.steps or int(self.effort * steps)
        if self.epochs is not None:
            n_steps, steps_per_check = self.epochs * steps_per_epoch, steps_per_epoch
        stop_early, rate = self.epochs is None and self.steps is None, self.rate or rate
        return Schedule(
            n_steps, steps_per_check, stop_early, weight_decay, gap_penalty, self.deadline, rate
        )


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
    rate: float = 3.2e-3


def split_rows(groups: Places, max_rows: int, rng: np.random.Generator) -> tuple[Places, Places]:
    """Held-out and training rows. A table of one group has to be judged on itself."""
    rank = rng.permutation(groups.max() + 1)[groups]
    n_wanted = math.ceil(min(len(groups) * _HELD_OUT_SHARE, MAX_HELD_OUT_ROWS))
    is_held_out = rank <= np.partition(rank, n_wanted - 1)[n_wanted - 1]
    held_out = rng.permutation(np.flatnonzero(is_held_out))[:MAX_HELD_OUT_ROWS]
    training = np.flatnonzero(~is_held_out | is_held_out.all())
    return held_out, np.sort(rng.permutation(training)[:max_rows])


def train(
    network: Network,
    batch_loss: Callable[[Network], Tensor],
    exam_losses: Callable[[Network], tuple[Tensor, Tensor]],
    schedule: Schedule,
    *,
    verbose: bool,
) -> NDArray[np.float64]:
    """Train ``network`` in place. The device is only waited for at each check.

    ``exam_losses`` gives the loss on fixed training rows, then on held-out rows. The result has a
    row for each check: the step, and those two losses.
    """
    optimizer = Optimizer(list(network.parameters()), schedule.weight_decay)
    # A running average stands in for a rate that has run down, whenever training stops. It
    # shortens as the rate does run down, since a long one blurs fine relations.
    average = copy.deepcopy(network).requires_grad_(False)
    best_weights = copy.deepcopy(average.state_dict())
    best_step, best_verdict, best_gap = 0, math.inf, 0.0
    checks = []
    start, progress = time.monotonic(), 0.0
    with tqdm(total=schedule.steps, desc="Training", unit="step", disable=not verbose) as bar:
        for step in range(1, schedule.steps + 1):
            loss = batch_loss(network)
            decay = min(1, (1 - progress) / _DECAYING_SHARE)
            optimizer.step(loss, schedule.rate * min(step / _WARM_UP_STEPS, decay))
            with torch.no_grad():
                for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                    mean.lerp_(weight, min(1, _AVERAGING_PACE / (step * decay**0.5)))
            bar.update()
            time_used = (time.monotonic() - start) / max(schedule.deadline - start, 1e-9)
            progress = max(step / schedule.steps, time_used)
            if step % schedule.steps_per_check and progress < 1:
                continue
            seen, held_out = (loss.item() for loss in exam_losses(average))
            if not math.isfinite(seen + held_out):
                raise FloatingPointError(
                    f"Training diverged: the loss at step {step} is not finite. "
                    "Try a lower 'learning_rate', a larger 'batch_size' or another 'random_state'."
                )
            checks.append((step, seen, held_out))
            bar.set_postfix(loss=seen, held_out=held_out, refresh=False)
            gap = held_out - seen
            verdict = held_out + schedule.gap_penalty * gap
            if verdict < best_verdict:
                best_step, best_verdict, best_gap = step, verdict, gap
            # Rare cases go on gaining after the mean has levelled off, so later weights win a tie.
            if verdict <= best_verdict + _TIE * abs(best_verdict):
                best_weights = copy.deepcopy(average.state_dict())
            is_stale = step - best_step >= max(4 * schedule.steps_per_check, best_step / 2)
            # A rise without a widening gap comes from a high rate, and will pass.
            is_memorising = gap - best_gap > _MEMORISING_GAP * abs(best_verdict)
            if progress >= 1 or (schedule.stop_early and is_stale and is_memorising):
                bar.total = step
                break
    network.load_state_dict(best_weights)
    return np.array(checks)


def train_on_rows(
    network: Network,
    loss_of: Callable[[Network, Tensor], Tensor],
    split: tuple[Places, Places],
    schedule: Schedule,
    batch_size: int,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> None:
    """``train`` on random batches. ``loss_of`` gets places, such as ``split_rows`` gave."""
    generator, device = hardware.generator(rng), hardware.device
    held_out, training = map(hardware.tensor, split)
    held_out = held_out[: 4 * batch_size]
    seen = training[:: len(training) // len(held_out) or 1][: len(held_out)]

    def batch_loss(network: Network) -> Tensor:
        picks = torch.randint(len(training), [batch_size], generator=generator, device=device)
        return loss_of(network, training[picks])

    def exam_losses(network: Network) -> tuple[Tensor, Tensor]:
        return loss_of(network, seen), loss_of(network, held_out)

    train(network, batch_loss, exam_losses, schedule, verbose=verbose)
