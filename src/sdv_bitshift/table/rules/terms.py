"""The terms of a formula: products of powers of columns, and a few named functions of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved

MINUTES_PER_DAY = 1_440
_THURSDAY = 3
"""The weekday of day 0, the first of January 1970."""


def _months(days: Floats) -> Floats:
    """Whole months since 1970."""
    dates = np.floor(np.nan_to_num(days).clip(-1e8, 1e8)).astype("datetime64[D]")
    return np.where(np.isnan(days), np.nan, dates.astype("datetime64[M]").astype(np.int64))


def _first_day(months: Floats) -> Floats:
    dates = np.nan_to_num(months).clip(-1e6, 1e6).astype(np.int64).astype("datetime64[M]")
    return np.where(np.isnan(months), np.nan, dates.astype("datetime64[D]").astype(np.int64))


def _day(days: Floats) -> Floats:
    return np.floor(days) - _first_day(_months(days)) + 1


def _time(days: Floats) -> Floats:
    """Minutes since midnight. A float holds days to about a microsecond, so round that away."""
    return (days % 1 * 86_400).round(4) / 60


def _decimal_year(days: Floats) -> Floats:
    years = _months(days) // 12
    start, end = _first_day(12 * years), _first_day(12 * years + 12)
    return 1970 + years + (days - start) / (end - start)


def _months_between(start: Floats, end: Floats) -> Floats:
    return _months(end) - _months(start) - (_day(end) < _day(start))


FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "log": lambda cells: np.log(np.where(cells > 0, cells, np.nan)),
    "log1p": lambda cells: np.log1p(np.where(cells > -1, cells, np.nan)),
    "minutes": lambda clock: clock // 100 * 60 + clock % 100,
    "year": lambda days: _months(days) // 12 + 1970,
    "month": lambda days: _months(days) % 12 + 1,
    "day": _day,
    "day_of_year": lambda days: np.floor(days) - _first_day(_months(days) // 12 * 12) + 1,
    "decimal_year": _decimal_year,
    "weekday": lambda days: (np.floor(days) + _THURSDAY) % 7,
    "midnight": np.floor,
    "time": _time,
    "hour": lambda days: _time(days) // 60,
    "minute": lambda days: np.floor(_time(days) % 60),
    "date": lambda year, month, day: _first_day((year - 1970) * 12 + month - 1) + day - 1,
    "months_between": _months_between,
    "years_between": lambda start, end: _months_between(start, end) // 12,
}
INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "minutes": lambda minutes: (m := minutes.round() % MINUTES_PER_DAY) // 60 * 100 + m % 60,
}


@dataclass(eq=False)
class Term(Saved, kind="term"):
    """One of ``FUNCTIONS`` of the columns, or without a ``function`` their product."""

    columns: list[int]
    function: str = ""
    powers: list[float] = field(default_factory=list)
    """Of each column in a product. None are given where all are 1."""
    knots: Floats | None = None
    """``(2, n_knots)``, for the function ``"curve"``: a line through these points."""

    @property
    def is_column(self) -> bool:
        return not self.function and self._powers == [1]

    @property
    def _powers(self) -> list[float]:
        return self.powers or [1] * len(self.columns)

    def __call__(self, cells: Mapping[int, Floats] | Floats) -> Floats:
        """``cells`` are by field. The result is NaN where the term is undefined."""
        if self.is_column:
            return cells[self.columns[0]]
        own = [cells[column] for column in self.columns]
        with np.errstate(all="ignore"):
            if self.knots is not None:
                return np.interp(own[0], self.knots[0], self.knots[1])
            if self.function:
                return FUNCTIONS[self.function](*own)
            product = np.prod([x**power for x, power in zip(own, self._powers, strict=True)], 0)
        return np.where(np.isfinite(product), product, np.nan)

    def power_of(self, column: int) -> float:
        """NaN where the column enters through a function."""
        return np.nan if self.function else self._powers[self.columns.index(column)]

    def invert(self, values: Floats) -> Floats:
        """The cells that give a term of one column these values, or NaN if none are singled out."""
        if self.is_column:
            return values
        with np.errstate(all="ignore"):
            return INVERSES[self.function](values) if self.function in INVERSES else values * np.nan

    def describe(self, names: Mapping[int, str]) -> str:
        if self.function:
            return f"{self.function}({', '.join(names[column] for column in self.columns)})"
        parts = sorted(zip(self._powers, self.columns, strict=True), key=lambda part: part[0] < 0)
        texts = (
            f"{'/' if power < 0 else '*'} {names[column]}"
            + f"^{abs(power):.6g}" * (abs(power) != 1)
            for power, column in parts
        )
        return f"1 {' '.join(texts)}".removeprefix("1 * ")
