"""Fill the open cells of rows: with a draw, or with the mean or mode of many."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.blending import MAX_CATEGORIES, blend
from sdv_bitshift.masked.completion import Completion
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Report, retry
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.layout import Layout

_COPIES = 32
"""Stratified draws for a mean. Their noise is then about 1% of the error that is left."""
_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 100_000, 10_000_000
"""These bound the memory, to about 50 MB of hidden states and 80 MB of cells."""
_ROUNDS = 4
"""As in sampling, a hard row has had up to 85 tries by then."""


@dataclass(frozen=True)
class Imputer:
    """``cells`` are the columns', ``(n_columns, n_rows)``, and NaN where they are open."""

    conditionals: Conditionals
    corrections: Corrections
    cells: Floats
    is_open: Flags
    rng: np.random.Generator

    def draw(self, report: Report, preferred: Floats | None = None) -> tuple[Floats, Flags]:
        """The filled cells, and whether each row keeps the rules."""
        filled, is_lawful = np.empty_like(self.cells), np.empty(self.cells.shape[1], dtype=bool)
        for rows in self._batches(1):
            own = None if preferred is None else preferred[:, rows]
            fields, is_lawful[rows] = self._complete(rows, rows * 0, own)
            filled[:, rows] = fields[: len(filled)]
            report(len(rows))
        return filled, is_lawful

    def best(self, report: Report, columns: list[int], others: Floats) -> tuple[Floats, Flags]:
        """The ``columns`` also learn from these rows, and from the table's ``others``."""
        layout, n_rows = self.conditionals.plan.layout, self.cells.shape[1]
        centres = np.empty((len(layout.fields), n_rows))
        values = {c: layout.categories[c].values for c in columns if c in layout.categories}
        few = {column: own for column, own in values.items() if len(own) <= MAX_CATEGORIES}
        votes = {column: np.empty((n_rows, _COPIES), dtype=np.int8) for column in few}
        for rows in self._batches(_COPIES):
            copies = rows.repeat(_COPIES)
            drawn = self._complete(copies, copies - rows[0], None)[0]
            centres[:, rows] = _centres(layout, drawn.reshape(len(drawn), -1, _COPIES))
            for column, own in votes.items():
                own[rows] = find_indices(few[column], drawn[column]).reshape(-1, _COPIES)
            report(len(rows))
        guesses = np.hstack([np.where(self.is_open, centres[: len(others)], self.cells), others])
        for column in columns:
            is_open = np.pad(self.is_open[column], (0, others.shape[1]))
            if is_open.any():
                own_votes = votes[column][self.is_open[column]] if column in votes else None
                blended = blend(layout, column, guesses, is_open, own_votes, self.rng)
                centres[column, self.is_open[column]] = blended
        return self.draw(float, centres)

    def _batches(self, n_copies: int) -> Iterator[Ints]:
        n_rows, n_fields = self.cells.shape[1], len(self.conditionals.plan.layout.fields)
        size = max(min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // n_fields) // n_copies, 1)
        return (np.arange(start, min(start + size, n_rows)) for start in range(0, n_rows, size))

    def _complete(self, rows: Ints, strata: Ints, preferred: Floats | None) -> tuple[Floats, Flags]:
        filled = np.empty((len(self.conditionals.plan.layout.fields), len(rows)))
        scores = np.full(len(rows), -1)

        def attempt(seats: Ints, number: int) -> Flags:
            own = self.cells[:, rows[seats]], self.is_open[:, rows[seats]], strata[seats]
            made = Completion(self.conditionals, self.corrections, *own, self.rng)
            made.fill(None if number else preferred)
            # A formula may well take a new row beyond the fitted range, so rules count for more.
            new = 2 * made.keeps_rules() + made.keeps_ranges()
            better = np.flatnonzero(new > scores[seats])
            better = better[np.argsort(new[better], kind="stable")]
            filled[:, seats[better]], scores[seats[better]] = made.cells[:, better], new[better]
            return new == 3

        retry(np.arange(len(rows)), attempt, _ROUNDS, room=max(len(rows) // 8, MIN_RETRY_ROWS))
        return filled, scores >= 2


def _centres(layout: Layout, copies: Floats) -> Floats:
    """From ``(n_fields, n_rows, n_copies)``, each number's mean and each category's mode."""
    centres = np.empty(copies.shape[:2])
    for field, own in enumerate(copies):
        if field in layout.numbers:
            # Words in a column of numbers, such as "refused", have no part in a mean.
            is_column = field < len(layout.columns)
            is_number = own >= (layout.columns[field].format.lowest_quantity() if is_column else 0)
            with np.errstate(invalid="ignore"):
                centres[field] = np.where(is_number, own, 0).sum(axis=1) / is_number.sum(axis=1)
        else:
            votes = (own[:, :, None] == own[:, None]).sum(axis=2)
            centres[field] = own[np.arange(len(own)), votes.argmax(axis=1)]
    return centres
