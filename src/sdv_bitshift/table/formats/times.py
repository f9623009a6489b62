"""Times of day and durations, as objects or as text: ``06:21``, ``6:21 PM``, ``1h 30m``."""

import datetime
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.dtypes import PlainDtype
from sdv_bitshift.table.formats.spelled import SAMPLE_SIZE, SpelledFormat
from sdv_bitshift.table.formats.texts import Values, are_text, by_shape, cut, spread

MICROSECONDS_PER_DAY = 86_400_000_000
SECONDS_PER_DAY = 86_400
_TICKS_PER_DAY = (1, 24, 1_440, SECONDS_PER_DAY, 86_400_000, MICROSECONDS_PER_DAY)
_CLOCK = re.compile(r"\s*(00?):(00)(?::(00(?:\.0+)?))?( ?[AaPp]\.?[Mm]\.?)?\s*")
_AMOUNT = re.compile(r"0+(?:\.0+)?")


def ticks_per_day(microseconds: Any) -> int:
    """The coarsest resolution that holds all of these."""
    return next(n for n in _TICKS_PER_DAY if not (microseconds % (MICROSECONDS_PER_DAY // n)).any())


@dataclass(eq=False)
class TimeOfDayFormat(SpelledFormat, kind="time of day format"):
    """Cells are minutes since midnight."""

    measure = "time of day"
    example = 381.0

    padded: bool = True
    has_seconds: bool = False
    decimals: int = 0
    """Of the seconds."""
    halves: list[str] | None = None
    """What follows a time before and after noon, on a clock of twelve hours."""
    as_objects: bool = False
    zone: datetime.tzinfo | None = None

    @classmethod
    def learn(cls, values: Values, dtype: PlainDtype) -> Self | None:
        if isinstance(values[len(values) // 2], datetime.time) or isinstance(
            values[0], datetime.time
        ):
            cells = cls(dtype).parse(values)
            ticks = ticks_per_day((cells[~np.isnan(cells)] * 60e6).round())
            zone = getattr(values[0], "tzinfo", None)
            decimals = 6 * (ticks > SECONDS_PER_DAY)
            return cls(dtype, True, ticks >= SECONDS_PER_DAY, decimals, None, True, zone)
        clocks = [match for shape, _ in by_shape(values) if (match := _CLOCK.fullmatch(shape))]
        if not clocks:
            return None
        seconds = max((clock[3] or "" for clock in clocks), key=len)
        learned = cls(dtype, True, bool(seconds), len(seconds[3:]))
        if half := clocks[0][4]:
            learned.halves = [
                half.translate(str.maketrans(*s)) for s in (("Pp", "Aa"), ("Aa", "Pp"))
            ]
        return learned.styled(values, padded=[False])

    def parse(self, values: Values) -> Floats:
        seconds = np.full(len(values), np.nan)
        for place in np.flatnonzero(~are_text(values)):
            if isinstance(t := values[place], datetime.time):
                seconds[place] = t.hour * 3600 + t.minute * 60 + t.second + t.microsecond / 1e6
        for shape, places in by_shape(values):
            if clock := _CLOCK.fullmatch(shape):
                hour, minute, second = (_amounts(values[places], clock.span(n)) for n in (1, 2, 3))
                fits = (minute < 60) & (second < 60) & (hour <= (12 if clock[4] else 24))
                if clock[4]:
                    hour = hour % 12 + 12 * ("p" in clock[4].lower())
                seconds[places] = np.where(fits, hour * 3600 + minute * 60 + second, np.nan)
        return seconds / 60

    def spell(self, cells: Floats) -> Values:
        return np.array([*map(self._value, cells.tolist())], dtype=object)

    def round(self, cells: Floats) -> Floats:
        return (cells * 60).round(self.decimals) / 60 if self.has_seconds else cells.round()

    def limits(self) -> tuple[float, float]:
        return 0, 24 * 60 - (1 / 60 if self.has_seconds else 1)

    def _value(self, minutes: float) -> str | datetime.time:
        minute, microsecond = divmod(round(minutes * 60e6), 60_000_000)
        (hour, minute), half = divmod(minute, 60), ""
        if self.as_objects:
            return datetime.time(hour % 24, minute, *divmod(microsecond, 1_000_000), self.zone)
        if self.halves:
            hour, half = (hour - 1) % 12 + 1, self.halves[hour % 24 >= 12]
        width = 2 + self.decimals + bool(self.decimals)
        second = f":{microsecond / 1e6:0{width}.{self.decimals}f}" * self.has_seconds
        return f"{hour:0{1 + self.padded}}:{minute:02}{second}{half}"


@dataclass(eq=False)
class DurationFormat(SpelledFormat, kind="duration format"):
    """Cells are days, as those of dates are."""

    measure = "duration"
    example = 0.0625

    ticks_per_day: int = SECONDS_PER_DAY
    shape: str | None = None
    """Of text, with a zero for each digit: ``0 days 00:00:00``, ``0:00.0`` or ``PT0H0M``."""
    as_python: bool = False
    """Whether objects are the standard library's, and not pandas'."""

    @classmethod
    def learn(cls, values: Values, dtype: PlainDtype) -> Self | None:
        sample = spread(values, SAMPLE_SIZE)
        learned = cls(dtype, as_python=any(type(value) is datetime.timedelta for value in sample))
        if are_text(sample).mean() > 0.5:
            shapes = Counter({s: len(at) for s, at in by_shape(values) if len(_units(s)) > 1})
            if not shapes:
                return None
            # The shape with every unit and decimal, and with no more padding than all of them have.
            learned.shape = max(
                shapes, key=lambda s: (len(_units(s)), len(s.partition(".0")[2]), -s.count("0"))
            )
        cells = learned.parse(values)
        if np.isnan(cells).all():
            return None
        microseconds = (cells[~np.isnan(cells)] * MICROSECONDS_PER_DAY).round()
        learned.ticks_per_day = ticks_per_day(microseconds)
        return learned

    def parse(self, values: Values) -> Floats:
        if values.dtype.kind == "m":
            return values.astype("m8[us]").astype(np.int64) / MICROSECONDS_PER_DAY
        seconds = np.full(len(values), np.nan)
        for place in np.flatnonzero(~are_text(values)):
            if isinstance(values[place], datetime.timedelta):
                seconds[place] = values[place].total_seconds()
        for shape, places in by_shape(values):
            # 12:30 may be hours or minutes, so it fits only beside others with one colon.
            if (units := _units(shape)) and shape.count(":") == (self.shape or "::").count(":"):
                amounts = [_amounts(values[places], m.span()) for m in _AMOUNT.finditer(shape)]
                total = np.dot(units, amounts) * (-1 if shape.startswith("-") else 1)
                fits = np.all([part < 60 for part in amounts[len(units) - shape.count(":") :]], 0)
                seconds[places] = np.where(fits, total, np.nan)
        return (seconds * 1e6).round() / MICROSECONDS_PER_DAY

    def spell(self, cells: Floats) -> Any:
        ticks = (cells * self.ticks_per_day).round().astype(np.int64)
        microseconds = ticks * (MICROSECONDS_PER_DAY // self.ticks_per_day)
        if self.shape is None:
            durations = microseconds.view("m8[us]")
            return durations.astype(object) if self.as_python else pd.TimedeltaIndex(durations)
        shape = self.shape.lstrip("-")
        first, *literals = _AMOUNT.split(shape)
        texts, left = np.where(ticks < 0, "-" + first, first).astype(object), np.abs(microseconds)
        units = [round(unit * 1e6) for unit in _units(shape)]
        for digits, unit, literal in zip(_AMOUNT.findall(shape), units, literals, strict=True):
            decimals = len(digits.partition(".")[2])
            amounts, left = (left / unit, left) if decimals else np.divmod(left, unit)
            texts += np.array([f"{n:0{len(digits)}.{decimals}f}{literal}" for n in amounts], object)
        return texts

    def round(self, cells: Floats) -> Floats:
        return (cells * self.ticks_per_day).round() / self.ticks_per_day


def _amounts(texts: Values, span: tuple[int, int]) -> Floats:
    return cut(texts, range(*span)).astype(np.float64) if span[0] >= 0 else np.zeros(len(texts))


def _units(shape: str) -> list[float]:
    """The seconds that each number of a duration counts. Empty if the shape is no duration."""
    first, *words = (word.strip(" ,T") for word in _AMOUNT.split(shape))
    if first not in ("", "-", "P", "-P") or not words:
        return []
    n_colons = words.count(":")
    clock = {0: [], 1: [60.0, 1.0], 2: [3600.0, 60.0, 1.0]}.get(n_colons)
    if clock is None or (clock and (words[-1] or not re.search(r"0(:00)+(\.0+)?$", shape))):
        return []
    named = words[: len(words) - len(clock)]
    if not all(re.fullmatch("[wdhms][a-z]*", word.lower()) for word in named):
        return []
    with suppress(ValueError):
        units = [pd.Timedelta(f"1{word.lower()}").total_seconds() for word in named] + clock
        if units == sorted(set(units), reverse=True):
            return units if units[-1] >= 1 else []
    return []
