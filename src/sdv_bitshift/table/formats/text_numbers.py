"""Numbers and times of day stored as text: ``$134.09``, ``1,250.00``, ``12%``, ``06:21``."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype, describe_dtype
from sdv_bitshift.table.formats.format import Format

_NUMBER = re.compile(
    r"^(?P<outer_sign>-?)(?P<prefix>(?:[A-Z]{0,2}[$€£¥₹] ?)?)(?P<inner_sign>-?)"
    r"(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d{0,14}|0)(?:\.(?P<fraction>\d+))?"
    r"(?P<suffix>(?: ?[%$€£¥₹])?)$"
)
_TIME = re.compile(r"^(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?$")
_SCREENING_ROWS = 1_000
_MAX_STRAY_SHARE = 0.1


@dataclass(eq=False)
class TextNumberFormat(Format, kind="text number format"):
    measure = "number"

    dtype: PlainDtype
    prefix: str
    suffix: str
    decimals: int
    grouped: bool
    sign_first: bool

    @classmethod
    def learn(cls, column: pd.Series) -> Self | None:
        """The spelling that all the values share, if they are numbers."""
        parts = _parts(column, _NUMBER)
        if parts is None or parts["prefix"].nunique() > 1 or parts["suffix"].nunique() > 1:
            return None
        return cls(
            dtype=describe_dtype(column.dtype),
            prefix=parts["prefix"].iloc[0],
            suffix=parts["suffix"].iloc[0],
            decimals=int(parts["fraction"].str.len().max()),
            grouped=bool(parts["whole"].str.contains(",").any()),
            sign_first=not parts["inner_sign"].any(),
        )

    def looks_like_code(self, cells: Floats) -> bool:
        """Bare whole numbers are kept as text to be codes, such as postcodes."""
        return not (self.prefix or self.suffix or self.grouped or (cells % 1 > 0).any())

    def read(self, column: pd.Series) -> Floats:
        codes, texts = pd.factorize(column.astype(object))
        numbers = texts.astype(str).str.replace(r"[^\d.-]", "", regex=True).astype(float)
        return np.append(numbers, np.nan)[codes]

    def write(self, cells: Floats) -> pd.Series:
        return _spell(cells, self._text, self.dtype)

    def round(self, cells: Floats) -> Floats:
        return cells.round(self.decimals) + 0.0

    def _text(self, number: float) -> str:
        sign = "-" if number < 0 else ""
        lead = sign + self.prefix if self.sign_first else self.prefix + sign
        return f"{lead}{abs(number):{',' if self.grouped else ''}.{self.decimals}f}{self.suffix}"


@dataclass(eq=False)
class TimeOfDayFormat(Format, kind="time of day format"):
    """Cells are minutes since midnight."""

    measure = "time of day"

    dtype: PlainDtype
    padded: bool
    has_seconds: bool

    @classmethod
    def learn(cls, column: pd.Series) -> Self | None:
        parts = _parts(column, _TIME)
        if parts is None:
            return None
        padded = bool((parts["hour"].str.len() == 2).all())
        return cls(describe_dtype(column.dtype), padded, bool(parts["second"].any()))

    def read(self, column: pd.Series) -> Floats:
        codes, texts = pd.factorize(column.astype(object))
        parts = texts.astype(str).str.extract(_TIME).astype(float)
        if parts["hour"].isna().any():
            raise ValueError("expected times such as '06:21'")
        seconds = parts["hour"] * 3600 + parts["minute"] * 60 + parts["second"].fillna(0)
        return np.append(seconds / 60, np.nan)[codes]

    def write(self, cells: Floats) -> pd.Series:
        return _spell(cells, self._text, self.dtype)

    def round(self, cells: Floats) -> Floats:
        return (cells * 60).round() / 60 if self.has_seconds else cells.round()

    def limits(self) -> tuple[float, float]:
        return 0, 24 * 60 - 1

    def _text(self, minutes: float) -> str:
        minute, second = divmod(round(minutes * 60), 60)
        text = f"{minute // 60:0{1 + self.padded}}:{minute % 60:02}"
        return f"{text}:{second:02}" if self.has_seconds else text


def find_placeholders(column: pd.Series) -> pd.Series:
    """The distinct texts that are no numbers or times, if they are few beside those that are."""
    nothing = pd.Series([], dtype=object)
    head = column.head(_SCREENING_ROWS).dropna().astype(str)
    for pattern in (_NUMBER, _TIME):
        if head.str.match(pattern).sum() > _MAX_STRAY_SHARE * len(head):
            texts = column.dropna().drop_duplicates().astype(object)
            if pd.api.types.infer_dtype(texts) != "string":
                return nothing
            parts = texts.str.extract(pattern)
            affixes = parts.filter(like="fix").fillna("").sum(axis=1).mask(parts.iloc[:, 0].isna())
            placeholders = texts[affixes != affixes.mode()[0]]
            return placeholders if len(placeholders) <= _MAX_STRAY_SHARE * len(texts) else nothing
    return nothing


def _parts(column: pd.Series, pattern: re.Pattern[str]) -> pd.DataFrame | None:
    """The pattern's groups for each distinct value, or None unless every value matches."""
    if not all(pattern.match(str(text)) for text in column.head(_SCREENING_ROWS).dropna()):
        return None
    texts = column.drop_duplicates().dropna().astype(object)
    if pd.api.types.infer_dtype(texts) != "string":
        return None
    parts = texts.str.extract(pattern)
    return None if parts.iloc[:, 0].isna().any() else parts.fillna("")


def _spell(cells: Floats, text: Callable[[float], str], dtype: PlainDtype) -> pd.Series:
    codes, numbers = pd.factorize(cells)
    texts = np.array([*map(text, numbers), np.nan], dtype=object)
    return pd.Series(texts[codes]).astype(build_dtype(dtype))
