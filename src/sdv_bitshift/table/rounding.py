"""The simplest number that will do, significant digits, and single precision."""

import math

import numpy as np

from sdv_bitshift.arrays import Floats

_WRITTEN_DIGITS = range(6, 14)
"""From C's default to what a float holds safely. Fewer make round numbers, which have grids."""
_LEAST_LARGER = 6
"""Each has a decimal less by chance one time in ten."""
_MAX_PLACES = 22
"""Higher powers of ten are not exact in a float."""
_PARSING_ERROR = 1e-12
"""Relative. A CSV file may change a float32's last digits."""


def roundest(low: float, high: float) -> float:
    """The number from ``low`` to ``high`` with the fewest significant digits, a last 5 first."""
    if low <= 0 <= high:
        return 0.0
    middle, size = low / 2 + high / 2, math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-size, 16 - size):
        for multiple in (1, 2):
            if low <= (candidate := round(middle * multiple, digits) / multiple) <= high:
                return float(candidate)
    return float(middle)


def simplest(low: float, high: float) -> float:
    """As ``roundest``, but one over a round number, such as a twelfth, may be simpler still."""
    plain = roundest(low, high)
    if not plain or abs(plain) >= 1:
        return plain
    divisor = roundest(1 / high, 1 / low)
    return 1 / divisor if _n_digits(divisor) + divisor % 1 <= _n_digits(plain) else plain


def _n_digits(number: float) -> int:
    return len(f"{abs(number):.14e}".split("e")[0].rstrip("0"))


def round_to_digits(values: Floats, digits: int) -> Floats:
    """To so many significant digits, but never to tens."""
    with np.errstate(all="ignore"):
        places = np.nan_to_num(digits - 1 - np.floor(np.log10(np.abs(values))))
    scales = 10.0 ** places.clip(0, _MAX_PLACES)
    return (values * scales).round() / scales


def significant_digits(values: Floats) -> int | None:
    """Those to which the numbers were written out, if the large ones lost decimals by that."""
    for digits in _WRITTEN_DIGITS:
        parts = values[:100], values  # The first few rule out most counts at no cost.
        if all(np.allclose(round_to_digits(p, digits), p, rtol=1e-15, atol=0) for p in parts):
            sizes = np.unique(np.abs(values))
            full = sizes[~np.isclose(round_to_digits(sizes, digits - 1), sizes, 1e-15, 0)]
            # Numbers with fixed decimals use all their digits only at their largest magnitude.
            is_larger = sizes >= 10 ** np.ceil(np.log10(full.min(initial=np.inf)))
            return digits if is_larger.sum() >= _LEAST_LARGER else None
    return None


def are_single(values: Floats) -> bool:
    """Whether a float32 holds each, with so wide a margin that no sampled value overflows."""
    is_small = not (np.abs(values) > 1e30).any()
    return is_small and np.allclose(values.astype(np.float32), values, _PARSING_ERROR, 0)


def to_single(values: Floats, spelled: Floats) -> Floats:
    """The nearest float32 of each, but as it is ``spelled`` where a file has changed its end."""
    singles = values.astype(np.float32).astype(np.float64)
    return np.where(np.isclose(singles, spelled, _PARSING_ERROR, 0), spelled, singles)
