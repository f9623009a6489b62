"""Quick searches for the terms that are too many to offer to every regression."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.rules.terms import Term

_SCREENING_ROWS = 300
_DAYS_PER_MONTH = 365.25 / 12
_PERIOD_EDGES = "month_start", "month_end", "quarter_start", "quarter_end"
_MAX_OUTCOMES = 3
"""Such as won, drawn and lost."""


def calendar_steps(cells: Floats, dates: list[int], numbers: list[int]) -> Iterator[Term]:
    """Terms that lead from one date to another in most rows, but for a fixed number of days."""
    for start, end in permutations(dates, 2):
        own = cells[:, np.flatnonzero(~np.isnan(cells[start] + cells[end]))[:_SCREENING_ROWS]]
        if not own.size:
            continue
        months = ((own[end] - own[start]) / _DAYS_PER_MONTH).round()
        terms = [Term([start], name) for name in _PERIOD_EDGES]
        terms += [Term([start], "week_start", constants=[weekday]) for weekday in range(7)]
        terms.append(Term([start], "add_months", constants=[float(np.median(months).round())]))
        for name, size in (("add_months", 1), ("add_years", 12)):
            is_count = (own[numbers] * size == months).mean(axis=1) > 0.5
            terms += [Term([start, numbers[index]], name) for index in np.flatnonzero(is_count)]
        best = max([Term([start]), *terms], key=lambda term: _modal_share(own[end] - term(own)))
        if not best.is_column and _modal_share(own[end] - best(own)) > 0.5:
            yield best


def comparisons(cells: Floats, columns: list[int], labels: list[int]) -> Iterator[Term]:
    """The differences of ``columns`` whose sign gives a value of one of the ``labels``."""
    cells = cells[:, :_SCREENING_ROWS]
    outcomes: list[Flags] = []
    for label in labels:
        if len(values := np.unique(cells[label])) <= _MAX_OUTCOMES:
            outcomes += [cells[label] == value for value in values]
    has_outcome = np.array(outcomes, dtype=np.float32).reshape(-1, cells.shape[1]).T
    for column in columns:
        above, others = cells[column] > cells[columns], cells[column] <= cells[columns]
        misses = above @ (1 - has_outcome) + others @ has_outcome
        is_telling = np.minimum(above.sum(axis=1), others.sum(axis=1)) >= MIN_IDENTITIES
        for index in np.flatnonzero(is_telling & (misses <= 1).any(axis=1)):
            yield Term([column, columns[index]], "difference")


def shares(cells: Floats, target: int, columns: list[int]) -> Iterator[Term]:
    """Each of a few ``columns`` over a sum of them, if that could be the target or its percents."""
    parts = [column for column in columns if not (cells[column] < 0).any()]
    if (cells[target] < 0).any() or (cells[target] > 100).any():
        return
    centred = cells[target] - np.nanmean(cells[target])
    for whole in (own for size in range(2, len(parts) + 1) for own in combinations(parts, size)):
        terms = (Term([part, *(c for c in whole if c != part)], "share") for part in whole)
        # One less the other part's share would fit as well.
        yield from (term for term in terms if np.nansum(term(cells) * centred) > 0)


def _modal_share(values: Floats) -> float:
    counts = np.unique(values.round(6), return_counts=True, equal_nan=False)[1]
    return float(counts.max() / len(values))
