"""A row's other parents, such as a line's product.

Parents that have alike children form a group. A parent draws its group and its count, a child
draws a group, and the two are matched. The child's own columns then follow the parent that it got.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.matching import (
    Side,
    assign,
    confine,
    find_returns,
    follow_returns,
    separate,
)
from sdv_bitshift.related.schema import Reference
from sdv_bitshift.related.values import Columns, counted, labels
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.codes import join, join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities, Tally, may_store
from sdv_bitshift.table.fields.category_codec import group_alike
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.fields.profiles import learn_profiles, summary

_PARENTS_PER_GROUP, _ROWS_PER_GROUP, _MAX_GROUPS = 20, 200, 64
"""Enough of each for both models to learn a group, and not its single members."""
_MAX_COLUMNS = 24
"""Of each side, to describe a parent by. Bounds the memory for a hundred thousand parents."""
_SLACK, _MAX_SLACK = 0.3, 0.5
"""Of the counts' relative spread: bending them so much hardly changes their distribution."""


@dataclass(eq=False)
class Choice(Saved, kind="choice"):
    reference: Reference
    title: str
    slack: float
    is_unique: bool
    """Whether no parent has two rows."""
    is_unique_with: list[str]
    """The references, by title, with whose parents it never has the same parent twice."""
    avoids: list[str]
    """The references to the same table that never name the same parent as this one."""
    groups: Floats | None = None
    """With ``sizes``, of each row of a lookup table. Other parents draw theirs."""
    sizes: Floats | None = None

    @classmethod
    def learn(
        cls,
        reference: Reference,
        title: str,
        rows: Ints,
        earlier: Mapping[Reference, Ints],
        key: list[str],
    ) -> Self:
        """``rows`` are the parents, and ``earlier`` those of the references before this one."""
        has_one = rows >= 0
        counts = np.unique(rows[has_one], return_counts=True)[1]
        slack = min(_SLACK * counts.std() / counts.mean(), _MAX_SLACK) if len(counts) else 0.0

        def never_repeats(others: list[Reference]) -> bool:
            keys = [earlier[other][has_one] + 1 for other in others]
            real, shuffled = (
                join_all([*keys, own]).max(initial=-1) + 1
                for own in (rows[has_one], np.random.default_rng(0).permutation(rows[has_one]))
            )
            is_key = bool(key) and {c for r in [reference, *others] for c in r.columns} >= set(key)
            return is_key or bool(real == has_one.sum() >= shuffled + MIN_IDENTITIES)

        scopes = [[other] for other in earlier] + [list(earlier)] * (len(earlier) > 1)
        scope = next(filter(never_repeats, scopes), [])
        avoids = [
            other.title
            for other, theirs in earlier.items()
            if other.parent == reference.parent and not (has_one & (theirs == rows)).any()
        ]
        is_unique = set(reference.columns) == set(key) or len(counts) == int(has_one.sum()) >= 30
        return cls(reference, title, float(slack), is_unique, [r.title for r in scope], avoids)

    def describe(
        self,
        rows: Ints,
        n_parents: int,
        of_children: Columns,
        of_parents: Columns,
        identities: Identities,
        rng: np.random.Generator,
        *,
        is_lookup: bool,
    ) -> tuple[Floats, Columns]:
        """Each parent's group, and what it is to draw. A lookup table's are stored instead."""
        counts = np.bincount(rows + 1, minlength=n_parents + 1)[1:].astype(np.float64)
        holders = identities.count(rows + 1, n_parents + 1)[1:]
        if not is_lookup:
            groups = _group(rows, holders, of_children, of_parents, identities, rng)
            return groups, {
                self._name("count"): counted(counts),
                self._name("group"): labels(groups),
            }
        # That a row of the table is used at all, by only a few, would tell on those few.
        is_rare = ~may_store(holders, rng)
        if n_parents <= MAX_CLASSES:
            self.groups = np.where(is_rare, n_parents, np.arange(n_parents)).astype(np.float64)
        else:
            even = np.where(is_rare, 1, holders)
            self.groups = _group(rows, even, of_children, of_parents, identities, rng)
        pools = self.groups.astype(np.int64) * 2 + is_rare
        in_pools = identities.count(np.append(pools + 1, 0)[rows], int(pools.max()) + 2)[1:]
        is_thin = in_pools[pools] < MIN_IDENTITIES
        pooled = np.bincount(pools, counts)[pools] / np.bincount(pools)[pools]
        self.sizes = np.where(is_rare, np.where(is_thin, 1e-3, pooled), counts)
        return self.groups, {}

    def targets(self, rows: Ints, groups: Floats, histories: Histories) -> Columns:
        """What a child draws."""
        own = np.where(rows < 0, np.nan, groups[rows])
        returns = find_returns(_pools(histories, own), rows)
        found = {self._name("return"): labels(returns)} if returns.any() else {}
        return {self._name("group"): labels(own)} | found

    def distinct(self, owner: Reference | None) -> list[list[str]]:
        """Where each group is one parent, the stage that draws them can keep them apart."""
        is_single = self.groups is not None and len(np.unique(self.groups)) == len(self.groups)
        return [[self._name("group")]] * (is_single and self.is_unique_in(owner))

    def is_unique_in(self, owner: Reference | None) -> bool:
        return owner is not None and self.is_unique_with == [owner.title]

    def match(
        self,
        drawn: Columns,
        histories: Histories,
        parent: Columns,
        strata: tuple[Ints, Ints],
        earlier: Mapping[str, Ints],
        rng: np.random.Generator,
    ) -> tuple[Ints, Flags]:
        """Each row's parent or -1, and whether it wanted one that could not be had."""
        groups = drawn[self._name("group")].at()
        rows, chosen = np.flatnonzero(~np.isnan(groups)), np.full(len(groups), -1)
        if not len(rows) or not len(strata[1]):
            return chosen, ~np.isnan(groups)
        firsts = np.arange(len(groups))
        if returns := drawn.get(self._name("return")):
            firsts = follow_returns(join(_pools(histories, groups), strata[0]), returns.at(), rng)
        units, unit_of_row, sizes = np.unique(firsts[rows], return_inverse=True, return_counts=True)
        wanted = Side(strata[0][units], groups[units].astype(np.int64), sizes.astype(np.float64))
        parents = self._parents(parent, strata[1])
        found = assign(wanted, parents, np.inf if self.groups is not None else self.slack, rng)
        scopes = histories.of_row
        if self.is_unique or self.is_unique_with:
            scopes = join_all(
                [
                    scopes * 0,
                    *(earlier[title] + 1 for title in self.is_unique_with if not self.is_unique),
                ]
            )

        def clashes(own: Ints, theirs: Ints) -> Flags:
            is_bad = np.zeros(len(own), dtype=bool)
            for title in self.avoids:
                is_bad |= earlier[title][own] == theirs
            if self.is_unique or self.is_unique_with:
                is_bad |= pd.Index(join(scopes[own], theirs)).duplicated()
            return is_bad

        def meets_again(own: Ints, theirs: Ints) -> Flags:
            return pd.Index(join(histories.of_row[units[own]], theirs)).duplicated()

        chosen[rows] = separate(found, meets_again, units, parents, rng, must=False)[unit_of_row]
        chosen = separate(chosen, clashes, scopes, parents, rng, must=True)
        # If all rows of a lookup table are rare, their sizes are only means.
        if self.sizes is None or self.sizes.max() >= MIN_IDENTITIES:
            # Rows cannot leave a full stratum, but a history can end a row sooner.
            is_optional = (histories.left == 0) & (histories.place > 0) & strata[1].any()
            chosen = confine(chosen, clashes, histories.of_row, parents, rng, is_optional)
        return chosen, (chosen < 0) & ~np.isnan(groups)

    def _parents(self, parent: Columns, strata: Ints) -> Side:
        groups, sizes = self.groups, self.sizes
        if groups is None or sizes is None:
            groups, sizes = (parent[self._name(part)].at() for part in ("group", "count"))
        return Side(strata, np.nan_to_num(groups).astype(np.int64), np.nan_to_num(sizes))

    def _name(self, part: str) -> str:
        return f"{part}({self.title})"


def _pools(histories: Histories, groups: Floats) -> Ints:
    return join(histories.of_row, np.nan_to_num(groups + 1).astype(np.int64))


def _group(
    rows: Ints,
    holders: Ints,
    of_children: Columns,
    of_parents: Columns,
    identities: Identities,
    rng: np.random.Generator,
) -> Floats:
    """By the profile of each parent's children, and its own columns. Near numbers are alike."""
    used, groups = np.flatnonzero(holders), np.full(len(holders), np.nan)
    if not len(used):
        return groups

    def summarised(columns: Columns, among: Ints | slice, who: Identities) -> list:  # type: ignore[type-arg]
        some = list(columns.values())[:_MAX_COLUMNS]
        tallies = [Tally.of_cells(values.shown(among), who, rng) for values in some]
        return [(t, summary(t, is_number=v.is_number)) for t, v in zip(tallies, some, strict=True)]

    each = Identities(np.ones(len(used), dtype=bool), [], np.arange(len(used)))
    parts = [
        own[t.codes].astype(np.float32).toarray() for t, own in summarised(of_parents, used, each)
    ]
    traits = np.hstack([np.empty((len(used), 0), dtype=np.float32), *parts])
    traits -= traits.mean(axis=0)
    states = np.where(rows < 0, -1, np.searchsorted(used, rows))
    nobody = replace(identities, owners=[])  # Summaries need only counts of rows.
    profiles = learn_profiles(
        states, holders[used], summarised(of_children, slice(None), nobody), traits
    )
    n_groups = min(len(used) // _PARENTS_PER_GROUP, len(rows) // _ROWS_PER_GROUP, _MAX_GROUPS)
    points = np.hstack([profiles, traits / np.float32(2 * np.sqrt(len(parts) + 1))])
    groups[used] = group_alike(points, np.ones(len(used)), max(n_groups, 1))
    return groups
