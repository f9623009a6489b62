"""The terms of a formula: products of powers of columns, and a few named functions of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.rules import date_functions as dates

MINUTES_PER_DAY = 1_440

FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "log": lambda cells: np.log(np.where(cells > 0, cells, np.nan)),
    "log1p": lambda cells: np.log1p(np.where(cells > -1, cells, np.nan)),
    "minutes": lambda clock: clock // 100 * 60 + clock % 100,
    "difference": np.subtract,
    "share": lambda *parts: parts[0] / sum(parts),
    "year": lambda days: dates.months(days) // 12 + 1970,
    "month": lambda days: dates.months(days) % 12 + 1,
    "day": dates.day,
    "day_or_end": dates.day_or_end,
    "workday": dates.workday,
    "day_of_year": lambda days: np.floor(days) - dates.first_day(dates.months(days) // 12 * 12) + 1,
    "decimal_year": dates.decimal_year,
    "weekday": dates.weekday,
    "midnight": np.floor,
    "time": dates.time,
    "hour": lambda days: dates.time(days) // 60,
    "minute": lambda days: np.floor(dates.time(days) % 60),
    "date": lambda year, month, day: dates.first_day((year - 1970) * 12 + month - 1) + day - 1,
    "months_between": dates.months_between,
    "years_between": lambda start, end: dates.months_between(start, end) // 12,
    "add_months": dates.add_months,
    "add_years": lambda days, n_years: dates.add_months(days, 12 * n_years),
    "week_start": lambda days, weekday: np.floor(days) - dates.weekday(days - weekday),
    "month_start": lambda days: dates.first_day(dates.months(days)),
    "month_end": dates.month_end,
    "quarter_start": lambda days: dates.first_day(dates.months(days) // 3 * 3),
    "quarter_end": lambda days: dates.first_day(dates.months(days) // 3 * 3 + 3) - 1,
}


def _solve_share(shares: Floats, index: int, parts: list[Floats]) -> Floats:
    others: Floats = np.delete(parts, index, axis=0).sum(axis=0)
    return parts[0] / shares - others if index else others * shares / (1 - shares)


def _solve_months(ends: Floats, index: int, parts: list[Floats], size: int = 1) -> Floats:
    if index:
        return (dates.months(ends) - dates.months(parts[0])) / size
    return dates.add_months(ends, -size * parts[1])


INVERSES: dict[str, Callable[[Floats, int, list[Floats]], Floats]] = {
    "log": lambda values, *_: np.exp(values),
    "log1p": lambda values, *_: np.expm1(values),
    "minutes": lambda values, *_: (m := values.round() % MINUTES_PER_DAY) // 60 * 100 + m % 60,
    "share": _solve_share,
    "add_months": _solve_months,
    "add_years": partial(_solve_months, size=12),
}
"""From a function's values, an index and all its arguments, to the argument at that index."""


@dataclass(eq=False)
class Term(Saved, kind="term"):
    """One of ``FUNCTIONS`` of the columns, or without a ``function`` their product."""

    columns: list[int]
    function: str = ""
    powers: list[float] = field(default_factory=list)
    """Of each column in a product. None are given where all are 1."""
    knots: Floats | None = None
    """``(2, n_knots)``, for the function ``"curve"``: a line through these points."""
    constants: list[float] = field(default_factory=list)
    """The function's arguments after the columns."""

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
        own = self._arguments(cells)
        with np.errstate(all="ignore"):
            if self.knots is not None:
                return np.interp(own[0], self.knots[0], self.knots[1])
            if self.function:
                values = FUNCTIONS[self.function](*own)
            else:
                values = np.prod([x**power for x, power in zip(own, self._powers, strict=True)], 0)
        return np.where(np.isfinite(values), values, np.nan)

    def power_of(self, column: int) -> float:
        """NaN where the column enters through a function."""
        return np.nan if self.function else self._powers[self.columns.index(column)]

    def invert(self, values: Floats, column: int, cells: Mapping[int, Floats]) -> Floats:
        """The column's cells that give these values, or NaN if none are singled out."""
        if self.is_column:
            return values
        if self.function not in INVERSES:
            return values * np.nan
        with np.errstate(all="ignore"):
            return INVERSES[self.function](
                values, self.columns.index(column), self._arguments(cells)
            )

    def describe(self, names: Mapping[int, str]) -> str:
        own = [*(names[column] for column in self.columns), *map("{:g}".format, self.constants)]
        if self.function == "share":
            return f"{own[0]} / ({' + '.join(own)})"
        if self.function == "difference":
            return " - ".join(own)
        if self.function:
            return f"{self.function}({', '.join(own)})"
        parts = sorted(zip(self._powers, self.columns, strict=True), key=lambda part: part[0] < 0)
        texts = (
            f"{'/' if power < 0 else '*'} {names[column]}"
            + f"^{abs(power):.6g}" * (abs(power) != 1)
            for power, column in parts
        )
        return f"1 {' '.join(texts)}".removeprefix("1 * ")

    def _arguments(self, cells: Mapping[int, Floats] | Floats) -> list[Floats]:
        return [*(cells[column] for column in self.columns), *map(np.array, self.constants)]
