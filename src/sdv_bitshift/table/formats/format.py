"""How a column is spelled: pandas values to float64 cells, NaN where missing, and back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.formats.categories import Categories
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype, describe_open_dtype
from sdv_bitshift.table.rounding import are_single, round_to_digits, significant_digits, to_single

LARGEST_EXACT_INTEGER = 2**53  # In a float64.


@dataclass(eq=False)
class Format(Saved, ABC):
    measure: ClassVar[str | None] = None
    """What the cells measure. Rules compare only columns that measure something."""

    @abstractmethod
    def read(self, column: pd.Series) -> Floats: ...

    @abstractmethod
    def write(self, cells: Floats) -> pd.Series: ...

    def round(self, cells: Floats) -> Floats:
        """The nearest cells that ``write`` can spell."""
        return cells

    def widen(self, column: pd.Series) -> Format:
        """A format that spells this column's values too. Cells keep their meaning."""
        return self

    def limits(self) -> tuple[float, float]:
        """The lowest and highest cell that ``write`` can spell."""
        return -np.inf, np.inf

    def lowest_quantity(self) -> float:
        """The cells below this stand for words."""
        return -np.inf


@dataclass(eq=False)
class LabelFormat(Format, kind="label format"):
    """Categories, as their numbers. A value that was not learned reads as -1."""

    categories: Categories

    def read(self, column: pd.Series) -> Floats:
        numbers = self.categories.number(column)
        return np.where(numbers == len(self.categories), np.nan, numbers)

    def write(self, cells: Floats) -> pd.Series:
        numbers = np.where(np.isnan(cells), len(self.categories), cells)
        return self.categories.take(numbers.astype(np.int64))

    def widen(self, column: pd.Series) -> Format:
        return LabelFormat(self.categories.extend(column))


@dataclass(eq=False)
class NumberFormat(Format, kind="number format"):
    """Numbers of any dtype. Integers too large for a float are counted from ``origin``."""

    measure = "number"

    dtype: PlainDtype
    decimals: int | None
    whole: bool
    origin: int = 0
    scale: int | None = None
    """The places of ``Decimal`` values. None for other numbers."""
    is_single: bool = False
    """Whether a float32 holds every value, as in tables that Stata once stored."""
    digits: int | None = None
    """Significant ones, where they leave large numbers fewer decimals."""

    @classmethod
    def learn(cls, column: pd.Series, *, rounding: bool = True) -> Self:
        dtype = describe_open_dtype(column.dtype)
        present = column.dropna()
        present = present if present.dtype.kind in "iuf" else present.astype(object).infer_objects()
        if present.dtype == object and pd.api.types.infer_dtype(present) == "decimal":
            scale = max(0, *(-n.as_tuple().exponent for n in present.unique() if n.is_finite()))
            decimals = _decimals(present)
            return cls(dtype, scale if decimals is None else decimals, False, scale=scale)
        if present.dtype.kind in "iu" and len(present):
            origin = 0
            if not fits_floats(present):
                middle = (int(present.min()) + int(present.max())) // 2
                origin = middle >> 40 << 40  # Coarse, so that it is nobody's value.
            return cls(dtype, 0, True, origin)
        decimals = _decimals(present) if rounding else None
        values = present.to_numpy(np.float64)
        digits = significant_digits(values) if rounding else None
        if is_single := rounding and decimals is None and not digits and are_single(values):
            decimals = _decimals(present.astype(np.float32))
        return cls(dtype, decimals, False, is_single=is_single, digits=digits)

    def read(self, column: pd.Series) -> Floats:
        if self.origin:
            column = column.astype(object).map(lambda n: int(n) - self.origin, na_action="ignore")
        cells = _as_numbers(column).to_numpy(dtype=np.float64, na_value=np.nan)
        # A float32 such as 0.1 widens to 0.100000001, which would break sums.
        return self.round(cells) if _is_single_precision(column.dtype) else cells

    def write(self, cells: Floats) -> pd.Series:
        dtype = build_dtype(self.dtype)
        if self.scale is not None:
            decimals = [Decimal(f"{Decimal(repr(cell)):.{self.scale}f}") for cell in cells.tolist()]
            return pd.Series(decimals, dtype=object).mask(np.isnan(cells), None).astype(dtype)
        if not self.whole:
            return pd.Series(cells).astype(dtype)
        missing = np.isnan(cells)
        integers = np.where(missing, 0, cells)
        if self.origin or np.abs(integers).max(initial=0) >= 2**63:
            exact = [int(cell) + self.origin for cell in integers]
            return pd.Series(exact, dtype=object).mask(missing).astype(dtype)
        return pd.Series(pd.arrays.IntegerArray(integers.astype(np.int64), missing)).astype(dtype)

    def round(self, cells: Floats) -> Floats:
        rounded = cells if self.digits is None else round_to_digits(cells, self.digits)
        rounded = rounded if self.decimals is None else rounded.round(self.decimals) + 0.0
        return to_single(rounded, cells) if self.is_single else rounded

    def widen(self, column: pd.Series) -> Format:
        numbers, dtype = _as_numbers(column), build_dtype(self.dtype)
        cells, decimals = numbers.dropna().to_numpy(dtype=np.float64), self.decimals
        # Arithmetic leaves noise in the last digits, which is no reason for more decimals.
        if not np.allclose(self.round(cells), cells, rtol=1e-12, atol=0):
            if self.digits or self.is_single:
                return replace(self, digits=None, is_single=False).widen(column)
            decimals = _decimals(numbers.dropna())
            decimals = decimals and max(decimals, self.decimals or 0)
        if dtype.kind not in "iu":
            return replace(self, decimals=decimals, whole=self.whole and decimals == 0)
        is_plain = isinstance(dtype, np.dtype)
        if decimals != 0 or (is_plain and numbers.isna().any()):
            if self.origin:
                return replace(self, dtype="Int64")
            return NumberFormat("float64" if is_plain else "Float64", decimals, False)
        if dtype.itemsize < 8 and not numbers.dropna().between(*np.round(self.limits())).all():
            return replace(self, dtype="int64" if is_plain else "Int64")
        return self

    def limits(self) -> tuple[float, float]:
        dtype = build_dtype(self.dtype)
        if dtype.kind not in "iu":
            return super().limits()
        limits = np.iinfo(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)))
        return (limits.min - self.origin) * (1 - 1e-15), (limits.max - self.origin) * (1 - 1e-15)


def fits_floats(integers: pd.Series) -> bool:
    """Whether a float64 holds each of these integers exactly."""
    return max(-int(integers.min()), int(integers.max())) <= LARGEST_EXACT_INTEGER


def _as_numbers(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "iuf" else pd.to_numeric(column.astype(object))


def _is_single_precision(dtype: np.dtype) -> bool:
    return dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize <= 4


def _decimals(present: pd.Series) -> int | None:
    """The fewest decimal places that spell every value, or None if they use all their digits."""
    precision = np.float32 if _is_single_precision(present.dtype) else np.float64
    values = present.to_numpy(dtype=np.float64)
    largest = np.abs(values).max(initial=0)
    whole_digits = int(np.log10(largest)) + 1 if largest >= 1 else 0
    for decimals in range(max(np.finfo(precision).precision - whole_digits, 1)):
        parts = values[:100], values  # The first few rule out most counts at no cost.
        if all((part.round(decimals).astype(precision) == part).all() for part in parts):
            return decimals
    return None
