"""Raking, or iterative proportional fitting: scale weights until they have the wanted totals."""

from collections.abc import Sequence

import numpy as np

from sdv_bitshift.arrays import Floats, Ints

Margin = tuple[Ints, Floats]
"""Each item's group, and the total that each group should have."""


def rake(weights: Floats, margins: Sequence[Margin], n_rounds: int) -> Floats:
    """New weights for the items. The last margin is met exactly."""
    for _ in range(n_rounds):
        for groups, totals in margins:
            weights = weights * (totals[groups] / np.bincount(groups, weights)[groups])
    return weights


def class_factors(
    probabilities: np.ndarray, totals: Floats, *, prior: float = 1e-9, limit: float = 1e30
) -> Floats:
    """Factors on each class of ``probabilities``, ``(n_rows, n_classes)``, for these ``totals``.

    This rakes a matrix whose rows must each add up to 1, without ever writing the matrix. A class
    expected in far fewer than ``prior`` rows barely moves, and none moves by more than ``limit``.
    """
    factors = np.ones(len(totals), dtype=probabilities.dtype)
    for _ in range(10):
        expected = factors * (1 / (probabilities @ factors) @ probabilities)
        factors *= (totals + prior) / (expected + prior)
        factors = factors.clip(1 / limit, limit)
    return factors.astype(np.float64)
