"""Quantities among which stand a few other texts, such as ``n/a``, ``tbd`` or ``#DIV/0!``."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.texts import Values, by_shape, distinct


@dataclass(eq=False)
class FormatWithPlaceholders(Format, kind="format with placeholders"):
    """Each placeholder is a cell far below the numbers. Other words are missing values."""

    numbers: Format
    placeholders: Values
    floor: float
    """The cell of the first placeholder. The others count down from it."""

    @classmethod
    def around(cls, numbers: Format, cells: Floats, placeholders: Values) -> Self:
        floor = -(10.0 ** np.ceil(np.log10(2 * np.nanmax(np.abs(cells)) + 1)))
        return cls(numbers, np.array(sorted(placeholders, key=str), dtype=object), float(floor))

    @property
    def measure(self) -> str | None:  # type: ignore[override]
        return None if len(self.placeholders) else self.numbers.measure

    @property
    def placeholder_cells(self) -> Floats:
        return self.floor - np.arange(len(self.placeholders), dtype=np.float64)

    def read(self, column: pd.Series) -> Floats:
        places = pd.Index(self.placeholders).get_indexer(column.astype(object))
        return np.where(places < 0, self.numbers.read(self._numbers(column)), self.floor - places)

    def write(self, cells: Floats) -> pd.Series:
        is_placeholder = self._are_placeholders(cells)
        numbers = self.numbers.write(np.where(is_placeholder, 0.0, cells))
        column = numbers.astype(object)
        column[is_placeholder] = self.placeholders[
            (self.floor - self.round(cells[is_placeholder])).astype(np.int64)
        ]
        return column.astype("category" if numbers.dtype == "category" else numbers.dtype)

    def round(self, cells: Floats) -> Floats:
        nearest_placeholder = cells.round().clip(
            self.floor - len(self.placeholders) + 1, self.floor
        )
        return np.where(
            self._are_placeholders(cells), nearest_placeholder, self.numbers.round(cells)
        )

    def widen(self, column: pd.Series) -> Format:
        return replace(self, numbers=self.numbers.widen(self._numbers(column)))

    def limits(self) -> tuple[float, float]:
        low, high = self.numbers.limits()
        return -np.inf if len(self.placeholders) else low, high

    def lowest_quantity(self) -> float:
        return self.floor * 0.75 if len(self.placeholders) else -np.inf

    def _are_placeholders(self, cells: Floats) -> Flags:
        return cells < self.lowest_quantity()

    def _numbers(self, column: pd.Series) -> pd.Series:
        values = distinct(column)[1]
        words = (values[places] for shape, places in by_shape(values) if "0" not in shape)
        return column.astype(object).mask(column.isin(np.concatenate([self.placeholders, *words])))
