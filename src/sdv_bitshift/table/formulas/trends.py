"""A number that follows a date closely but by no formula, as prices and the weather do."""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.rules.terms import Term

_IDENTITIES_PER_KNOT = 25
"""One row then moves the line by 4% of its own residual."""
_MAX_KNOTS = 1_000


def fit_trend(column: int, dates: Floats, values: Floats, rows_per_identity: float) -> Term | None:
    """A line through the means of runs of rows, in the order of ``column``'s ``dates``."""
    is_present = ~np.isnan(dates) & ~np.isnan(values)
    dates, values = dates[is_present], values[is_present]
    n_knots = int(min(len(dates) / rows_per_identity / _IDENTITIES_PER_KNOT, _MAX_KNOTS))
    if n_knots < 10:  # The network's own features bend that often.
        return None
    order = np.argsort(dates, kind="stable")
    runs = np.arange(len(dates)) * n_knots // len(dates)
    # The rows of one date stay in one run.
    runs = np.unique(runs[np.searchsorted(dates[order], dates[order])], return_inverse=True)[1]
    sizes = np.bincount(runs)
    knots = np.array([np.bincount(runs, part[order]) / sizes for part in (dates, values)])
    means = knots[1].copy()
    for _ in range(3):  # A line through means cuts the peaks off, so give each run its mean back.
        knots[1] += means - np.bincount(runs, np.interp(dates[order], knots[0], knots[1])) / sizes
    return Term([column], "curve", knots=knots[:, 2 * sizes * n_knots >= len(dates)])
