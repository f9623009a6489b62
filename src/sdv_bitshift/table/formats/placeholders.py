"""Numbers as text, among which stand a few other texts, such as ``n/a`` or ``#DIV/0!``."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.format import Format


@dataclass(eq=False)
class FormatWithPlaceholders(Format, kind="format with placeholders"):
    """Each placeholder is a cell far below the numbers, which a codec keeps only if it is common."""

    numbers: Format
    placeholders: NDArray[np.object_]
    floor: float
    """The cell of the first placeholder. The others count down from it."""

    @classmethod
    def around(cls, numbers: Format, cells: Floats, placeholders: pd.Series) -> Self:
        floor = -(10.0 ** np.ceil(np.log10(2 * np.nanmax(np.abs(cells)) + 1)))
        return cls(numbers, np.array(sorted(placeholders), dtype=object), float(floor))

    @property
    def placeholder_cells(self) -> Floats:
        return self.floor - np.arange(len(self.placeholders), dtype=np.float64)

    def read(self, column: pd.Series) -> Floats:
        places = pd.Index(self.placeholders).get_indexer(column.astype(object))
        return np.where(
            places < 0, self.numbers.read(column.mask(places >= 0)), self.floor - places
        )

    def write(self, cells: Floats) -> pd.Series:
        is_placeholder = cells < self.floor * 0.75
        column = self.numbers.write(np.where(is_placeholder, np.nan, cells))
        column[is_placeholder] = self.placeholders[
            (self.floor - self.round(cells[is_placeholder])).astype(np.int64)
        ]
        return column

    def round(self, cells: Floats) -> Floats:
        nearest_placeholder = cells.round().clip(
            self.floor - len(self.placeholders) + 1, self.floor
        )
        return np.where(cells < self.floor * 0.75, nearest_placeholder, self.numbers.round(cells))
