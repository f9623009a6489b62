"""Meet conditions with free rows that have their values, or nearly do.

This is approximate Bayesian computation. It needs no weights, so it stays true where the network
knows little of a row from a late column, such as one that a formula gives.
"""

from dataclasses import dataclass
from typing import Any, override

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Given
from sdv_bitshift.sampling.ranges import Ranges, are_in_ranges
from sdv_bitshift.table.codes import deal, join_all, sorted_codes
from sdv_bitshift.table.fields.grids import is_on

_WIDTHS = 0.0, 0.04, 0.16
"""In normal scores, of the bins in which numbers match. The widest adds 0.4% to a variance."""
_MAX_MOVE = 0.7
"""In normal scores, of any column that has to follow the given values."""
_MAX_MISFITS = 0.1
"""If more near rows cannot take the values, as where a price must divide a total, those that can
are not typical."""
_MAX_BATCH_ROWS = 60_000


@dataclass(frozen=True)
class Matcher:
    conditionals: Conditionals
    corrections: Corrections
    ranges: Ranges
    rng: np.random.Generator

    def __call__(self, given: Given, least_yield: float) -> tuple[Floats, Flags]:
        """The rows, and which were found. It stops once a lower share of free rows is of use."""
        left, size = np.arange(len(next(iter(given.values())))), MIN_RETRY_ROWS
        cells = np.full((len(self.conditionals.plan.layout.fields), len(left)), np.nan)
        is_found = np.zeros(len(left), dtype=bool)
        while len(left):
            found, fits = self._deal(_of_rows(given, left), self._draw_free(size))
            cells[:, left[fits]], is_found[left[fits]] = found[:, fits], True
            if (share := fits.sum() / size) < least_yield:
                break
            left = left[~fits]
            size = int(np.clip(1.05 * len(left) / share, MIN_RETRY_ROWS, _MAX_BATCH_ROWS))
        return cells, is_found

    def _draw_free(self, n_rows: int) -> Floats:
        free = Proposal(self.conditionals, self.corrections, {}, n_rows, self.rng)
        cells, valid = free.complete()
        return cells[:, valid & are_in_ranges(cells, self.ranges)]

    def _deal(self, given: Given, free: Floats) -> tuple[Floats, Flags]:
        """For each wanted row a free one of its own, the nearest first, with the given values."""
        n_rows = len(next(iter(given.values())))
        cells, widths = np.full((len(free), n_rows), np.nan), np.full(n_rows, np.inf)
        for width in _WIDTHS:
            left = np.flatnonzero(np.isinf(widths))
            both = {column: np.append(own[left], free[column]) for column, own in given.items()}
            keys = join_all([self._bins(column, own, width) for column, own in both.items()])
            matches = deal(keys[: len(left)], keys[len(left) :])
            left, matches = left[matches >= 0], matches[matches >= 0]
            cells[:, left], widths[left] = free[:, matches], width
            free = np.delete(free, matches, axis=1)
        is_found = widths == 0
        if len(near := np.flatnonzero(np.isfinite(widths) & ~is_found)):
            network = self.conditionals, self.corrections
            copies = _Copies(cells[:, near], *network, _of_rows(given, near), len(near), self.rng)
            made, valid = copies.complete()
            valid &= self._are_near(made, cells[:, near])
            cells[:, near] = made
            is_found[near] = valid & (1 - valid.mean() <= _MAX_MISFITS)
        return cells, is_found

    def _bins(self, column: int, cells: Floats, width: float) -> Ints:
        layout = self.conditionals.plan.layout
        if not (width and column in layout.unlinked and (codec := layout.numbers.get(column))):
            return sorted_codes(cells)[0]
        steps = np.where(codec.covers(cells), codec.scores(codec.ranks(cells)) // width, np.nan)
        keys = [sorted_codes(steps)[0], codec.classes(cells) + 1]
        # Other columns may follow a date's weekday or a number's roundness, and near ones differ.
        keys += [is_on(cells, *grid) * 1 for grid in codec.flagged_grids]
        for field in (f for f in layout.leading_to(column) if layout.derived[f].equation.moves):
            alone = np.full((len(layout.fields), len(cells)), np.nan)
            alone[column] = cells
            keys.append(layout.codecs[field].classes(layout.derive(field, alone)) + 1)
        return join_all(keys)

    def _are_near(self, made: Floats, templates: Floats) -> Flags:
        """Whether the columns that rules have changed still suit the others."""
        layout, are_near = self.conditionals.plan.layout, np.ones(made.shape[1], dtype=bool)
        for column in range(len(layout.columns)):
            pair, codec = np.array([made[column], templates[column]]), layout.numbers.get(column)
            if codec:
                pair = np.where(
                    np.isnan(pair), np.nan, [codec.scores(codec.ranks(c)) for c in pair]
                )
            are_near &= np.isclose(pair[0], pair[1], 0, _MAX_MOVE * bool(codec), equal_nan=True)
        return are_near


class _Copies(Proposal):
    """Each draws what its template has. So its ties and residuals follow the given values."""

    def __init__(self, templates: Floats, *arguments: Any) -> None:
        self._templates, self._copied = templates, set[int]()
        super().__init__(*arguments)

    @override
    def _draw(self, field: int, rows: Ints, *_: Any) -> None:
        self.cells[field, rows] = self._templates[field, rows]
        self.valid[rows] &= field not in self._copied  # A second draw means that a rule broke.
        self._copied.add(field)

    @override
    def _draw_link(self, field: int, rows: Ints, *_: Any) -> None:
        for own in set(self._conditionals.plan.revealed_with(field)) - self.known:
            self._draw(own, rows)

    @override
    def _reveal(self, fields: list[int]) -> None:
        self._rows.reveal(fields)


def _of_rows(given: Given, rows: Ints) -> Given:
    return {column: cells[rows] for column, cells in given.items()}
