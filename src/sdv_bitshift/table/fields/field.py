"""What a model draws, one at a time: a column, something derived from columns, a combination."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Features, Flags, Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.rules.date_parts import Calendar
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.links import Link
from sdv_bitshift.table.rules.roundness import Rounding
from sdv_bitshift.table.rules.rule import Rule
from sdv_bitshift.table.rules.terms import FUNCTIONS

_MOVABLE_SHARE = 0.25
"""Of a residual's interquartile range. It adds under 4% to the variance."""


@dataclass(eq=False)
class Field(Saved):
    codec: Codec

    def round(self, cells: Floats) -> Floats:
        """The nearest cells that the field can have."""
        return cells


@dataclass(eq=False)
class Column(Field, kind="column"):
    name: str
    format: Format

    def round(self, cells: Floats) -> Floats:
        return self.format.round(cells)


@dataclass(eq=False)
class Derived(Field, ABC):
    """A function of columns. It is drawn before the last of them, which must then agree with it.

    Where it is missing, it says nothing of that column.
    """

    equation: Rule
    """Over this field and the columns. The last is the one that it leads to."""
    spikes: Floats
    """Values of that column which are drawn as themselves."""

    @property
    def column(self) -> int:
        return self.equation.columns[-1]

    @property
    def is_optional(self) -> bool:
        """Whether any row can do without it, and have the column drawn."""
        return False

    @abstractmethod
    def derive(self, cells: Floats, field: int) -> Floats:
        """From the cells of the equation. ``field`` is this one's number."""

    def inputs(self) -> list[int]:
        """The columns that it is derived from."""
        return [self.column]

    def is_undefined(self, cells: Floats) -> Flags:
        """Where the equation's sources leave it no value, whatever its column is."""
        return np.zeros(cells.shape[1], dtype=bool)

    def reach(self, residuals: Floats, cells: Floats) -> Floats:
        """How far solved ``cells`` may move to become values that their column has, or NaN."""
        return np.full(len(cells), np.nan)

    def yields_to(self, earlier: Derived) -> bool:
        """Whether it is missing wherever an earlier field is not."""
        return False


@dataclass(eq=False)
class Residual(Derived, kind="residual"):
    """What a formula leaves over. That of a tie is 0 or missing."""

    equation: Formula
    is_tie: bool
    restart: int = 0
    """A residual of this sign is missing too: there, the column begins anew."""

    @property
    def is_optional(self) -> bool:
        return self.is_tie

    def inputs(self) -> list[int]:
        return self.equation.columns[1:]

    def is_undefined(self, cells: Floats) -> Flags:
        own = [np.zeros(cells.shape[1]), *cells[1:]]
        return np.isnan(self.equation.value(dict(zip(self.equation.columns, own, strict=True))))

    def yields_to(self, earlier: Derived) -> bool:
        return earlier.column == self.column

    def reach(self, residuals: Floats, cells: Floats) -> Floats:
        if not isinstance(self.codec, NumberCodec):
            return super().reach(residuals, cells)
        reach = _MOVABLE_SHARE * np.subtract(*self.codec.quantiles(np.array([0.75, 0.25])))
        reach = reach * (cells if self.equation.target.function == "log" else 1)
        return np.where(self.codec.are_points(residuals), np.nan, reach)

    def derive(self, cells: Floats, field: int) -> Floats:
        residuals = self.equation.residuals(np.vstack([np.zeros(cells.shape[1]), cells[1:]]))
        is_own = np.isin(cells[-1], self.spikes) | (self.is_tie & (residuals != 0))
        is_own |= residuals * self.restart > 0
        # Equal differences must be equal cells, whatever floats make of them.
        return np.where(is_own, np.nan, residuals.round(_residual_decimals(self.equation)) + 0.0)


@dataclass(eq=False)
class DatePart(Derived, kind="date part"):
    """A date's weekday, month, day or time."""

    equation: Calendar

    def derive(self, cells: Floats, field: int) -> Floats:
        part = FUNCTIONS[self.equation.parts[self.equation.columns.index(field)]](cells[-1])
        return np.where(np.isin(cells[-1], self.spikes), np.nan, part)


@dataclass(eq=False)
class Roundness(Derived, kind="roundness"):
    """The coarsest of its column's grids that a number lies on."""

    equation: Rounding

    def derive(self, cells: Floats, field: int) -> Floats:
        return self.equation.grid_of(cells)


@dataclass(eq=False)
class Combination(Field, kind="combination"):
    """Linked columns, drawn at once. A cell is the index of one of the link's combinations."""

    codec: CategoryCodec
    link: Link

    def class_weights(self, cells: Floats, known: Collection[int], options: Ints) -> Features:
        """``(n_rows, n_classes)``: the counts of the ``options`` that fit the known columns."""
        indices = [index for index, column in enumerate(self.link.columns) if column in known]
        stored, keys = self.link.match(cells[self.link.columns][indices], indices)
        weights = self.codec.class_weights(stored[options], options, int(stored.max()) + 1)
        return weights.astype(np.float32)[keys]


def _residual_decimals(formula: Formula) -> int:
    """Far finer than the target's rounding, and far coarser than that of floats."""
    return 2 - int(np.floor(np.log10(formula.tolerance)))
