"""Rows under conditions: free rows are kept if they meet one, and steered if few of them do."""

from collections.abc import Callable

import numpy as np

from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.adaptation.steering import Steering
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Given, Report
from sdv_bitshift.sampling.ranges import Range, Ranges, are_in_ranges
from sdv_bitshift.table.codes import deal, join_all, sorted_codes

_COMMON_SHARE = 0.25
"""Filtering costs less than steering where this many of the free rows meet a condition."""
_MAX_STEERED, _LEAST_STEERED_ROWS = 20, 20
"""Steering takes about a second, so one condition among many needs a fair part of the rows."""
_LEAST_OVERLAP = 0.02
"""With less, the source seldom makes a row of the new domain unless it is told its states."""
_LEAST_YIELD, _RARE_ROWS = 0.02, 100_000
"""So many free rows are spent at a lower yield, in a few seconds. It also bounds a batch."""


class Filter:
    """``draw`` makes so many free rows. All rows must lie in the ``ranges``."""

    def __init__(
        self,
        domain: Adaptation,
        draw: Callable[[int], Floats],
        ranges: Ranges,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self._domain, self._draw, self._ranges = domain, draw, ranges
        self._rng, self._report = rng, report

    def __call__(self, n_rows: int, given: Given) -> tuple[Floats, Flags]:
        """The rows, and which were found. Free rows seldom or never have the others' values."""
        cells, is_found = np.full((len(self._domain.rows), n_rows), np.nan), np.zeros(n_rows, bool)

        def fill(left: Ints, draw: Callable[[int], Floats], n_spare: int) -> None:
            size = max(len(left), MIN_RETRY_ROWS * bool(n_spare))
            while len(left):
                drawn = draw(size := min(size, _RARE_ROWS))
                drawn = drawn[:, are_in_ranges(drawn, self._ranges)]
                matches = _find_matches(
                    len(left), {c: own[left] for c, own in given.items()}, drawn
                )
                found, left = left[matches >= 0], left[matches < 0]
                cells[:, found], is_found[found] = drawn[:, matches[matches >= 0]], True
                self._report(len(found))
                n_spare -= size * (len(found) < _LEAST_YIELD * size)
                if n_spare < 0 or not len(found):
                    return
                # As many as the rest need, and a margin for chance.
                size = int(1.1 * size * len(left) / len(found)) + MIN_RETRY_ROWS // 10

        groups = join_all([is_found * 0, *(sorted_codes(own)[0] for own in given.values())])
        least = min(max(n_rows / _MAX_STEERED, _LEAST_STEERED_ROWS), n_rows)
        is_filtered = np.ones(n_rows, dtype=bool)
        for group in np.flatnonzero(np.bincount(groups) >= least):
            rows = np.flatnonzero(groups == group)
            values = {column: Range.of(own[rows[0]]) for column, own in given.items()}
            steering = Steering(self._domain, {**self._ranges, **values}, self._rng)
            # Free rows serve all the conditions at once, so one that is part of many needs fewer.
            if self._is_steered(steering.share * n_rows / len(rows)):
                fill(rows, steering.draw, 0)
                is_filtered[rows] = False
        rows = np.flatnonzero(is_filtered)
        fill(rows, self._draw, _RARE_ROWS)
        return cells, is_found

    def _is_steered(self, free_yield: float) -> bool:
        """Filtering is exact. Steering is the less so, the less the domains overlap."""
        if free_yield >= _COMMON_SHARE or self._domain.overlap < _LEAST_OVERLAP:
            return False
        return free_yield < self._domain.overlap / 2


def _find_matches(n_rows: int, wanted: Given, cells: Floats) -> Ints:
    """For each wanted row, its own index among the rows that match, or -1 once they run out."""
    codes = [sorted_codes(np.append(values, cells[c]))[0] for c, values in wanted.items()]
    keys = join_all([np.zeros(n_rows + cells.shape[1], dtype=np.int64), *codes])
    return deal(keys[:n_rows], keys[n_rows:])
