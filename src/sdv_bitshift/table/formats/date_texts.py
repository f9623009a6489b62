"""Dates to text and back, by a known ``strftime`` pattern."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from sdv_bitshift.table.formats.date_patterns import words_regex
from sdv_bitshift.table.formats.texts import Values, by_shape

DIGITS_ONLY = re.compile(r"(%[YymdHMS])+")
_FIELDS = {"d": "day", "m": "month", "H": "hour", "M": "minute", "S": "second", "Y": "year"}


def spell_dates(
    times: pd.DatetimeIndex, pattern: str, months: list[str] | None, decimals: int
) -> Values:
    """From tables, which is faster than ``strftime`` and the same on every system."""
    texts = np.full(len(times), "", dtype=object)
    for part in re.split("(%[-#]?.)", pattern):
        letter = part[-1] if part.startswith("%") else None
        if letter in ("b", "B") and months:
            texts += np.array(months, dtype=object)[times.month - 1]
        elif letter == "f":
            texts += np.array([f"{n:06}000"[:decimals] for n in times.microsecond], dtype=object)
        elif letter in (*_FIELDS, "I"):
            field = (times.hour + 11) % 12 + 1 if letter == "I" else getattr(times, _FIELDS[letter])
            codes, numbers = pd.factorize(field)
            width = (4 if letter == "Y" else 2) * (len(part) == 2)
            texts += np.array([str(n).zfill(width) for n in numbers], dtype=object)[codes]
        else:
            texts += times.strftime(part).to_numpy() if letter else part
    return texts


def read_dates(
    texts: Values, pattern: str, months: list[str] | None, zone: datetime.tzinfo | None
) -> Values:
    """Times on the zone's wall clock, in microseconds. NaT where a text does not fit."""
    # Parsing takes unpadded numbers as they come, and does not know strftime's flags for them.
    pattern = re.sub("%[-#]", "%", pattern)
    texts = np.array([text.strip() for text in texts], dtype=object)
    is_date = np.zeros(len(texts), dtype=bool)
    n_digits = len(pattern) + 2 * ("%Y" in pattern) if DIGITS_ONLY.fullmatch(pattern) else None
    for shape, places in by_shape(texts):  # pandas would read "today", and 2023125 somehow.
        is_date[places] = "0" in shape and n_digits in (None, len(shape))
    if pattern.endswith("%V"):  # A week is read as its Monday.
        texts, pattern = texts + " 1", pattern + " %u"
    if months:
        numbers = {name.casefold(): f"{months.index(name) + 1:02}" for name in months}
        named, pattern = words_regex(months), re.sub("%[bB]", "%m", pattern)
        numbered = [named.subn(lambda m: numbers.get(m[0].casefold(), ""), text) for text in texts]
        texts = np.array([text for text, _ in numbered], dtype=object)
        is_date &= np.array([n_names == 1 for _, n_names in numbered], dtype=bool)
    times = np.full(len(texts), "NaT", dtype="M8[us]")
    # Writers leave out a fraction of zero, and the time at midnight.
    shorter = re.sub("[.,]%f", "", pattern), re.sub("[ T,]+%[HI]:%M.*", "", pattern)
    for variant in dict.fromkeys([pattern, *shorter]):
        if (left := is_date & np.isnat(times)).any():
            times[left] = _read(texts[left], variant, zone)
    return times


def _read(texts: Values, pattern: str, zone: datetime.tzinfo | None) -> Values:
    # Offsets may differ from row to row, as they do around summer time.
    has_zone = "%z" in pattern.lower()
    read = pd.to_datetime(texts, format=pattern, errors="coerce", utc=has_zone)
    read = read.tz_convert(zone or "UTC").tz_localize(None) if has_zone else read
    times = read.as_unit("us").to_numpy(copy=True)
    # pandas reads the years 1678 to 2261 only.
    far_year = re.compile(r"(?<!\d)(0\d\d\d|1[0-6]\d\d|2[2-9]\d\d|[3-9]\d\d\d)")
    for place in np.flatnonzero(np.isnat(times)):
        with suppress(ValueError, re.error):
            if far_year.search(text := texts[place]):
                times[place] = datetime.datetime.strptime(text, pattern).replace(tzinfo=None)
    return times
