"""What is learned of one table among several."""

from dataclasses import dataclass, field

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.related.choices import Choice
from sdv_bitshift.related.schema import TableSchema
from sdv_bitshift.related.timeline import Timeline
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.layout import Layout


@dataclass(eq=False)
class TableModel(Saved, kind="table model"):
    """Its rows are drawn in stages: when they happen, their other parents, and then the rest.

    The count of rows, and the columns that never change, are drawn with the parent's own row.
    """

    schema: TableSchema
    layout: Layout
    """How the table's own columns are spelled, and what they lost."""
    n_parentless: int = 0
    """The rows that are no parent's history: all those of a root table."""
    fixed: list[str] = field(default_factory=list)
    timeline: Timeline | None = None
    choices: list[Choice] = field(default_factory=list)
    choosing: MaskedModel | None = None
    values: MaskedModel | None = None
    distinct: list[list[str]] = field(default_factory=list)
    """Groups of columns whose values occur at most once in a history."""
    counter: str | None = None
    """The part of the key that numbers the rows which agree in its other parts."""
    counter_start: int = 1
    lasting: list[str] = field(default_factory=list)
    """The made-up columns that keep one value throughout a history."""

    @property
    def losses(self) -> Floats:
        return self.values.losses if self.values else np.empty((0, 3))

    @property
    def given(self) -> list[str]:
        """The columns that a row has before its values are drawn."""
        return [*self.fixed, *([self.timeline.column.name] if self.timeline else [])]

    @property
    def title(self) -> str:
        """The name of its histories among the parent's columns."""
        return self.schema.name

    @property
    def count_name(self) -> str:
        return f"count({self.title})"

    def outline_name(self, name: str) -> str:
        """Among the parent's columns."""
        return name.replace("(", f"({self.title}.", 1).replace(".)", ")")

    def given_count(self, parent: TableModel, count: int, n_rows: int) -> dict[str, Floats]:
        """What asks the parent for rows that suit this count, or the nearest that it knows."""
        assert parent.values is not None
        layout = parent.values.layout
        codec = layout.numbers[layout.names.index(self.count_name)]
        nearest = codec.snap(np.clip([float(count)], codec.lows[0], codec.highs[-1])).round()
        return {self.count_name: nearest.repeat(n_rows)}

    def structure(self) -> tuple[str, str | None, str | None, tuple[str, ...], tuple[str, ...]]:
        """Its name, owner and time, and what never changes and never repeats in a history."""
        owner = self.schema.owner
        parents = [own.reference.title for own in self.choices if own.is_unique_in(owner)]
        return (
            self.title,
            owner.title if owner else None,
            self.timeline.column.name if self.timeline else None,
            tuple(dict.fromkeys([*self.fixed, *self.lasting])),
            (*map("+".join, self.distinct), *parents),
        )

    def fixed_name(self, column: str) -> str:
        return f"{self.title}.{column}"


def repeat_name(column: str) -> str:
    """Of the flag that says whether a made-up value is that of the row before."""
    return f"repeats({column})"


def missing_name(column: str) -> str:
    """Of the flag that says whether a row's time is missing."""
    return f"missing({column})"
