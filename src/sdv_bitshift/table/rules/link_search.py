"""Find the groups of columns whose combinations repeat."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import find_twins, join, join_all
from sdv_bitshift.table.counts import MIN_IDENTITIES, MIN_SHARED
from sdv_bitshift.table.fields.codec import MAX_CLASSES
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.links import determines

# The most rows that may hold a combination of their own. Real rows that are yet to come bring a
# new combination about as often.
_LONELY = 0.05
_LONELY_WHEN_DETERMINED = 0.5
_LONELY_IN_MINORITY = 0.2
_LONELY_IN_CHECK = 0.002
_WITHHELD = 0.12
"""Withholding more of the rows' combinations distorts more than leaving them to the network."""
_ERASED_OF_ONE, _ERASED, _COMMON_HOLDERS = 0.02, 0.05, 2 * MIN_IDENTITIES
"""The most rows of one common value, and of all, that may be left with no stored combination."""

_MIN_SHUFFLE_GROWTH = 2.0
"""Unrelated columns must form at least this many times as many combinations as linked ones."""
_MIN_TELLING_PULL = 0.07
"""A weaker association is within the noise of ``_SCREENING_PAIRS`` pairs of rows."""

# These bound the time of the search, and seldom change what it finds.
_SCREENING_ROWS = 30_000
_SCREENING_PAIRS = 2_000
_MAX_JOINT_CAUSES = 300
_TRIALS_PER_COLUMN = 8


@dataclass(frozen=True)
class _Group:
    columns: list[int]
    codes: Ints
    size: int
    lonely_rows: Ints
    is_withheld: Flags
    """The rows whose combination could not be stored."""

    @property
    def withheld(self) -> float:
        return float(self.is_withheld.mean())

    @property
    def lonely(self) -> float:
        return len(self.lonely_rows) / len(self.codes)


class LinkSearch:
    """Grows each link from a pair of columns, one column at a time.

    A link overlaps earlier ones only within one of them, so that they can be drawn in a chain.
    """

    def __init__(self, evidence: Evidence, columns: list[int]) -> None:
        self._evidence = evidence
        self._numbers = numbers = evidence.quantities
        self._measurements = {c for c in numbers if len(evidence.tallies[c].values) > MAX_CLASSES}
        singles = [self._group([c], evidence.tallies[c].codes) for c in columns]
        self._singles = {g.columns[0]: g for g in singles if g.lonely <= _LONELY_WHEN_DETERMINED}
        self._columns = np.array(list(self._singles), dtype=np.int64)
        self._head = np.array([g.codes[:_SCREENING_ROWS] for g in self._singles.values()])
        shares = [evidence.tallies[column].rows / len(evidence) for column in self._singles]
        self._chance = np.array([share @ share for share in shares])
        self._drawn: list[list[int]] = []
        self._covered: set[int] = set()

    def run(self) -> tuple[list[list[int]], list[list[int]]]:
        """The groups to draw from counts, in order, and the pairs that close loops among them."""
        seeds = self._seeds()[: _TRIALS_PER_COLUMN * len(self._singles)]
        loops: list[list[int]] = []
        while seeds:
            # Extend a chain before starting another, or the two could not be joined later.
            seed = next((s for s in seeds if self._covered.intersection(s)), seeds[0])
            seeds.remove(seed)
            if any(set(seed) <= set(group) for group in self._drawn + loops):
                continue
            group = self._extend(self._joined(seed[:-1]), seed[-1])
            if group is None:
                continue
            if self._fits_chain(seed):
                group = self._grow(group)
                if self._is_worth_drawing(group):
                    self._drawn.append(sorted(group.columns))
                    self._covered.update(group.columns)
            elif group.withheld <= _LONELY_IN_CHECK:
                loops.append(sorted(seed))
        return self._drawn, loops

    def _seeds(self) -> list[list[int]]:
        """Columns and one that they tell much about: categories first, then the closest."""
        ranked = [
            ((column in self._measurements) + (other in self._measurements), -pull, [column, other])
            for column, group in self._singles.items()
            for other, pull in self._attracted(group.codes, [column]).items()
        ]
        seeds = {frozenset(seed): seed for *_, seed in sorted(ranked)[::-1]}
        return [seed for *_, seed in sorted(ranked) if seeds[frozenset(seed)] is seed] + [
            [*causes, other]
            for causes, codes in self._joint_causes()
            for other, pull in self._attracted(codes, causes).items()
            if pull > 0.99 and not any(frozenset((c, other)) in seeds for c in causes)
        ]

    def _joint_causes(self) -> list[tuple[list[int], Ints]]:
        """Pairs that might together determine a column that neither tells much about alone."""
        sizes = [group.size for group in self._singles.values()]
        small = [i for i, size in enumerate(sizes) if size**2 <= len(self._evidence)]
        pairs = list(combinations(small, 2))
        if len(pairs) > _MAX_JOINT_CAUSES:
            return []
        return [(self._columns[[i, j]].tolist(), join(*self._head[[i, j]])) for i, j in pairs]

    def _attracted(self, codes: Ints, own: list[int]) -> dict[int, float]:
        """The columns in which rows with equal ``codes`` agree far more often than others do."""
        first, second = find_twins(codes[:_SCREENING_ROWS], _SCREENING_PAIRS)
        if not len(first):
            return {}
        agreement: Floats = (self._head[:, first] == self._head[:, second]).mean(1)
        pull = (agreement - self._chance) / (1 - self._chance + 1e-12)
        is_clear = agreement - self._chance > 4 * np.sqrt(
            self._chance * (1 - self._chance) / len(first)
        )
        is_strong = is_clear & (agreement > 1.5 * self._chance)
        chosen = np.flatnonzero((is_strong | (pull > 0.8)) & ~np.isin(self._columns, own))
        return dict(zip(self._columns[chosen].tolist(), pull[chosen].tolist(), strict=True))

    def _grow(self, group: _Group) -> _Group:
        """Add what links to the group: categories before measurements, the tightest first."""
        refused: set[int] = set()
        while True:
            pulls = self._attracted(group.codes, group.columns)
            for column in sorted(
                pulls, key=lambda c: -pulls[c] / (1 + 2 * (c in self._measurements))
            ):
                if column in refused or not self._fits_chain([*group.columns, column]):
                    continue
                if grown := self._extend(group, column):
                    group = grown
                    break
                refused.add(column)
            else:
                return group

    def _is_worth_drawing(self, group: _Group) -> bool:
        """New numbers that follow earlier links beyond the overlap are better left to the network.

        It reads those links in detail, while a link's draw sees them only through its classes.
        """
        shared = sorted(self._covered.intersection(group.columns))
        is_determined = group.size == max(self._singles[c].size for c in group.columns)
        if is_determined or not self._numbers >= set(group.columns) - self._covered:
            return True
        fresh = set(group.columns) - self._covered
        if shared and not any(self._is_coded_by(shared, column) for column in fresh):
            return False
        by_overlap = self._attracted(self._joined(shared).codes, shared) if shared else {}
        return not any(
            column in self._covered and pull - by_overlap.get(column, 0) > _MIN_TELLING_PULL
            for column, pull in self._attracted(group.codes, group.columns).items()
        )

    def _is_coded_by(self, keys: list[int], column: int) -> bool:
        """Whether each key has a few scattered values. A measurement has a stretch of them."""
        codes = self._singles[column].codes
        starts = self._joined(keys).codes.astype(np.int64) * (int(codes.max()) + 1)
        pairs, shuffled = np.unique(starts + codes), np.unique(starts + np.roll(codes, 1))
        return bool(len(shuffled) >= 3 * len(pairs) and np.median(np.diff(pairs)) > 2)

    def _extend(self, group: _Group, column: int) -> _Group | None:
        """The group with one more column, if that column is linked to it."""
        single = self._singles[column]
        grown = self._group([*group.columns, column], join(group.codes, single.codes))
        coarse, fine = sorted((group, single), key=lambda part: part.size)
        repeats = grown.lonely <= _LONELY and grown.withheld <= _WITHHELD
        members = (self._singles[c] for c in grown.columns)
        if not all(
            self._spares_minority(grown, m) and self._keeps_values(grown, m) for m in members
        ):
            return None
        if (
            grown.size <= fine.size + self._evidence.handful
            and (repeats or not self._measurements.issuperset(fine.columns))
            and determines(self._evidence, fine.codes, coarse.codes)
        ):
            return grown
        if not repeats:
            return None
        shuffled_size = join(group.codes, np.roll(single.codes, 1)).max() + 1
        is_sparse = shuffled_size >= max(_MIN_SHUFFLE_GROWTH * grown.size, grown.size + 10)
        return grown if is_sparse else None

    def _spares_minority(self, group: _Group, member: _Group) -> bool:
        """Whether the member's rarer values would survive, such as the frauds among payments."""
        tally = self._evidence.tallies[member.columns[0]]
        lonely_values = member.codes[group.lonely_rows]
        n_lost = (lonely_values != tally.rows.argmax()).sum()
        is_measured = member.columns[0] in self._measurements
        limit = _LONELY_IN_MINORITY if is_measured or member.size == 2 else _LONELY_WHEN_DETERMINED
        return bool(n_lost <= limit * (tally.rows.sum() - tally.rows.max()))

    def _keeps_values(self, group: _Group, member: _Group) -> bool:
        """Whether the member's common values would survive, as an airline of rare aircraft."""
        tally = self._evidence.tallies[member.columns[0]]
        is_lost = tally.held_only_by(group.is_withheld) & (tally.identities >= _COMMON_HOLDERS)
        shares = tally.rows * is_lost / tally.rows.sum()
        return bool(shares.max() <= _ERASED_OF_ONE and shares.sum() <= _ERASED)

    def _fits_chain(self, columns: list[int]) -> bool:
        shared = self._covered.intersection(columns)
        return not shared or any(shared <= set(group) for group in self._drawn)

    def _joined(self, columns: list[int]) -> _Group:
        if len(columns) == 1:
            return self._singles[columns[0]]
        return self._group(columns, join_all([self._singles[column].codes for column in columns]))

    def _group(self, columns: list[int], codes: Ints) -> _Group:
        identities = self._evidence.identities.count(codes)
        is_withheld = (identities < self._evidence.least_holders(columns))[codes]
        lonely_rows = np.flatnonzero((identities < MIN_SHARED)[codes])
        return _Group(columns, codes, int((identities > 0).sum()), lonely_rows, is_withheld)
