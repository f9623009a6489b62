"""The simplest number that will do."""

import math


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
