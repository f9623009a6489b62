"""A quick test of whether something that is derived from a column follows any other column."""

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.counts import RealRows

_MIN_SURPRISE = 5.0
"""In standard deviations of a chi-squared statistic. It is tried for many columns."""
MAX_ROWS, _MAX_COLUMNS, _N_BINS = 20_000, 100, 6
"""These keep the test to milliseconds."""


def follows_others(codes: Ints, table: RealRows, column: int, rows: Ints) -> bool:
    """``codes`` are those of the ``rows``, and say something of ``column``."""
    for other, tally in enumerate(table.tallies[:_MAX_COLUMNS]):
        bins = (tally.rows.cumsum() - tally.rows / 2) * _N_BINS // tally.rows.sum()
        cells = codes * _N_BINS + bins[tally.codes[rows]].astype(np.int64)
        counts = np.bincount(cells, minlength=(codes.max() + 1) * _N_BINS).reshape(-1, _N_BINS)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
        if other != column and is_surprising(counts, expected):
            return True
    return False


def is_surprising(counts: np.ndarray, expected: Floats) -> bool:
    """By Pearson's statistic. Many rows must show more, or the slightest effect would count."""
    least = _MIN_SURPRISE * (1 + counts.sum() / 2_000)
    counts, expected = counts[expected > 0], expected[expected > 0]
    excess = ((counts - expected) ** 2 / expected).sum() - len(counts)
    return bool(excess > least * (2 * len(counts)) ** 0.5)
