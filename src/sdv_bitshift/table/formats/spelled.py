"""The base of the formats that read values one distinct value at a time, and strictly."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.formats.dtypes import PlainDtype, build_dtype
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.texts import Values, are_text, distinct, spread

SAMPLE_SIZE = 300
"""Distinct values that a spelling is guessed from. All of them are then held to it."""


@dataclass(eq=False)
class SpelledFormat(Format):
    example: ClassVar[float]
    """A cell that shows the spelling in a message, and is nobody's value."""

    dtype: PlainDtype

    @abstractmethod
    def parse(self, values: Values) -> Floats:
        """The cells of distinct values, NaN for each that does not fit the spelling."""

    @abstractmethod
    def spell(self, cells: Floats) -> Any:
        """The values of distinct cells."""

    def read(self, column: pd.Series) -> Floats:
        codes, values = distinct(column)
        cells = self.parse(values)
        if np.isnan(cells).any():
            raise ValueError(
                f"{values[np.isnan(cells)][:3].tolist()} are not spelled as its values are, "
                f"such as {str(self.spell(np.array([self.example]))[0])!r}"
            )
        return np.append(cells, np.nan)[codes]

    def write(self, cells: Floats) -> pd.Series:
        codes, values = pd.factorize(self.round(cells))
        spelled = self.spell(values)
        column = pd.Series(spelled, dtype=getattr(spelled, "dtype", object))
        return column.astype(build_dtype(self.dtype)).reindex(codes).reset_index(drop=True)

    def reproduces(self, values: Values) -> int:
        """How many of these texts come back letter for letter."""
        cells = self.parse(values)
        fits = ~np.isnan(cells) & are_text(values)
        return int((np.asarray(self.spell(cells[fits]), dtype=object) == values[fits]).sum())

    def styled(self, values: Values, **choices: list[Any]) -> Self:
        """With the choice for each field that reproduces the most texts. Ties change nothing."""
        best, sample = self, spread(values, SAMPLE_SIZE)
        for name, options in choices.items():
            variants = [best, *(replace(best, **{name: option}) for option in options)]
            best = max(variants, key=lambda variant: variant.reproduces(sample))
        return best
