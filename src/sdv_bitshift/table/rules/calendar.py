"""Numbers that spell a real date or a time on a clock, and dates that avoid some weekdays."""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import ANYTHING, Bounds, Rule
from sdv_bitshift.table.rules.terms import FUNCTIONS

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_LENGTHS = np.array([31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_MAX_DATE_TRIALS = 200
"""Bounds the search in a survey, where hundreds of columns hold small whole numbers."""


@dataclass(eq=False)
class RealDate(Rule, kind="date rule"):
    """``columns`` are the day, the month and, if there is one, the year."""

    title = "date"
    makes_codes = True

    def holds(self, cells: Floats) -> Flags:
        return ~(cells[0] > self._last_day(cells))

    def describe(self, names: list[str]) -> str:
        return f"{', '.join(reversed(names))} make a real date"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        return ANYTHING if index else (-np.inf, self._last_day(cells))

    @staticmethod
    def _last_day(cells: Floats) -> Floats:
        month = np.nan_to_num(cells[1], nan=1).clip(1, 12).astype(np.int64)
        year = np.nan_to_num(cells[2]) if len(cells) > 2 else np.zeros(len(month))
        is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
        return _MONTH_LENGTHS[month - 1] - ((month == 2) & ~is_leap)


@dataclass(eq=False)
class ClockTime(Rule, kind="clock rule"):
    """A number such as 1359, whose last two digits are minutes."""

    title = "clock"
    makes_codes = True

    def holds(self, cells: Floats) -> Flags:
        return ~(cells[0] % 100 >= 60)

    def describe(self, names: list[str]) -> str:
        return f"{names[0]} is a clock time"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        return -np.inf, np.where(self.holds(cells), np.inf, cells[0] // 100 * 100 + 59)


@dataclass(eq=False)
class Weekdays(Rule, kind="weekday rule"):
    title = "weekday"

    is_open: Flags
    """From Monday to Sunday."""

    def holds(self, cells: Floats) -> Flags:
        return np.isnan(cells[0]) | self.is_open[_weekdays(cells[0])]

    def describe(self, names: list[str]) -> str:
        closed = [name for name, is_open in zip(_DAYS, self.is_open, strict=True) if not is_open]
        return f"{names[0]} is never a {' or '.join(closed)}"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        waits = np.array([np.roll(self.is_open, -weekday).argmax() for weekday in range(7)])
        return np.nan_to_num(cells[0]) + waits[_weekdays(cells[0])], np.inf


def _weekdays(days: Floats) -> Ints:
    return FUNCTIONS["weekday"](np.nan_to_num(days)).astype(np.int64)


def find_weekdays(evidence: Evidence, columns: list[int]) -> list[Weekdays]:
    rules = []
    for column in columns:
        tally = evidence.tallies[column]
        is_date = ~np.isnan(tally.values)
        weekdays, n_days = _weekdays(tally.values[is_date]), len(np.unique(tally.values // 1))
        rows = np.bincount(weekdays, tally.rows[is_date], 7)
        is_open = rows > min(evidence.handful, rows.sum() / 700)
        # Chance is judged by the distinct days: the rows of one day are one piece of evidence.
        if not is_open.all() and evidence.is_beyond_chance(0, -n_days * np.log(is_open.mean()) - 3):
            rules.append(Weekdays([column], 0, is_open))
    return rules


def find_dates(evidence: Evidence, columns: list[int]) -> list[RealDate]:
    months, years = _spanning(evidence, columns, 1, 12), _spanning(evidence, columns, 1000, 2999)
    days = [column for column in _spanning(evidence, columns, 1, 31) if column not in months]
    dates = []
    for day, month in islice(product(days, months), _MAX_DATE_TRIALS):
        date = RealDate([day, month], 0)
        if evidence.supports(date):
            # Only 29 February speaks for or against a year, so the nearest column is preferred.
            nearest_first = sorted(years, key=lambda year: abs(year - month))
            with_years = (RealDate([day, month, year], 0) for year in nearest_first)
            dates.append(next(filter(evidence.supports, with_years), date))
    return dates


def find_clocks(evidence: Evidence, columns: list[int]) -> list[ClockTime]:
    clocks = []
    for column in _spanning(evidence, columns, 0, 2400):
        tally = evidence.tallies[column]
        hours, minutes = np.divmod(tally.values, 100)
        # Round numbers, such as prices in fifties, and the first hour say nothing.
        n_telling = ((minutes % 50 > 0) & (hours > hours[0]) & (hours < np.nanmax(hours))).sum()
        exceptions = int(tally.rows[minutes >= 60].sum())
        # Codes such as 501 to 743 keep below 60 too, but cover few hours or not all the minutes.
        is_spread = len(np.unique(hours)) >= 6 and np.nanmax(minutes * (minutes < 60)) >= 55
        if is_spread and n_telling >= 25 and exceptions <= min(evidence.handful, n_telling / 25):
            clocks.append(ClockTime([column], 0))
    return clocks


def _spanning(evidence: Evidence, columns: list[int], lowest: int, highest: int) -> list[int]:
    """The columns of whole numbers in this range, but for a handful of rows."""

    def n_outside(column: int) -> int:
        tally = evidence.tallies[column]
        values = tally.values
        is_outside = (values < lowest) | (values > highest) | (values > np.floor(values))
        return int(tally.rows[is_outside].sum())

    return [column for column in columns if n_outside(column) <= evidence.handful]
