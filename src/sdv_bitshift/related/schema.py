"""How tables refer to each other, and which parent and which column order a child's rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.values import Columns
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.codes import join_all

MANY_PARENTS = 100
"""Fewer are branches, airports or doctors, rather than the people or things with a history."""
_SCREENING_ROWS = 50_000
"""Enough to compare how alike siblings are under each parent."""
_TIME_TITLE = re.compile(r"year|month|week|day|date|time|period|wave|season|quarter", re.IGNORECASE)
_NEARLY_ALL = 0.98
_LEAST_STEPS = 30
"""A number that rises so often, and hardly ever falls, does not do so by chance."""


@dataclass(eq=False)
class Reference(Saved, kind="reference"):
    """A foreign key."""

    parent: str
    columns: list[str]
    parent_columns: list[str]

    @property
    def title(self) -> str:
        return "+".join(self.columns)

    def resolve(self, child: pd.DataFrame, parent: pd.DataFrame) -> tuple[Ints, Flags]:
        """Each row's parent or -1, and whether it names one that is not there."""
        pairs = zip(self.columns, self.parent_columns, strict=True)
        own, theirs = joint_codes([(child[name], parent[other]) for name, other in pairs])
        rows = np.full(max(own.max(initial=0), theirs.max(initial=0)) + 1, -1)
        rows[theirs] = np.arange(len(theirs))
        return rows[own], (rows[own] < 0) & child[self.columns].notna().any(axis=1).to_numpy()


@dataclass(eq=False)
class TableSchema(Saved, kind="table schema"):
    name: str
    key: list[str]
    references: list[Reference]
    is_lookup: bool = False
    owner: Reference | None = None
    """The reference to the parent whose history the rows are. It is not among the others."""
    time: str | None = None
    """The column that orders a history, if the user says."""
    fixed: list[str] = field(default_factory=list)
    """The columns that the user says never change in a history."""
    made_up: list[str] = field(default_factory=list)
    """Ids, names and texts, but for foreign keys."""

    @property
    def all_references(self) -> list[Reference]:
        return [*filter(None, [self.owner]), *self.references]


def joint_codes(pairs: list[tuple[pd.Series, pd.Series]]) -> tuple[Ints, Ints]:
    """One numbering for the rows of two tables, from pairs of their columns."""
    codes = []
    for pair in pairs:
        own = [pd.factorize(column) for column in pair]
        values = np.concatenate([np.asarray(found.astype(object)) for _, found in own])
        shared = np.split(pd.factorize(values)[0] + 1, [len(own[0][1])])
        codes.append(
            np.concatenate([np.append(s, 0)[c] for s, (c, _) in zip(shared, own, strict=True)])
        )
    joined = join_all(codes)
    return joined[: len(pairs[0][0])], joined[len(pairs[0][0]) :]


def choose_owner(
    table: pd.DataFrame, key: list[str], parents: Mapping[Reference, Ints], people: set[str]
) -> Reference:
    """Of several parents, the one whose history the rows are.

    That is the one that the table extends one to one. Else it is one that most rows have, of which
    there are many, that is a person, and under which successive rows are the most alike.
    """

    def merit(reference: Reference) -> tuple[bool, bool, bool, bool, float]:
        rows = parents[reference]
        order = np.flatnonzero(rows >= 0)
        order = order[np.argsort(rows[order], kind="stable")]
        pairs = np.flatnonzero(np.diff(rows[order]) == 0)
        pairs = pairs[:: len(pairs) // _SCREENING_ROWS + 1]
        likeness = 0.0
        for name in table.columns.difference(reference.columns) if len(pairs) else []:
            first, second = pd.factorize(table[name].take(order[np.append(pairs, pairs + 1)]))[
                0
            ].reshape(2, -1)
            chance = (first == second[::-1]).mean()
            likeness += ((first == second).mean() - chance) / (1 - chance + 1e-9)
        return (
            set(reference.columns) == set(key),
            len(order) > 0.9 * len(rows),
            len(np.unique(rows)) >= MANY_PARENTS,
            reference.parent in people,
            likeness,
        )

    return max(parents, key=merit) if len(parents) > 1 else next(iter(parents))


def choose_time(columns: Columns, histories: Histories) -> str | None:
    """The column that orders the histories. Their rows are still in the order of the table.

    A date is best, and then a number that the rows are sorted by or that is named as a time.
    """
    merits = {}
    for name, values in columns.items():
        cells, measure = values.at(), values.format.measure
        if measure not in ("date", "number") or np.isnan(cells).mean() > 1 - _NEARLY_ALL:
            continue
        changes = histories.changes(cells)
        rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
        is_sorted = rises >= max(_LEAST_STEPS, _NEARLY_ALL * (rises + falls))
        is_named = bool(_TIME_TITLE.search(name))
        is_time = measure == "date" or is_sorted or (is_named and _are_years(cells))
        if rises + falls and is_time and (values.is_number or is_named or is_sorted):
            merits[name] = (measure == "date", is_named, is_sorted)
    return max(merits, key=merits.__getitem__, default=None)


def _are_years(cells: Floats) -> bool:
    return bool(
        np.nanmin(cells) >= 1_500 and np.nanmax(cells) <= 2_200 and not np.nansum(cells % 1)
    )
