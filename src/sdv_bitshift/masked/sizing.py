"""Size the network and its training from the table. The steps here were set by benchmarks."""

import math
from dataclasses import dataclass

import numpy as np

from sdv_bitshift.masked.heads import MixtureHead
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.training import Budget, Schedule
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.layout import Layout

_SMALL_TABLE_ROWS, _LARGE_TABLE_ROWS = 5_000, 100_000
_FULL_BATCH = 512
_LONG_RUN_EXAMPLES = 1_500_000
"""Well above what a table below ``_LARGE_TABLE_ROWS`` is shown by default."""
_FEW_MEASUREMENTS = 3
"""Up to this many fine numbers, a second block gained nothing."""
_DECAY_ROWS, _DECAY_FIELDS, _MAX_DECAY = 2_800, 20, 1.0
"""Few rows, many passes and many fields, up to this number, invite memorising. With this much
weight decay, the model's likelihood hardly tells members from others."""
_DILUTING_TURNS = 25
"""With more, each field is so seldom the next that its gradient pulls less against the decay."""
_CLASSES_PER_FIELD = 8
"""About what an ordinary column of categories has."""
_EXPOSED_ROWS, _EXPOSED_FIELDS = 400, 14
"""Only a table with more rows and fewer fields than these can do with less than the most."""
_NEXT_WEIGHTS = 0.6, 0.9
"""Where steps are scarce, each row should teach every head. Where rows are, that only helps the
network to memorise them."""


@dataclass(frozen=True)
class Size:
    batch_size: int
    steps_per_epoch: int
    schedule: Schedule
    width: int
    depth: int
    next_weight: float
    """The field that a sampler draws next gets this much of the loss. All masked ones share the
    rest."""


def choose_size(plan: Plan, budget: Budget) -> Size:
    n_rows = plan.layout.n_rows
    usual_batch = 128 if n_rows < 1_500 else 256 if n_rows < _SMALL_TABLE_ROWS else _FULL_BATCH
    batch_size = budget.batch_size or usual_batch
    asked_examples = (budget.epochs or 0) * n_rows or (budget.steps or 0) * batch_size
    is_long = n_rows >= _LARGE_TABLE_ROWS or asked_examples > _LONG_RUN_EXAMPLES
    batch_size = budget.batch_size or (
        2 * usual_batch if is_long and n_rows >= _SMALL_TABLE_ROWS else batch_size
    )
    steps_per_epoch = math.ceil(n_rows / batch_size)
    asked_passes = budget.epochs or (budget.steps or 0) / steps_per_epoch
    # Context tells histories apart, so memorising may begin early. Where it does not, there is
    # more to learn than in a plain row.
    has_context = bool(plan.layout.context)
    n_fields = sum(_n_fields_like(plan, field) for field in [*plan.order, *plan.layout.context])
    # A few dozen rows are memorised within a hundred steps, and a thousand never are.
    least_steps = 50 if has_context else int(np.clip(n_rows, 50, 1_000))
    decay = _weight_decay(n_rows, n_fields, len(plan.order), asked_passes)
    schedule = budget.schedule(
        np.clip(1_000 * (n_rows / 30_000) ** 0.5, 1_500 if has_context else 1_000, 3_000),
        # A check costs about ten steps.
        int(np.clip(2 * steps_per_epoch, max(least_steps // 20, 10), 200)),
        steps_per_epoch,
        rate=3.2e-3,
        # Adam divides by the gradient's noise, so a smaller batch pulls less against the decay.
        weight_decay=decay * min(batch_size / _FULL_BATCH, 1) ** 0.5,
        least_steps=least_steps,
    )
    width, depth = _network_size(plan, schedule.steps * batch_size, is_long=is_long)
    scarcity = 1 if has_context else decay / _MAX_DECAY
    next_weight = float(np.interp(scarcity, [0, 1], _NEXT_WEIGHTS))
    width, depth = budget.width or width, budget.depth or depth
    return Size(batch_size, steps_per_epoch, schedule, width, depth, next_weight)


def choose_mixture(layout: Layout) -> MixtureHead:
    """A small table's numbers have few classes, and so need more Gaussians."""
    return MixtureHead(3 if layout.n_rows < _SMALL_TABLE_ROWS else 2)


def _n_fields_like(plan: Plan, field: int) -> float:
    """A field of many categories, such as a link, memorises as several small ones do."""
    codec = plan.layout.categories.get(field)
    return max(len(codec.class_shares) / _CLASSES_PER_FIELD, 1) if codec else 1


def _weight_decay(n_rows: int, n_fields: float, n_turns: int, n_passes: float) -> float:
    decay = _DECAY_ROWS / n_rows * min(n_fields / _DECAY_FIELDS, 1) * max(n_passes / 50, 1)
    decay *= min(_DILUTING_TURNS / n_turns, 1)
    exposure = max(_EXPOSED_ROWS / n_rows, n_fields / _EXPOSED_FIELDS)
    return min(decay, _MAX_DECAY * min(exposure, 1))


def _network_size(plan: Plan, n_examples: int, *, is_long: bool) -> tuple[int, int]:
    """Width and depth: small where the table is, and larger where long training can fill it."""
    n_rows = plan.layout.n_rows
    n_cells = n_rows * len(plan.order)
    if n_cells < 50_000:
        return 32 if n_rows < 400 else 64 if n_cells < 20_000 else 80, 2
    if n_examples > 4_000_000 and n_cells > 1_000_000:
        return 192, 3
    # A second block pays for fine relations between measurements, and for very many examples.
    n_fine = sum(len(codec.lows) > MAX_CLASSES for codec in plan.layout.numbers.values())
    return 128, 2 if is_long or n_fine > _FEW_MEASUREMENTS else 1
