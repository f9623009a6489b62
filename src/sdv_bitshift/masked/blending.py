"""Blend the network's best guesses with trees that are fitted on the table that is being filled.

The network is kept from memorising its rows. Trees that live for one call need not be.
"""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.fields.field import Residual
from sdv_bitshift.table.layout import Layout

MAX_ROWS, _MAX_INPUTS, MAX_CATEGORIES = 5_000, 20, 64
"""These keep a column's trees to about half a second."""
_LEAST_ROWS = 50
_TREES = {"n_estimators": 32, "min_samples_leaf": 3, "max_features": 0.5}
"""With single rows as leaves, one outlier can cost a column all its accuracy."""


def blend(
    layout: Layout,
    column: int,
    guesses: Floats,
    is_open: Flags,
    votes: np.ndarray | None,
    rng: np.random.Generator,
) -> Floats:
    """The column's open cells.

    Args:
        layout: The model's.
        column: Which to blend.
        guesses: ``(n_columns, n_rows)``: the table, with the network's guesses in its gaps.
        is_open: The rows in which the column is a guess.
        votes: For a category, the index of each draw's value, ``(n_open, n_draws)``.
        rng: The source of the trees' seed.
    """
    cells, own = guesses[column], guesses[column, is_open]
    is_known = ~is_open & (cells >= layout.columns[column].format.lowest_quantity())
    rows = rng.permutation(np.flatnonzero(is_known))[:MAX_ROWS]
    is_fit = votes is not None or column in layout.numbers
    if not is_fit or len(rows) < _LEAST_ROWS or len(guesses) < 2 or _is_derived(layout, column):
        return own
    inputs = guesses[_closest(guesses[:, rows], column)].T.clip(-1e30, 1e30)
    # Each counts by the rows that it has seen.
    share = (n_seen := min(len(cells), MAX_ROWS)) / (n_seen + layout.n_rows)
    options = _TREES | {"random_state": int(rng.integers(2**31))}
    if votes is None:
        trees = ExtraTreesRegressor(**options).fit(inputs[rows], cells[rows])
        return own + share * (trees.predict(inputs[is_open]) - own)
    values = layout.categories[column].values
    trees = ExtraTreesClassifier(**options).fit(inputs[rows], find_indices(values, cells[rows]))
    shares = np.stack([(votes == index).mean(axis=1) for index in range(len(values))], axis=1)
    shares[:, trees.classes_] += share / (1 - share) * trees.predict_proba(inputs[is_open])
    return values[shares.argmax(axis=1)]


def _is_derived(layout: Layout, column: int) -> bool:
    """Whether a link or a formula says more of the column than trees could."""
    residuals = (
        f for f in layout.derived_from.get(column, ()) if isinstance(layout.derived[f], Residual)
    )
    by_formula = (
        layout.derived[f].column == column or layout.pins_down(f, column) for f in residuals
    )
    return column not in layout.unlinked or any(by_formula)


def _closest(cells: Floats, column: int) -> Ints:
    """The other columns that go most with this one."""
    ranks = rankdata(np.nan_to_num(cells), axis=1) - (cells.shape[1] + 1) / 2
    order = np.argsort(-np.abs(ranks @ ranks[column]) / (ranks.std(axis=1) + 1))
    return order[order != column][:_MAX_INPUTS]
