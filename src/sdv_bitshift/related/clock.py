"""Count time in ticks, between which gaps are simple: months, working days, a survey's waves."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.stats import entropy

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import MIN_IDENTITIES, Tally
from sdv_bitshift.table.fields.grids import finest_step, round_units
from sdv_bitshift.table.rules import date_functions
from sdv_bitshift.table.rules.terms import FUNCTIONS

_MONTH = 31
"""Ticks in every month, so that a day of the month recurs at a regular step."""
_MONDAY = 4
"""The first, in days since 1970."""
_NEARLY_ALL = 0.99
TYPICAL_SHARE = 0.3
"""A gap that is this common is the schedule, and the others are departures from it."""
_FINEST_UNIT = 1e-4
"""Of the median gap, for times that have all the digits of a float."""
_GRID_SLACK = 0.02
"""Nats a gap. A grid gives only times that occur, so it wins unless it makes gaps less regular."""
_LEAST_EXPECTED = 30
"""The rows that a weekday or an hour would have by chance, for its absence to mean something."""


@dataclass(eq=False)
class Clock(Saved, kind="clock"):
    """A rising map from times to ticks: the calendar first, then the grid, then the unit."""

    resolution: float
    """Every time is a multiple of this, unless it is 0."""
    month_shift: int | None = None
    """With 0 days are counted from the start of their month, and with 1 from its end."""
    week: Floats = field(default_factory=lambda: np.empty(0))
    """How fast the clock runs in each day, or hour, of the week. It stops when nothing happens."""
    grid: Floats = field(default_factory=lambda: np.empty(0))
    """The times that histories share, each a tick."""
    unit: float = 1.0
    phase: float | None = None
    """The fraction of a tick at which all times lie."""

    @classmethod
    def learn(cls, tally: Tally, measure: str | None, histories: Histories) -> Self:
        times = tally.cells
        clock = cls(finest_step(tally.values, round_units(measure)))
        if measure == "date":
            clock.resolution = min(clock.resolution, 1.0)
            clock = clock._by_months(times, histories) or clock._by_week(tally, histories)
        clock = clock._in_units(times, histories)
        shared = clock._calendar(tally.values[tally.storable])
        is_shared = tally.rows[tally.storable].sum() >= _NEARLY_ALL * len(times)
        if is_shared and len(shared) > 2 and np.ptp(np.diff(shared)) > clock.unit / 2:
            gridded = replace(clock, grid=np.unique(shared), unit=1.0, phase=0.0)
            disorder = [_entropy(own.gaps(times, histories)) for own in (gridded, clock)]
            return gridded if disorder[0] < disorder[1] + _GRID_SLACK else clock
        return clock

    @property
    def is_linear(self) -> bool:
        return self.month_shift is None and not len(self.week) and not len(self.grid)

    def gaps(self, times: Floats, histories: Histories) -> Floats:
        """Whole ticks since the row before, or NaN."""
        return np.maximum(
            histories.changes(self.ticks(times)).round(), histories.changes(times) > 0
        )

    def ticks(self, times: Floats) -> Floats:
        ticks = self._calendar(times)
        if len(self.grid):
            ticks = _along(ticks, self.grid, np.arange(len(self.grid), dtype=np.float64))
        ticks = ticks / self.unit
        return ticks if self.phase is None else (ticks - self.phase).round() + self.phase

    def times(self, ticks: Floats) -> Floats:
        times = ticks * self.unit
        if len(self.grid):
            times = _along(times, np.arange(len(self.grid), dtype=np.float64), self.grid)
        if self.month_shift is not None:
            months, days = np.divmod(times + 1e-9, _MONTH)
            first, after = date_functions.first_day(months), date_functions.first_day(months + 1)
            times = np.minimum(first + days // 1, after - 1) + days % 1 - self.month_shift
        elif len(self.week):
            passed = np.append(0, self.week.cumsum())
            weeks, rest = np.divmod(times + 1e-9, passed[-1])
            slots = np.searchsorted(passed[1:-1], rest, "right")
            along = slots + (rest - passed[slots]) / self.week[slots]
            times = _MONDAY + 7 * (weeks + along / len(self.week))
        if not self.resolution:
            return times
        return np.floor(times / self.resolution + 0.01) * self.resolution

    def _calendar(self, times: Floats) -> Floats:
        if self.month_shift is not None:
            times = times + self.month_shift
            months = date_functions.months(times)
            return months * _MONTH + times - date_functions.first_day(months)
        if len(self.week):
            weeks, days = np.divmod(times - _MONDAY, 7)
            passed = np.append(0, self.week.cumsum())
            return weeks * passed[-1] + np.interp(days, np.linspace(0, 7, len(passed)), passed)
        return times

    def _by_months(self, times: Floats, histories: Histories) -> Self | None:
        """Short months move a late day by up to three."""
        for shift in (0, 1):
            clock = replace(self, month_shift=shift, unit=float(_MONTH))
            gaps = histories.changes(clock._calendar(times))
            if len(gaps := gaps[gaps > 0]):
                misses = np.abs(gaps - (gaps / _MONTH).round().clip(min=1) * _MONTH)
                if (misses <= 3).mean() >= _NEARLY_ALL and (misses < 1e-6).mean() > 0.8:
                    return clock
        return None

    def _by_week(self, tally: Tally, histories: Histories) -> Self:
        """Closed weekdays stop the clock. Off any schedule, an hour runs as fast as it is busy."""
        times, gaps = tally.cells, histories.changes(tally.cells)
        shares = np.unique(gaps[gaps > 0].round(6), return_counts=True)[1] / (gaps > 0).sum()
        days = _activity(FUNCTIONS["weekday"](times).astype(np.int64), 7, tally)
        days = days if np.ptp(times) >= 14 else np.ones(7)
        if (times % 1).any() and np.ptp(times) >= 2 and shares.max(initial=0) < TYPICAL_SHARE:
            hours = _activity(FUNCTIONS["hour"](times).astype(np.int64), 24, tally)
            return replace(self, week=np.outer(days, hours).ravel() / 24)
        return self if days.all() else replace(self, week=(days > 0).astype(np.float64))

    def _in_units(self, times: Floats, histories: Histories) -> Self:
        """With the greatest common divisor of the gaps as its unit."""
        ticks, unit = self._calendar(times), self.unit
        gaps = histories.changes(ticks)
        if self.month_shift is None and len(gaps := gaps[gaps > 0]):
            unit = self.resolution or float(np.median(gaps)) * _FINEST_UNIT
            unit *= max(int(np.gcd.reduce((gaps / unit).round().astype(np.int64))), 1)
        phases, counts = np.unique((ticks / unit).round(6) % 1, return_counts=True)
        is_common = counts.max() >= _NEARLY_ALL * len(times)
        return replace(self, unit=unit, phase=float(phases[counts.argmax()]) if is_common else None)


def _activity(slots: Ints, n_slots: int, tally: Tally) -> Floats:
    """Each slot's rows, relative to the mean. A slot of very few identities is closed."""
    rows = np.bincount(slots, minlength=n_slots)
    is_open: Flags = (tally.holders.count(slots, n_slots) >= MIN_IDENTITIES) | tally.storable.all()
    if len(slots) < _LEAST_EXPECTED * n_slots / 2 or rows[is_open].sum() < 0.9 * len(slots):
        return np.ones(n_slots)
    return rows * is_open / (rows * is_open).mean()


def _along(points: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolates, and goes on at the usual slope beyond the ends."""
    beyond = points - points.clip(knots[0], knots[-1])
    usual = np.quantile(np.diff(values), 0.5, method="lower")
    slope = usual / np.quantile(np.diff(knots), 0.5, method="lower")
    return np.interp(points, knots, values) + beyond * slope


def _entropy(gaps: Floats) -> float:
    return float(entropy(np.unique(gaps[~np.isnan(gaps)], return_counts=True)[1]))
