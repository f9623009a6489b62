"""Rows under conditions, by rejection: free rows are kept if they meet one, which is exact."""

from collections.abc import Callable

import numpy as np

from sdv_bitshift.adaptation.source_rows import find_matches
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Given, Leniency, Propose, Report

_LEAST_YIELD = 0.02
"""Conditions that fewer of the free rows meet are rare."""
_RARE_ROWS = 100_000
"""The free rows that are spent on rare conditions, in a few seconds. It also bounds a batch."""


class Filter:
    """``draw`` makes free rows. What they seldom or never meet goes to ``approximate``."""

    def __init__(self, draw: Callable[[int], Floats], approximate: Propose, report: Report) -> None:
        self._draw, self._approximate, self._report = draw, approximate, report
        self._n_spare = _RARE_ROWS

    def __call__(self, rows: Ints, given: Given, leniency: Leniency) -> tuple[Floats, Flags]:
        left, parts = np.arange(len(rows)), list[tuple[Ints, Floats]]()
        valid, size = np.ones(len(rows), dtype=bool), max(len(rows), MIN_RETRY_ROWS)
        while len(left) and self._n_spare > 0 and leniency == Leniency.STRICT:
            free = self._draw(size := min(size, _RARE_ROWS))
            matches = find_matches({column: own[left] for column, own in given.items()}, free)
            is_found = matches >= 0
            parts.append((left[is_found], free[:, matches[is_found]]))
            left, n_found = left[~is_found], int(is_found.sum())
            self._report(n_found)
            if len(left) and n_found < _LEAST_YIELD * size:
                self._n_spare = self._n_spare - size if n_found else 0
            # As many as the rest need, and a margin for chance.
            size = max(int(1.2 * size * len(left) / max(n_found, 1)), MIN_RETRY_ROWS)
        if len(left):
            known = {column: own[left] for column, own in given.items()}
            cells, valid[left] = self._approximate(rows[left], known, leniency)
            parts.append((left, cells))
        indices, columns = zip(*parts, strict=True)
        return np.hstack(columns)[:, np.argsort(np.concatenate(indices))], valid
