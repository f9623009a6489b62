"""The one sampling loop: a model proposes rows, and those that fail a check are tried again."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from itertools import count

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.conditions import accept_incomplete, find_unlawful
from sdv_bitshift.sampling.ranges import Marginal, Ranges, are_in_ranges
from sdv_bitshift.table.layout import Layout

_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 150_000, 20_000_000
"""These bound a proposal's memory: about 200 MB of states, and 160 MB of cells."""
MIN_RETRY_ROWS = 2_000
"""Proposing this many rows takes hardly longer than proposing one."""
_STRICT_ROUNDS = 4
"""With four times the copies in each, a hard row has had up to 85 tries by then."""
_LEAST_YIELD = 0.02
"""Rounds stay strict beyond those for as long as this share of the tries succeeds."""
_PATIENCE = 3
"""Rounds in a row that complete nothing, of 2,000 tries each, before the rest are given up."""


class Leniency(IntEnum):
    """How far a proposal may go to complete rows that are hard to complete."""

    STRICT = 0
    RELAXED = 1
    """It may bend the distribution, but no rule."""
    FORCED = 2
    """It completes every row as best it can, and the rows are taken unchecked."""


Given = Mapping[int, Floats]
Report = Callable[[float], object]
"""Is told of each further number of rows done."""
Propose = Callable[[Ints, Given, Leniency], tuple[Floats, Flags]]
"""From rows' numbers and their given cells, to their cells and whether each row is valid."""


def retry(
    rows: Ints,
    attempt: Callable[[Ints, int], Flags],
    n_rounds: int,
    *,
    room: int = 0,
    patience: int = 0,
) -> Ints:
    """Attempt the rows until each has succeeded once, and return those that never did.

    Args:
        rows: The rows' numbers.
        attempt: Takes rows and the round's number, keeps its results, and says which succeeded.
        n_rounds: How often to attempt a row.
        room: Each round tries a row four times as often as the last, up to this many rows in all.
        patience: Go on beyond ``n_rounds`` until this many rounds in a row complete nothing.
    """
    n_idle = 0
    for number in count():
        if not len(rows) or (number >= n_rounds and n_idle >= patience):
            break
        copies = max(min(4**number, room // len(rows)), 1)
        is_done = attempt(np.tile(rows, copies), number).reshape(copies, -1).any(axis=0)
        rows, n_idle = rows[~is_done], 0 if is_done.any() or number < n_rounds else n_idle + 1
    return rows


def sample_cells(
    layout: Layout,
    propose: Propose,
    n_rows: int,
    given: Given,
    ranges: Ranges | None = None,
    rng: np.random.Generator | None = None,
) -> Floats:
    """Cells ``(n_columns, n_rows)`` that have the ``given`` ones, and keep the layout's rules.

    Rows outside the ``ranges`` are rejected. Where nearly all are, ``rng`` draws values from the
    ranges to give to the model.
    """
    cells, ranges = np.empty((len(layout.columns), n_rows)), ranges or {}
    is_productive = True

    def fill(rows: Ints, leniency: Leniency) -> Flags:
        known = {field: own[rows] for field, own in given.items()}
        for column, allowed in ranges.items() if leniency > Leniency.STRICT else ():
            if (marginal := Marginal(layout, column, allowed)).share:
                known[column] = marginal.draw(len(rows), np.random.default_rng(rng))
        proposed, valid = propose(rows, known, leniency)
        if len(known) > len(given):
            valid = valid & ~find_unlawful(layout, known, len(rows))
        valid = (valid | (leniency == Leniency.FORCED)) & are_in_ranges(proposed, ranges)
        cells[:, rows[valid]] = proposed[: len(cells), valid]
        return valid

    def attempt(rows: Ints, number: int) -> Flags:
        nonlocal is_productive
        if number >= _STRICT_ROUNDS and not is_productive:
            return fill(rows, Leniency.RELAXED)
        valid = fill(rows, Leniency.STRICT)
        is_productive = bool(valid.mean() >= _LEAST_YIELD)
        return valid

    unlawful, failed = find_unlawful(layout, given, n_rows), np.zeros(n_rows, dtype=bool)
    max_rows = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // len(layout.fields))
    for batch in np.array_split(np.flatnonzero(~unlawful), n_rows // max_rows + 1):
        room = max(len(batch) // 4, MIN_RETRY_ROWS)
        failed[retry(batch, attempt, _STRICT_ROUNDS, room=room, patience=_PATIENCE)] = True
    if failed.any():
        accept_incomplete(layout, [*given, *ranges], failed)
    if len(rest := np.flatnonzero(unlawful | failed)) and not fill(rest, Leniency.FORCED).all():
        accept_incomplete(layout, [*given, *ranges], np.ones(n_rows, dtype=bool))
    return cells
