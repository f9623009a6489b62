"""The calendar: a date is drawn roughly, and then moved to the nearest with the drawn parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import rel_entr

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.rules.dependence import MAX_ROWS, follows_others, is_surprising
from sdv_bitshift.table.rules.rule import ANYTHING, Bounds, Rule, unless_missing
from sdv_bitshift.table.rules.terms import FUNCTIONS, MINUTES_PER_DAY

_YEAR = 365.25
PERIODS = {"month": _YEAR, "day": 30.0, "weekday": 7.0, "time": 1.0}
"""The days after which each part comes round again."""
_DAY_COUNTS = "day", "day_or_end", "workday"
_PLAIN_BONUS = 10.0
"""In nats. Chance does not make another count look so much better than the plain day."""
_MIN_PERIODS = 2.5
"""Over a shorter span, the date's own classes show the part."""
MAX_DAYS = 100_000
"""No calendar is laid out for a longer span, which comes from dates such as 9999-12-31."""


@dataclass(eq=False)
class Calendar(Rule, kind="calendar"):
    """``columns`` are the fields of the parts, then the date."""

    title = "calendar"
    is_equation = moves = True

    parts: list[str]
    days: Floats
    """The days that the date may fall on, sorted."""

    def holds(self, cells: Floats) -> Flags:
        return np.ones(cells.shape[1], dtype=bool)

    def describe(self, names: list[str]) -> str:
        return f"{names[-1]} has its {', '.join(self.parts)}"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        if index < len(self.parts):
            return ANYTHING
        drawn, dates = dict(zip(self.parts, cells, strict=False)), np.nan_to_num(cells[-1])
        times = drawn.pop("time", dates % 1 * MINUTES_PER_DAY) / MINUTES_PER_DAY
        days = (dates - times).round()
        if "month" in drawn:
            days = self._in_month(np.nan_to_num(drawn["month"]), days)
        if drawn:
            days = self._nearest(_keys(list(drawn.values())), days)
        moved = np.where(np.isnan(cells[-1]), np.nan, days + times)
        return unless_missing((moved, moved), moved)

    def _in_month(self, months: Floats, days: Floats) -> Floats:
        """Moved by whole months. The nearest day of another month is its first or its last."""
        ahead = (months - FUNCTIONS["month"](days) + 6) % 12 - 6
        moved = days + ahead * _YEAR / 12
        return (moved + _YEAR * ((moved < self.days[0]) * 1 - (moved > self.days[-1]))).round()

    def _nearest(self, keys: Floats, days: Floats) -> Floats:
        """The nearest day with each key, or NaN. Keys are spaced further apart than any days."""
        first, spacing = self.days[0], 4 * MAX_DAYS
        wanted = keys * spacing + (np.nan_to_num(days) - first).clip(0, MAX_DAYS)
        ladder = self._ladder
        found = ladder[np.searchsorted(ladder[:-1] / 2 + ladder[1:] / 2, wanted)]
        return np.where(found // spacing == keys, found % spacing + first, np.nan)

    @cached_property
    def _ladder(self) -> Floats:
        keys = _keys([FUNCTIONS[part](self.days) for part in self.parts if part != "time"])
        return np.sort(keys * 4 * MAX_DAYS + self.days - self.days[0])


def _keys(parts: list[Floats]) -> Floats:
    return np.sum([part * 32**index for index, part in enumerate(parts)], axis=0)


def telling_parts(table: RealRows, column: int, rows: Ints, least_period: float) -> list[str]:
    """The parts that are uneven or that other columns follow. None is coarser than is asked."""
    rows = rows[:MAX_ROWS]
    dates = table.cells([column], rows)[0]
    span = np.subtract(*np.quantile(dates, [0.99, 0.01]))
    days = np.floor(dates)
    found, distinct = [], np.unique(days)
    for part, period in PERIODS.items():
        # A few days, however many rows they have, are uneven by chance and leave none to move to.
        n_needed = {"month": 24, "day": 24, "weekday": 70, "time": 0}[part]
        if span < _MIN_PERIODS * period or period > least_period or len(distinct) < n_needed:
            continue
        if part == "day":  # Only a preference among distinct days counts, such as for the first.
            found += _preferred_days(distinct)
            continue
        if part == "time":
            codes, even = (FUNCTIONS[part](dates) // 60).astype(np.int64), np.ones(24)
        else:
            codes, even = FUNCTIONS[part](dates).astype(np.int64), _counts(part, _spanned(days))
        counts = np.bincount(codes, minlength=len(even))
        is_constant = part == "time" and not (dates % 1).any()
        is_uneven = is_surprising(counts, even / even.sum() * len(codes))
        if not is_constant and (is_uneven or follows_others(codes, table, column, rows)):
            found.append(part)
    # A day of the month and a weekday together leave too few dates to move to.
    return [part for part in found if part != "weekday" or {*_DAY_COUNTS}.isdisjoint(found)]


def _preferred_days(days: Floats) -> list[str]:
    """The way of counting through a month in which these are the most uneven, if they are."""
    every_day, gains = _spanned(days), {}
    weights = _counts("weekday", days)[FUNCTIONS["weekday"](every_day).astype(np.int64)]
    for part in _DAY_COUNTS:
        counts, even = _counts(part, days), _counts(part, every_day, weights) + 1e-9
        if is_surprising(counts, expected := even / even.sum() * len(days)):
            gains[part] = rel_entr(counts, expected).sum() + _PLAIN_BONUS * (part == "day")
    return sorted(gains, key=gains.__getitem__)[-1:]


def _spanned(days: Floats) -> Floats:
    return np.arange(days.min(), days.max() + 1)[:MAX_DAYS]


def _counts(part: str, days: Floats, weights: Floats | None = None) -> Floats:
    return np.bincount(FUNCTIONS[part](days).astype(np.int64), weights, 32).astype(np.float64)
