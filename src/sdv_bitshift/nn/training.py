"""The one training loop. It keeps the weights that do best on held-out rows."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module
from sdv_bitshift.nn.optimizer import Optimizer

_WARM_UP_STEPS = 20
"""About as many as the optimisers' running moments need to fill."""
_DECAYING_SHARE = 0.6
"""The rate is constant at first, and runs down to zero over this share of the steps."""
_AVERAGING_PACE = 3.5
"""The average spans about one over this share of the steps so far."""
_TIE = 0.0015
"""Held-out losses this close, relatively, differ only by noise."""
_MEMORISING_GAP = 0.03
"""How far, relatively, held-out loss must pull away from training loss to count as memorising."""
_HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 4_096
"""Enough to rank two sets of weights. More would only slow each check."""
MAX_TRAINING_FEATURES = 150_000_000
"""Rows times features that are kept ready on the device: 600 MB in float32."""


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
        least_steps: int = 0,
    ) -> Schedule:
        """The arguments are what suits the table, and give way to what is asked."""
        n_steps = self.steps or int(self.effort * steps)
        if self.epochs is not None:
            n_steps, steps_per_check = self.epochs * steps_per_epoch, steps_per_epoch
        stop_early, rate = self.epochs is None and self.steps is None, self.rate or rate
        return Schedule(
            n_steps, steps_per_check, stop_early, weight_decay, self.deadline, rate, least_steps
        )


@dataclass(frozen=True)
class Schedule:
    steps: int
    steps_per_check: int
    stop_early: bool
    weight_decay: float
    deadline: float = math.inf
    """The ``time.monotonic()`` by which the learning rate has run down, if the steps have not."""
    rate: float = 3.2e-3
    least_steps: int = 0
    """Weights from before this step are not kept, though a few held-out rows may favour them."""

    def is_checked(self, step: int) -> bool:
        """Checks before ``least_steps`` only show progress, so fewer will do."""
        is_early = self.stop_early and step < self.least_steps - self.steps_per_check
        return step % (self.steps_per_check * (4 if is_early else 1)) == 0


def split_rows(groups: Ints, max_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Held-out and training rows. A table of one group has to be judged on itself."""
    rank = rng.permutation(groups.max() + 1)[groups]
    n_wanted = math.ceil(min(len(groups) * _HELD_OUT_SHARE, MAX_HELD_OUT_ROWS))
    is_held_out = rank <= np.partition(rank, n_wanted - 1)[n_wanted - 1]
    held_out = rng.permutation(np.flatnonzero(is_held_out))[:MAX_HELD_OUT_ROWS]
    training = np.flatnonzero(~is_held_out | is_held_out.all())
    return held_out, np.sort(rng.permutation(training)[:max_rows])


def gradients(network: Module, losses: Tensor) -> dict[str, Tensor]:
    """Of the mean of the rows' losses, by the name of each weight."""
    weights = dict(network.layers)
    found = torch.autograd.grad(losses.mean(), list(weights.values()), materialize_grads=True)
    return dict(zip(weights, found, strict=True))


def train[Network: Module](
    network: Network,
    batch_losses: Callable[[Network], Tensor],
    validation_losses: Callable[[Network], tuple[Tensor, Tensor]],
    schedule: Schedule,
    *,
    verbose: bool,
) -> Floats:
    """Train ``network`` in place. The device is only waited for at each check.

    Losses have one number for each row. ``validation_losses`` are those of fixed training rows,
    then of held-out rows. The result has a row for each check: the step, and those two means.
    """
    optimizer = Optimizer(network, schedule.weight_decay)
    # A running average stands in for a rate that has run down, whenever training stops. It
    # shortens as the rate does run down, since a long one blurs fine relations.
    average = copy.deepcopy(network).requires_grad_(False)
    best_weights = copy.deepcopy(average.state_dict())
    best_step, best_loss, best_gap = 0, math.inf, 0.0
    checks = []
    start, progress = time.monotonic(), 0.0
    with tqdm(total=schedule.steps, desc="Training", unit="step", disable=not verbose) as bar:
        for step in range(1, schedule.steps + 1):
            decay = min(1, (1 - progress) / _DECAYING_SHARE)
            rate = schedule.rate * min(step / _WARM_UP_STEPS, decay)
            optimizer.step(gradients(network, batch_losses(network)), rate)
            with torch.no_grad():
                for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                    mean.lerp_(weight, min(1, _AVERAGING_PACE / (step * decay**0.5)))
            bar.update()
            time_used = (time.monotonic() - start) / max(schedule.deadline - start, 1e-9)
            progress = max(step / schedule.steps, time_used)
            if not schedule.is_checked(step) and progress < 1:
                continue
            with torch.no_grad():
                seen, held_out = (losses.mean().item() for losses in validation_losses(average))
            if not math.isfinite(seen + held_out):
                raise FloatingPointError(
                    f"Training diverged: the loss at step {step} is not finite. "
                    "Try a lower 'learning_rate', a larger 'batch_size' or another 'random_state'."
                )
            checks.append((step, seen, held_out))
            bar.set_postfix(loss=seen, held_out=held_out, refresh=False)
            gap = held_out - seen
            if held_out < best_loss or step <= schedule.least_steps:
                best_step, best_loss, best_gap = step, held_out, gap
            # Rare cases go on gaining after the mean has levelled off, so later weights win a tie.
            if held_out <= best_loss + _TIE * abs(best_loss):
                best_weights = copy.deepcopy(average.state_dict())
            is_stale = step - best_step >= max(4 * schedule.steps_per_check, best_step / 2)
            # A rise without a widening gap comes from a high rate, and will pass.
            is_memorising = gap - best_gap > _MEMORISING_GAP * abs(best_loss)
            if progress >= 1 or (schedule.stop_early and is_stale and is_memorising):
                bar.total = step
                break
    network.load_state_dict(best_weights)
    return np.array(checks)


def train_on_rows[Network: Module](
    network: Network,
    losses_of: Callable[[Network, Tensor], Tensor],
    split: tuple[Ints, Ints],
    schedule: Schedule,
    batch_size: int,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> None:
    """``train`` on random batches. ``losses_of`` gets indices, such as ``split_rows`` gave."""
    generator, device = hardware.generator(rng), hardware.device
    held_out, training = map(hardware.tensor, split)
    held_out = held_out[: 4 * batch_size]
    seen = training[:: len(training) // len(held_out) or 1][: len(held_out)]

    def batch_losses(network: Network) -> Tensor:
        picks = torch.randint(len(training), [batch_size], generator=generator, device=device)
        return losses_of(network, training[picks])

    def validation_losses(network: Network) -> tuple[Tensor, Tensor]:
        return losses_of(network, seen), losses_of(network, held_out)

    train(network, batch_losses, validation_losses, schedule, verbose=verbose)
