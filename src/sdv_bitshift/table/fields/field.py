"""What a model draws, one at a time: a column, something derived from columns, a combination."""

from dataclasses import dataclass

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.rules.links import Link
from sdv_bitshift.table.rules.sums import Sum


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
class Derived(Field, kind="derived field"):
    """The difference of two ordered columns that lie close together, such as days to delivery."""

    equation: Sum
    """Of this field and the columns. Whichever is drawn last is solved from the others."""
    format: Format

    def round(self, cells: Floats) -> Floats:
        return self.format.round(cells)


@dataclass(eq=False)
class Combination(Field, kind="combination"):
    """Linked columns, drawn at once. A cell is the index of one of the link's combinations."""

    codec: CategoryCodec
    link: Link
