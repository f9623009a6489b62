"""The order in which a free row's fields are unmasked."""

from collections.abc import Collection

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.formula import Formula

_RARE_LABEL_SHARE = 0.02
"""A batch holds only a handful of rows with a rarer label."""
_SCREENED_ROWS, _FEW_CLASSES = 3_000, 12
"""These keep the search for outcomes to milliseconds."""
_VARIANCE_LEFT, _FINE_ENTROPY = 0.5, 3.0
"""An outcome has about 20 values or more. Categories halve what other numbers leave of it."""


def choose_order(layout: Layout, table: RealRows, leading: Collection[int] = ()) -> list[int]:
    """Links first, which reveal their columns too. Then many-valued fields, and few-valued last.

    A rare label comes early too: what its rows look like is easier to learn than when it occurs.
    A column that follows from others comes, with its derived fields, as soon as they are there.
    The ``leading`` columns and the keys of rates follow the links. Outcomes of categories are last.
    """
    outcomes = _find_outcomes(layout, table)
    keys = {rule.columns[0] for rule in layout.rules if isinstance(rule, Formula) and rule.is_keyed}

    def fineness(field: int) -> tuple[int, float]:
        if field in leading or field in keys:
            return 4, 0
        if field in outcomes:
            return -1, -layout.numbers[field].entropy
        if field in layout.numbers:
            return 1, layout.numbers[field].entropy
        codec = layout.categories[field]
        if len(codec.values) == 2 and codec.class_shares.min() < _RARE_LABEL_SHARE:
            return 3, 0
        return 2 if codec.profiles.size else 0, len(codec.values)

    needs = find_needs(layout)
    columns = sorted(sorted(layout.unlinked), key=fineness, reverse=True)
    free = [column for column in columns if not needs.get(column)]
    order, waiting = list(layout.combinations), [column for column in columns if needs.get(column)]
    for column in free:
        ready = [column]
        while ready:
            order += [*layout.leading_to(ready[0]), ready[0]]
            ready = [c for c in waiting if c not in order and needs[c].issubset(order)]
    return order


def find_needs(layout: Layout) -> dict[int, set[int]]:
    """For each column that equations give, the unlinked columns that must come before it."""
    needs: dict[int, set[int]] = {}
    for equation in layout.equations:
        needs.setdefault(equation.columns[-1], set()).update(layout.unlinked & {*equation.sources})
    return needs


def _find_outcomes(layout: Layout, table: RealRows) -> set[int]:
    """The fine numbers that categories explain, as the services explain a bill.

    Such a number is a simple function of them. They are no simple function of it.
    """
    rows = slice(None, None, len(table) // _SCREENED_ROWS + 1)
    scores: dict[int, Floats] = {}
    indicators: list[np.ndarray] = []
    for column in sorted(layout.unlinked):
        cells, codec = table.cells([column], rows)[0], layout.codecs[column]
        if numbers := layout.numbers.get(column):
            scores[column] = np.nan_to_num(numbers.scores(numbers.ranks(cells)))
        elif len(codec.class_shares) <= _FEW_CLASSES:
            indicators += [codec.classes(cells) == n for n in range(1, len(codec.class_shares))]
    design = np.array([*scores.values(), *indicators], dtype=np.float64)
    if not scores or not indicators or 3 * len(design) > design.shape[1]:
        return set()
    alone, beside = _variances_left(design[: len(scores)]), _variances_left(design)
    return {
        column
        for column, before, after in zip(scores, alone, beside, strict=False)
        if after < _VARIANCE_LEFT * before and layout.numbers[column].entropy > _FINE_ENTROPY
    }


def _variances_left(design: Floats) -> Floats:
    """In each row of ``design``, by its regression on all the others."""
    covariance = np.atleast_2d(np.cov(design)) + 1e-4 * np.eye(len(design))
    return 1 / np.linalg.inv(covariance).diagonal() / (design.shape[1] - len(design))
