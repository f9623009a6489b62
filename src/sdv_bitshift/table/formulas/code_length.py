"""How many nats it takes to state each of some numbers: the measure by which formulas compete."""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES

_ROWS_PER_BIN, _MAX_BINS = 25, 40
"""Coarse enough that a histogram does about as well on new rows as on its own."""


def smooth_lengths(values: Floats, steps: Floats | float) -> Floats:
    """Under a histogram with bins of equal weight. ``steps`` are the values' resolution."""
    # The golden ratio spreads values evenly over their step, with no generator.
    spread = values + steps * (np.arange(len(values)) * 0.618034 % 1 - 0.5)
    n_bins = int(np.clip(len(values) / _ROWS_PER_BIN, 3, _MAX_BINS))
    edges = np.quantile(spread, np.linspace(0.002, 0.998, n_bins + 1))
    widths = np.diff(edges)[np.searchsorted(edges[1:-1], spread)]
    return np.log(n_bins * widths / steps + 1e-300).clip(min=0)


def lengths(values: Floats, steps: Floats | float) -> Floats:
    """As ``smooth_lengths``, but a value that repeats is stated by its own share."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    by_share = np.log(len(values) / (counts - 1).clip(min=1))
    is_repeated = counts >= MIN_IDENTITIES
    return np.where(is_repeated[codes], by_share[codes], smooth_lengths(values, steps))


def flag_length(share: float) -> float:
    """What it takes to say of each row whether it belongs to this share."""
    return float(-sum(p * np.log(p) for p in (share, 1 - share) if p > 0))
