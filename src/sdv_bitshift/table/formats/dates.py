"""Dates and times, however they are stored, as days since 1970 on the wall clock."""

import datetime
import re
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype, describe_dtype
from sdv_bitshift.table.formats.format import Format

MICROSECONDS_PER_DAY = 86_400_000_000
_OFFSET = re.compile(r"(Z|[+-]\d\d:?\d\d)$")
_TICKS_PER_DAY = (1, 24, 1_440, 86_400, 86_400_000, MICROSECONDS_PER_DAY)


@dataclass(eq=False)
class DateFormat(Format, kind="date format"):
    measure = "date"

    dtype: PlainDtype
    pattern: str | None
    """The ``strftime`` pattern, where the values are text or numbers."""
    zone: datetime.tzinfo | None = None
    ticks_per_day: int = 1
    as_dates: bool = False
    offset: str = "%z"
    """The zone's offset as the text spells it, such as ``Z``."""

    @classmethod
    def learn(cls, column: pd.Series, pattern: str | None = None) -> Self:
        distinct = _distinct(column)[1]
        stored_as = pd.api.types.infer_dtype(distinct)
        if stored_as in ("datetime64", "datetime", "date", "empty") or distinct.dtype.kind == "M":
            pattern = None
        elif pattern is None:
            pattern = _guess_pattern(distinct.astype(str))
        learned = cls(describe_dtype(column.dtype), pattern, as_dates=stored_as == "date")
        times = learned._parse(distinct)
        learned.zone = times.tz
        if pattern and pattern.endswith("%z") and (spelled := _OFFSET.search(distinct[0])):
            learned.offset = spelled[0]
        microseconds = times.tz_localize(None).as_unit("us").asi8
        learned.ticks_per_day = next(
            ticks
            for ticks in _TICKS_PER_DAY
            if not (microseconds % (MICROSECONDS_PER_DAY // ticks)).any()
        )
        return learned

    def read(self, column: pd.Series) -> Floats:
        codes, distinct = _distinct(column)
        times = self._parse(distinct)
        if times.tz is not None:
            times = times.tz_convert(self.zone).tz_localize(None)
        tick = MICROSECONDS_PER_DAY // self.ticks_per_day
        return np.append(times.as_unit("us").asi8 / tick / self.ticks_per_day, np.nan)[codes]

    def write(self, cells: Floats) -> pd.Series:
        codes, days = pd.factorize(cells)
        ticks = (days * self.ticks_per_day).round().astype(np.int64)
        microseconds = ticks * (MICROSECONDS_PER_DAY // self.ticks_per_day)
        times = pd.DatetimeIndex(microseconds.view("datetime64[us]")).tz_localize(
            self.zone, ambiguous=np.ones(len(days), dtype=bool), nonexistent="shift_forward"
        )
        dtype = build_dtype(self.dtype)
        if self.pattern is not None:
            values = times.strftime(self.pattern.replace("%z", self.offset))
            values = pd.to_numeric(values) if dtype.kind in "iuf" else values
        else:
            values = pd.Index(times.date, dtype=object) if self.as_dates else times
        return pd.Series(values).astype(dtype).reindex(codes).reset_index(drop=True)

    def round(self, cells: Floats) -> Floats:
        return (cells * self.ticks_per_day).round() / self.ticks_per_day

    def _parse(self, distinct: pd.Index) -> pd.DatetimeIndex:
        if distinct.dtype.kind == "M":
            return pd.DatetimeIndex(distinct)
        if distinct.dtype.kind in "iuf":
            distinct = distinct.astype(np.int64).astype(str)
        # Parsing takes unpadded numbers as they come, and does not know strftime's flags for them.
        pattern = self.pattern and self.pattern.replace("%-", "%").replace("%#", "%")
        first = pd.to_datetime(distinct[:1], format=pattern)
        # Offsets may differ from row to row, as they do around summer time.
        times = pd.to_datetime(distinct, format=pattern, utc=first.tz is not None)
        return times if first.tz is None else times.tz_convert(first.tz)


def _distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, distinct = pd.factorize(column)
    if isinstance(distinct.dtype, pd.CategoricalDtype | pd.ArrowDtype):
        distinct = pd.Index(distinct.tolist())
    return codes, distinct


def _guess_pattern(texts: pd.Index) -> str:
    """The one pattern that reads every text."""
    with warnings.catch_warnings(action="ignore"):  # It warns when ``dayfirst`` has no effect.
        guesses = {
            guess_datetime_format(text, dayfirst=dayfirst)
            for text in texts[:: len(texts) // 20 + 1]
            for dayfirst in (False, True)
        }
    fitting = [
        pattern
        for pattern in sorted(filter(None, guesses))
        if not pattern.replace("-", "").replace("/", "").startswith("%Y%d")
        and pd.to_datetime(texts, format=pattern, errors="coerce", utc=True).notna().all()
    ]
    if not fitting:
        raise ValueError(
            f"no one spelling reads all of its dates, such as {texts[0]!r} and {texts[-1]!r}. "
            "Convert it with pandas.to_datetime, or give its 'datetime_format' in the metadata"
        )
    readings = [pd.to_datetime(texts, format=pattern, utc=True) for pattern in fitting]
    if not all(reading.equals(readings[0]) for reading in readings):
        raise ValueError(
            f"its dates read as any of {fitting}. Give its 'datetime_format' in the metadata"
        )
    return fitting[0]
