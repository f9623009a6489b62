"""Fill the open cells of rows: with a draw, or with the mean or mode of many."""

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.completion import Completion
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.exclusions import Corrections
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Report, retry
from sdv_bitshift.table.layout import Layout

_COPIES = 32
"""Stratified draws for a mean. Their noise is then well under 1% of the error that is left."""
_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 100_000, 10_000_000
"""These bound the memory, to about 50 MB of hidden states and 80 MB of cells."""
_ROUNDS = 4
"""As in sampling, a hard row has had up to 85 tries by then."""


def impute_cells(
    conditionals: Conditionals,
    corrections: Corrections,
    cells: Floats,
    is_open: Flags,
    rng: np.random.Generator,
    report: Report,
    *,
    best: bool,
) -> tuple[Floats, Flags]:
    """The columns' cells, ``(n_columns, n_rows)``, and whether each row keeps the rules."""
    layout, n_rows, n_copies = conditionals.plan.layout, cells.shape[1], _COPIES if best else 1

    def complete(rows: Ints, strata: Ints, preferred: Floats | None) -> tuple[Floats, Flags]:
        filled, scores = np.empty((len(layout.fields), len(rows))), np.full(len(rows), -1)

        def attempt(seats: Ints, number: int) -> Flags:
            own = cells[:, rows[seats]], is_open[:, rows[seats]], strata[seats]
            made = Completion(conditionals, corrections, *own, rng)
            made.fill(None if number else preferred)
            # A formula may well take a new row beyond the fitted range, so rules count for more.
            new = 2 * made.keeps_rules() + made.keeps_ranges()
            better = np.flatnonzero(new > scores[seats])
            better = better[np.argsort(new[better], kind="stable")]
            filled[:, seats[better]], scores[seats[better]] = made.cells[:, better], new[better]
            return new == 3

        retry(np.arange(len(rows)), attempt, _ROUNDS, room=max(len(rows) // 8, MIN_RETRY_ROWS))
        return filled, scores >= 2

    result, is_lawful = np.empty_like(cells), np.empty(n_rows, dtype=bool)
    size = max(min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // len(layout.fields)) // n_copies, 1)
    for start in range(0, n_rows, size):
        rows = np.arange(start, min(start + size, n_rows))
        copies = rows.repeat(n_copies)
        filled, lawful = complete(copies, (copies - start) * best, None)
        if best:
            centres = _centres(layout, filled.reshape(len(filled), len(rows), n_copies))
            filled, lawful = complete(rows, rows * 0, centres)
        result[:, rows], is_lawful[rows] = filled[: len(cells)], lawful
        report(len(rows))
    return result, is_lawful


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
