"""The tables of a comparison, and how they refer to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sdv.errors import InvalidDataTypeError, SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.arrays import Ints
from sdv_bitshift.synthesizers.checks import Tables, only_table

type Columns = dict[str, dict[str, Any]]
type Frames = dict[str, pd.DataFrame]


class Reference(NamedTuple):
    parent: str
    parent_key: str
    child: str
    child_key: str

    def parent_rows(self, tables: Frames) -> Ints:
        """The position of each child row's parent, or -1."""
        keys = pd.Series(tables[self.parent][self.parent_key].to_numpy(object), dtype=object)
        keys = keys.dropna().drop_duplicates()
        found = pd.Index(keys).get_indexer(tables[self.child][self.child_key].astype(object))
        return np.append(keys.index, -1)[found]


@dataclass(frozen=True)
class Schema:
    """A table of histories counts as the child of one more table, with a row for each sequence."""

    columns: dict[str, Columns]
    """By table, parents first."""
    references: list[Reference]
    given: list[str]
    """The tables of the metadata."""
    context: list[str] | None = None
    """Of histories, the columns that stay the same within each."""
    order: str | None = None
    """Of histories, the column that orders each."""

    @classmethod
    def of(cls, metadata: Metadata, data: Tables) -> Self:
        if not isinstance(metadata, Metadata) or not metadata.tables:
            raise SynthesizerInputError("'metadata' must be an sdv.metadata.Metadata with tables.")
        columns = {name: table.columns for name, table in metadata.tables.items()}
        name, first = next(iter(metadata.tables.items()))
        if len(columns) == 1 and (key := first.sequence_key):
            table = only_table(data, name).filter(first.columns)
            if key not in table:
                raise ValueError(f"The data lacks the sequence key {key!r}.")
            is_fixed = table.groupby(key, observed=True).nunique(dropna=False).max() <= 1
            context = [
                column for column in is_fixed.index[is_fixed] if column != first.sequence_index
            ]
            sequences = {column: first.columns[column] for column in (key, *context)}
            reference = Reference(f"{name} sequences", key, name, key)
            columns = {reference.parent: sequences, **columns}
            return cls(columns, [reference], [name], context, first.sequence_index)
        fields = [
            "parent_table_name",
            "parent_primary_key",
            "child_table_name",
            "child_foreign_key",
        ]
        references = [Reference(*map(found.get, fields)) for found in metadata.relationships]
        if not all(isinstance(part, str) for reference in references for part in reference):
            raise ValueError("Keys of several columns cannot be compared. Join each into one.")
        parents = {name: [r.parent for r in references if r.child == name] for name in columns}
        ordered = {name: columns[name] for name in TopologicalSorter(parents).static_order()}
        return cls(ordered, references, list(columns))

    @property
    def is_history(self) -> bool:
        return self.context is not None

    def read(self, data: Tables) -> Frames:
        """The tables of the metadata, from what a user or a synthesizer gives."""
        if len(self.given) == 1:
            return {name: only_table(data, name) for name in self.given}
        if not isinstance(data, Mapping) or not data.keys() >= set(self.given):
            found = list(data) if isinstance(data, Mapping) else type(data).__name__
            raise InvalidDataTypeError(f"Expected a dict of the tables {self.given}, not {found}.")
        return {name: only_table(data[name], name) for name in self.given}

    def complete(self, tables: Frames) -> Frames:
        """The given tables, and for histories the first row of each."""
        for reference in self.references:
            for name, key in (reference[:2], reference[2:]):
                if name in tables and key not in tables[name]:
                    raise ValueError(f"The table {name!r} lacks the key {key!r}.")
        tables = {name: table.reset_index(drop=True) for name, table in tables.items()}
        if not self.is_history:
            return tables
        [(parent, key, child, _)] = self.references
        firsts = tables[child].dropna(subset=key).drop_duplicates(key, ignore_index=True)
        return {parent: firsts.filter(self.columns[parent]), **tables}

    def parents_of(self, name: str) -> list[Reference]:
        return [reference for reference in self.references if reference.child == name]

    def children_of(self, name: str) -> list[Reference]:
        return [reference for reference in self.references if reference.parent == name]

    def roots(self, tables: Frames) -> dict[str, str]:
        """For each table that can be split, the table without parents that it is split by.

        Of two such tables with a common child, as customers and products have, the longer is split.
        """
        found: dict[str, str] = {}
        tops = [name for name in self.columns if not self.parents_of(name)]
        for root in sorted(tops, key=lambda name: -len(tables[name])):
            family = [root]
            for name in self.columns:
                family += [name] * any(r.parent in family for r in self.parents_of(name))
            if found.keys().isdisjoint(family):
                found |= dict.fromkeys(family, root)
        return found
