"""Importance sampling of rows that are weighed by what a caller makes of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, override

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.importance import ImportanceSampler
from sdv_bitshift.masked.weights import N_BINS, Candidates
from sdv_bitshift.table.codes import sorted_codes

Outcome = Callable[[Floats], tuple[Floats, Floats]]
"""From the columns of whole rows to what becomes of them, and a factor on each row's weight."""

_EFFECTIVE_ROWS, _MAX_CANDIDATES = 2.0, 16
"""For each wanted row. Weights that come by chance have long tails, and need more than others."""
_LEAST_TILT = 0.5
"""Is added to each tilt, since an outcome may favour a row of any class."""


class OutcomeCandidates(Candidates):
    """They are drawn whole. Those that are chosen come back as their ``outcome`` made them."""

    def __init__(self, outcome: Outcome, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._outcome, self._columns = outcome, slice(len(self._layout.columns))

    @override
    def weigh(self, *, ranges_first: bool) -> Floats:
        logs, self._made = super().weigh(ranges_first=ranges_first), self.cells.copy()
        if len(rows := np.flatnonzero(np.isfinite(logs))):
            self._made[self._columns, rows], factors = self._outcome(
                self.cells[self._columns, rows]
            )
            with np.errstate(divide="ignore"):
                logs[rows] += np.log(factors)
        self.valid = np.isfinite(logs)
        return logs

    @override
    def bins(self) -> Iterator[Ints]:
        for column, cells in enumerate(self._made[self._columns]):
            if column in self._layout.numbers:
                ordered = np.sort(cells[self.valid])
                yield np.searchsorted(ordered[:: len(ordered) // N_BINS + 1], cells)
            else:
                yield sorted_codes(cells)[0]

    @override
    def finish(self, rows: Ints) -> tuple[Floats, Flags]:
        return self._made[:, rows], self.valid[rows]

    @override
    def _prefix(self) -> list[int]:
        return self._conditionals.plan.order


@dataclass(frozen=True)
class OutcomeSampler(ImportanceSampler):
    outcome: Outcome

    @override
    def _kind(self) -> Callable[..., Candidates]:
        return partial(OutcomeCandidates, self.outcome)

    @override
    def _affordable(self, *arguments: Any, **options: Any) -> float:
        return _MAX_CANDIDATES

    @override
    def _n_candidates(self, affordable: float, share: float, hit_rate: float) -> float:
        return min(_EFFECTIVE_ROWS / share, _MAX_CANDIDATES)

    @override
    def _tilt(self, classes: Ints, odds: np.ndarray, weights: Floats, share: float) -> Floats:
        return super()._tilt(classes, odds, weights, share) + _LEAST_TILT
