"""What a row is told of its parents. Fitting and sampling build it alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sdv_bitshift.arrays import Ints
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.model import TableModel
from sdv_bitshift.related.schema import Reference
from sdv_bitshift.related.values import Columns, labels, through
from sdv_bitshift.table.fields.codec import MAX_CLASSES


@dataclass
class Rows:
    """A table's rows, real or sampled, history by history."""

    histories: Histories
    parents: dict[Reference, Ints]
    columns: Columns
    """Its own."""
    offered: Columns = field(default_factory=dict)
    """What its rows say of their children: counts, first and last times, fixed columns."""
    outline: Columns = field(default_factory=dict)
    """What is known ahead of each history: its cluster and its goals. NaN is unknown."""

    def __len__(self) -> int:
        return len(self.histories)


def inherit(name: str, tables: Mapping[str, Rows], models: Mapping[str, TableModel]) -> Columns:
    """The columns of a table and of all its ancestors, as its children see them."""
    rows, model = tables[name], models.get(name)
    found = {column: replace(values, is_source=True) for column, values in rows.columns.items()}
    if model is None:  # A lookup table's row may matter beyond what its columns say.
        identity = replace(labels(np.arange(len(rows))), is_public=True)
        return found | ({"row()": identity} if len(rows) <= MAX_CLASSES else {})
    return found | from_parents(model.schema.all_references, rows, tables, models)


def from_parents(
    references: list[Reference],
    rows: Rows,
    tables: Mapping[str, Rows],
    models: Mapping[str, TableModel],
) -> Columns:
    """Each is named by the foreign keys that lead to it."""
    found: Columns = {}
    for reference in references:
        columns, parent = inherit(reference.parent, tables, models), tables[reference.parent]
        counts = {name: v for name, v in parent.offered.items() if name.startswith("count(")}
        found |= through(columns | counts, rows.parents[reference], f"{reference.title}.")
    return found


def of_history(model: TableModel, rows: Rows) -> Columns:
    """A row's place and time, and the columns that its whole history shares."""
    inputs = rows.histories.inputs() if model.schema.owner else {}
    inputs |= through(rows.outline, rows.histories.of_row)
    if timeline := model.timeline:
        inputs |= timeline.inputs(rows.columns[timeline.column.name].at(), rows.histories)
    return inputs | {name: replace(rows.columns[name], is_source=True) for name in model.fixed}
