"""Dates and times, however they are stored, as days since 1970 on the wall clock."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.date_patterns import QUARTERS, find_months, guess_patterns
from sdv_bitshift.table.formats.date_texts import DIGITS_ONLY, read_dates, spell_dates
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.spelled import SAMPLE_SIZE, SpelledFormat
from sdv_bitshift.table.formats.texts import Values, are_text, by_shape, distinct, spread
from sdv_bitshift.table.formats.times import MICROSECONDS_PER_DAY, ticks_per_day

_OFFSET = re.compile(r"(Z|[+-]\d\d(?::?\d\d)?)$")
_ISO = "%Y-%m-%d %H:%M:%S.%f"
_FIRST, _LAST = np.array(["0001-01-01", "9999-12-31T23:59:59.999999"], "M8[us]").astype(np.int64)
_USUAL_DAYS = (-135_000, 84_000)  # The years 1600 to 2200. A median beyond them is a misreading.
_LAST_SHORT_YEAR = 2068  # The latest that ``strptime`` makes of two digits.


class AmbiguousDatesError(ValueError):
    """Day and month could be either way round."""

    def __init__(self, patterns: list[str]) -> None:
        super().__init__(
            f"its dates read as any of {patterns}. Say which, as in metadata.update_column(name, "
            f"sdtype='datetime', datetime_format={patterns[0]!r})"
        )
        self.patterns = patterns


@dataclass(eq=False)
class DateFormat(SpelledFormat, kind="date format"):
    measure = "date"
    example = 11_322.0  # The last day of 2000, which shows where the day and the month are.

    pattern: str | None = None
    """The ``strftime`` pattern, where the values are text or numbers."""
    zone: datetime.tzinfo | None = None
    ticks_per_day: int = 1
    as_dates: bool = False
    offset: str = "%z"
    """The zone's offset as the text spells it, such as ``Z``."""
    as_python: bool = False
    """Whether objects are the standard library's, and not pandas'."""
    months: list[str] | None = None
    decimals: int = 6
    """Of the seconds, in text."""
    last_year: int = _LAST_SHORT_YEAR
    """Years of two digits lie in the century that ends with this one."""
    period: str | None = None
    """The frequency of values that are whole periods, such as months. A cell is the start."""

    @classmethod
    def learn(cls, values: Values, dtype: PlainDtype, pattern: str | None = None) -> Self | None:
        """The spelling that fits the most values. Raises if two fit and disagree."""
        sample = spread(values, SAMPLE_SIZE)
        objects = [v for v in sample if isinstance(v, datetime.date | np.datetime64 | pd.Period)]
        if 2 * len(objects) >= len(sample):
            return cls._of_objects(objects, dtype)._with_resolution(values)
        texts = _as_text(sample)
        texts = texts[are_text(texts)]
        months = find_months(texts) if not pattern or "%b" in pattern.lower() else None
        examples = [texts[places[0]] for _, places in by_shape(texts)][:20]
        patterns = (
            {pattern} if pattern else {p for e in examples for p in guess_patterns(e, months)}
        )
        formats = [cls(dtype, p, months=months and months[1]) for p in sorted(patterns, key=len)]
        # The longest comes first, since it also reads times that lack their fraction.
        best = _best(_best(formats[::-1], sample, guessed=not pattern), values, guessed=False)
        return _only(best, values)._with_style(texts)._with_resolution(values) if best else None

    @classmethod
    def _of_objects(cls, objects: list[Any], dtype: PlainDtype) -> Self:
        types = set(map(type, objects))
        return cls(
            dtype,
            zone=getattr(objects[0], "tzinfo", None) if objects else None,
            as_dates=types == {datetime.date},
            as_python=datetime.datetime in types,
            period=objects[0].freqstr if types == {pd.Period} else None,
        )

    def _with_style(self, texts: Values) -> Self:
        """The zone, the century, the decimals and the padding that these texts have."""
        pattern, texts = self.pattern or "", texts[~np.isnan(self.parse(texts))]
        if not len(texts):
            return self
        if "%z" in pattern and (offset := _OFFSET.search(texts[0].strip())):
            self.offset, self.zone = offset[0], pd.Timestamp(f"2000-01-01T00:00{offset[0]}").tz
        if "%y" in pattern:
            # Birthdays from 50 to 99 belong together, though ``strptime`` parts them after 68.
            years = np.unique(pd.DatetimeIndex(self._times(texts)).year)
            gaps = np.diff(years, append=years[0] + 100)
            middle = int(years[gaps.argmax()] + gaps.max() // 2)
            self.last_year = min(middle, _LAST_SHORT_YEAR) if middle > 2000 else _LAST_SHORT_YEAR
        if not re.search(r"%-?[dej]", pattern) and re.search(r"%-?[mbB]", pattern):
            self.period = "Q" if self.months == QUARTERS else "M"
        self.period = "W" if pattern.endswith("%V") else self.period
        if "%f" in pattern:
            self.decimals = max(
                map(len, re.findall(r":\d\d[.,](\d+)", " ".join(texts)) or ["0" * 6])
            )
        fields = () if DIGITS_ONLY.fullmatch(pattern) else ("d", "dm", "HI", "dHI", "dmHI")
        unpadded = [re.sub(f"%([{letters}])", r"%-\1", pattern) for letters in fields]
        return self._with_resolution(texts).styled(texts, pattern=unpadded)

    def _with_resolution(self, values: Values) -> Self:
        times = self._times(values)
        # A stand-in for "never" may end in .999999, which says nothing of the other values.
        microseconds = times[times < np.datetime64("9999")].astype(np.int64)
        return replace(self, ticks_per_day=ticks_per_day(microseconds))

    def parse(self, values: Values) -> Floats:
        times, tick = self._times(values), MICROSECONDS_PER_DAY // self.ticks_per_day
        ticks = np.minimum(times.astype(np.int64) / tick, _LAST // tick)
        return np.where(np.isnat(times), np.nan, ticks / self.ticks_per_day)

    def spell(self, cells: Floats) -> Any:
        times = self._from_cells(cells)
        if self.pattern is None and self.period:
            return times.to_period(self.period)
        times = times.tz_localize(
            self.zone, ambiguous=np.ones(len(times), dtype=bool), nonexistent="shift_forward"
        )
        if self.pattern is not None:
            pattern = self.pattern.replace("%z", self.offset)
            texts = spell_dates(times, pattern, self.months, self.decimals)
            return texts.astype(np.int64) if build_dtype(self.dtype).kind in "iuf" else texts
        return times.date if self.as_dates else times.to_pydatetime() if self.as_python else times

    def round(self, cells: Floats) -> Floats:
        if self.period is None:
            return (cells * self.ticks_per_day).round() / self.ticks_per_day
        periods = self._from_cells(np.nan_to_num(cells)).to_period(self.period)
        start, end = (
            p.start_time.asi8 / (1e3 * MICROSECONDS_PER_DAY) for p in (periods, periods + 1)
        )
        return np.where(cells - start <= end - cells, start, end) + 0 * cells

    def widen(self, column: pd.Series) -> Format:
        finer = self._with_resolution(distinct(column)[1]).ticks_per_day
        has_room = not self.as_dates and (self.pattern is None or "%S" in self.pattern)
        return replace(self, ticks_per_day=max(finer, self.ticks_per_day)) if has_room else self

    def _from_cells(self, cells: Floats) -> pd.DatetimeIndex:
        tick = MICROSECONDS_PER_DAY // self.ticks_per_day
        ticks = (cells * self.ticks_per_day).round().astype(np.int64)
        return pd.DatetimeIndex((ticks.clip(_FIRST // tick, _LAST // tick) * tick).view("M8[us]"))

    def _times(self, values: Values) -> Values:
        """On the wall clock, in microseconds. NaT where a value does not fit."""
        if values.dtype.kind == "M":
            return values.astype("M8[us]")
        values = _as_text(values) if self.pattern else values
        times, is_text = np.full(len(values), "NaT", dtype="M8[us]"), are_text(values)
        times[is_text] = read_dates(values[is_text], self.pattern or _ISO, self.months, self.zone)
        if self.last_year < _LAST_SHORT_YEAR:
            late = times >= np.datetime64(str(self.last_year + 1))
            times[late] = pd.DatetimeIndex(times[late]) - pd.DateOffset(years=100)
        others = values[~is_text]
        if len(others) and self.zone and pd.api.types.infer_dtype(others) == "datetime":
            with suppress(
                ValueError
            ):  # All at once, unless zones differ or a year is out of range.
                times[~is_text] = pd.DatetimeIndex(others).tz_convert(self.zone).tz_localize(None)
                return times
        times[~is_text] = np.array([*map(self._wall_clock, others)], dtype="M8[us]")
        return times

    def _wall_clock(self, value: Any) -> Any:
        value = value.start_time if isinstance(value, pd.Period) else value
        if isinstance(value, datetime.datetime) and value.tzinfo:
            return (value.astimezone(self.zone) if self.zone else value).replace(tzinfo=None)
        return value if isinstance(value, datetime.date | np.datetime64) else None


def _as_text(values: Values) -> Values:
    """Whole numbers as their digits, with the leading zero that a number loses."""
    if pd.api.types.infer_dtype(values) not in ("integer", "floating", "mixed-integer-float"):
        return values
    texts = [f"{value:.0f}" if value % 1 == 0 else "" for value in values.tolist()]
    return np.array([text.zfill(len(text) + len(text) % 2) for text in texts], dtype=object)


def _best(formats: list[Any], values: Values, *, guessed: bool) -> list[Any]:
    """Those that read the most values."""
    if len(formats) == 1 and not guessed:
        return formats
    counts = []
    for format_ in formats:
        cells = format_.parse(values)
        cells = cells[~np.isnan(cells)]
        is_usual = len(cells) and _USUAL_DAYS[0] < np.median(cells) < _USUAL_DAYS[1]
        counts.append(len(cells) if is_usual else 0)
    return [f for f, count in zip(formats, counts, strict=True) if 0 < count == max(counts)]


def _only(formats: list[Any], values: Values) -> Any:
    """The one reading. Days that were taken for years would spread the dates over decades."""
    if len(formats) == 1:
        return formats[0]
    readings = [format_.parse(values) for format_ in formats]
    spans = [np.nanmax(cells) - np.nanmin(cells) + 366 for cells in readings]
    year_first = [format_.pattern.startswith("%y") for format_ in formats]
    # A year of two digits seldom comes first, so that reading must be much the tighter.
    spans = [span * (3 if first else 1) for span, first in zip(spans, year_first, strict=True)]
    left = [n for n, first in enumerate(year_first) if first == year_first[np.argmin(spans)]]
    if not all(np.array_equal(readings[n], readings[left[0]], equal_nan=True) for n in left):
        raise AmbiguousDatesError(sorted(formats[n].pattern for n in left))
    return formats[left[0]]
