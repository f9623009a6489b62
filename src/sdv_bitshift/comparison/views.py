"""Each table as it is judged: with its parents' columns, and the number of its child rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.comparison.schema import Columns, Frames, Reference, Schema
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.clues import Clue
from sdv_bitshift.evaluation.detection import Side
from sdv_bitshift.evaluation.privacy.population import find_entity
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES
from sdv_bitshift.table.people import number_owners

_OWNER = "#owner"
_SUMMARIES = {"mean": "mean", "std": "spread", "min": "minimum", "max": "maximum"}


@dataclass(frozen=True)
class View:
    """One table in each set of tables: the training set, the held-out set, and then the samples."""

    frames: list[pd.DataFrame]
    columns: Columns
    cells: Cells
    own: list[str]
    """The judged columns that are not a parent's."""
    counts: list[str]
    """The columns that count child rows."""
    public: list[str]
    entity: str | None
    owners: list[Ints]

    def given(self, index: int) -> pd.DataFrame:
        """A set's cells, in the order of its frame."""
        cells = [self.cells.real, self.cells.holdout, *self.cells.synthetic][index]
        return cells.take(np.argsort(self.cells.positions[index])).reset_index(drop=True)


@dataclass(frozen=True)
class Views:
    schema: Schema
    sets: list[Frames]
    tables: dict[str, View]
    """Those that have held-out rows, and a column to judge."""

    @classmethod
    def read(
        cls, schema: Schema, sets: list[Frames], public: Mapping[str, Collection[str]]
    ) -> Self:
        sets = list(map(schema.complete, sets))
        roots, tables = schema.roots(sets[0]), dict[str, View]()
        owners = [_root_rows(schema, roots, frames) for frames in sets]
        for name in roots:
            view = _view(schema, name, sets, [of[name] for of in owners], public)
            tables |= {name: view} if view else {}
        if not tables:
            raise ValueError("There is nothing to judge: every column is a key or PII.")
        return cls(schema, sets, tables)

    def side(self, name: str, index: int) -> Side:
        """A set's rows of one table, with what their siblings and children tell of them."""
        view, context = self.tables[name], dict[Clue, Floats]()
        for reference in self.schema.parents_of(name)[:1]:
            context |= self._from_siblings(reference, index)
        for reference in self.schema.children_of(name):
            context |= self._from_children(reference, index)
        order = view.cells.positions[index]
        context = {clue: values[order] for clue, values in context.items()}
        return Side(view.given(index).take(order), view.owners[index][order], context)

    def orphans(self, name: str, index: int) -> float:
        """The share of rows with a key that names no parent."""
        tables, references = self.sets[index], self.schema.parents_of(name)
        lost = [(r.parent_rows(tables) < 0) & tables[name][r.child_key].notna() for r in references]
        return float(np.any(lost, axis=0).mean()) if lost and not self.schema.is_history else np.nan

    def _from_siblings(self, reference: Reference, index: int) -> dict[Clue, Floats]:
        view = self.tables[reference.child]
        # Not in the cells' own order, of which detection takes the first rows.
        order = np.random.default_rng(1).permutation(view.cells.positions[index])
        rows = view.given(index)[view.own].take(order)
        if self.schema.order in rows:
            rows = rows.sort_values(self.schema.order, kind="stable")
        elif self.schema.is_history:  # Without an index, the rows' own order is the history's.
            rows = rows.sort_index()
        parents = pd.Series(reference.parent_rows(self.sets[index])).loc[lambda found: found >= 0]
        siblings = rows.groupby(parents.reindex(rows.index))
        steps = (rows - siblings.shift()).round(6).sort_index()
        context = {
            Clue("change from the row before", (name,)): (
                np.sign(step).abs() if name in view.cells.categories else step
            )
            for name, step in steps.items()
        }
        for kind, ascending in {"rows before": True, "rows after": False}.items():
            context[Clue(kind, (reference.child_key,))] = siblings.cumcount(ascending).sort_index()
        return {clue: values.to_numpy(float) for clue, values in context.items()}

    def _from_children(self, reference: Reference, index: int) -> dict[Clue, Floats]:
        if (child := self.tables.get(reference.child)) is None:
            return {}
        children = child.given(index).groupby(reference.parent_rows(self.sets[index]))
        parents, context = range(len(self.sets[index][reference.parent])), {}
        for name in child.own:
            kinds = {"nunique": "variety"} if name in child.cells.categories else _SUMMARIES
            for summary, values in children[name].agg(list(kinds)).reindex(parents).items():
                clue = Clue(f"{kinds[summary]} by {reference.child_key}", (name,))
                context[clue] = values.round(6).to_numpy(float)
        return context


def _view(
    schema: Schema,
    name: str,
    sets: list[Frames],
    owners: list[Ints],
    public: Mapping[str, Collection[str]],
) -> View | None:
    columns, frames = dict(schema.columns[name]), [tables[name].copy(deep=False) for tables in sets]
    known = [
        c for c in public.get(schema.given[0] if schema.is_history else name, ()) if c in columns
    ]

    def add(title: str, source: str, described: dict[str, str], values: list[np.ndarray]) -> str:
        while title in columns:
            title = f"{source}.{title}"
        columns[title] = described
        for frame, column in zip(frames, values, strict=False):
            frame[title] = column
        return title

    counts = []
    for reference in schema.children_of(name):
        found = [(reference.parent_rows(tables), len(tables[name])) for tables in sets]
        sizes = [np.bincount(rows[rows >= 0], minlength=n_rows) for rows, n_rows in found]
        title = f"rows in {reference.child}"
        counts.append(add(title, reference.child_key, {"sdtype": "numerical"}, sizes))
    own = counts if schema.is_history and counts else list(columns)
    for reference in [] if schema.is_history else schema.parents_of(name):
        parent, rows = reference.parent, list(map(reference.parent_rows, sets))
        for title, described in schema.columns[parent].items():
            if described["sdtype"] in MODELLED_SDTYPES and title != reference.parent_key:
                values = [_take(t[parent], title, r) for t, r in zip(sets, rows, strict=True)]
                added = add(f"{parent}.{title}", reference.child_key, described, values)
                known += [added] * (title in public.get(parent, ()))
    if not any(described["sdtype"] in MODELLED_SDTYPES for described in columns.values()):
        return None
    entity = None
    if schema.parents_of(name):  # Only real rows have an identity to protect.
        entity = add(_OWNER, name, {"sdtype": "id"}, [owners[0], -1 - owners[1]])
    cells = Cells.read(frames[0], frames[1], frames[2:], columns)
    if entity is None and (entity := find_entity(cells.people, columns)):
        owners = [
            number_owners(frame[entity]) if entity in frame else rows
            for frame, rows in zip(frames, owners, strict=True)
        ]
    own = [title for title in own if title in cells.real]
    return View(frames, columns, cells, own, counts, known, entity, owners)


def _take(table: pd.DataFrame, name: str, rows: Ints) -> np.ndarray:
    """A column at these positions, and missing at -1."""
    if name not in table:
        raise ValueError(f"A table lacks the column {name!r}.")
    return table[name].reindex(rows).array


def _root_rows(schema: Schema, roots: dict[str, str], tables: Frames) -> dict[str, Ints]:
    """For each row of each table, a number for the row without parents that it descends from."""
    owners: dict[str, Ints] = {}
    n_taken = 0
    for name in roots:
        owners[name] = n_taken + np.arange(len(tables[name]))
        n_taken += len(tables[name])
        for reference in schema.parents_of(name):
            if reference.parent in owners:
                inherited = np.append(owners[reference.parent], -1)[reference.parent_rows(tables)]
                owners[name] = np.where(inherited >= 0, inherited, owners[name])
    return owners
