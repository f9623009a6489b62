"""Where a number that moves in small steps is headed. A parent draws that for its history.

Drawn step by step alone, a long track would wander off to where no real one has been.
"""

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.values import Columns
from sdv_bitshift.table.counts import MIN_TABLE_IDENTITIES

_LEAST_LENGTH = 16
"""Of the history that a typical row is in. A shorter one has no time to wander."""
_SMALL_STEP = 0.2
"""Of the distance that a history covers."""
_BLUR = 0.25
"""Of that distance. An exact last value would let the network tell single histories apart."""
_MAX_GOALS = 8
"""Each is one more column for the parent, which may have few rows."""


def find_goals(
    columns: Columns, histories: Histories, rng: np.random.Generator
) -> dict[str, Floats]:
    """By column, about each history's last value."""
    counts, goals = histories.counts, dict[str, Floats]()
    if np.median(counts[histories.of_row]) < _LEAST_LENGTH:
        return goals
    for name, values in columns.items():
        if not values.is_number:
            continue
        cells = values.at()
        last, steps = histories.last(cells), histories.changes(cells)
        covered = (last - histories.first(cells))[counts > 1]
        if (~np.isnan(covered)).sum() >= MIN_TABLE_IDENTITIES:
            distance, step = (np.sqrt(np.nanmean(own**2)) for own in (covered, steps))
            if step < _SMALL_STEP * distance and len(goals) < _MAX_GOALS:
                goals[name] = last + rng.normal(0, _BLUR * np.nanstd(covered), len(last))
    return goals


def goal_name(column: str) -> str:
    return f"goal({column})"


def headings(previous: dict[str, Floats], inputs: Columns, rows: Ints) -> dict[str, Floats]:
    """For the columns that have a goal, the even step that would lead there."""
    return {
        f"heading({name})": (goal.at(rows) - cells) / (inputs["rows_left()"].at(rows) + 5)
        for name, cells in previous.items()
        if (goal := inputs.get(goal_name(name)))
    }
