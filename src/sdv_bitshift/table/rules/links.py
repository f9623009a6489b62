"""Links: columns that only occur in known combinations, and the counts that they are drawn from."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import find_indices, join, join_all, sorted_codes
from sdv_bitshift.table.counts import MIN_IDENTITIES, RealRows, Tally
from sdv_bitshift.table.fields.pieces import nearest_piece
from sdv_bitshift.table.raking import rake
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import Rule


@dataclass(eq=False)
class Link(Rule, kind="link"):
    title = "link"
    makes_codes = True

    combinations: Floats
    """``(len(columns), n_combinations)``, sorted. Only those that may be stored."""

    def holds(self, cells: Floats) -> Flags:
        return self.match(cells, list(range(len(self.columns))))[1] >= 0

    def describe(self, names: list[str]) -> str:
        return f"{', '.join(names)} are linked"

    def match(self, cells: Floats, indices: list[int]) -> tuple[Ints, Ints]:
        """Number the keys that the columns at ``indices`` form, of which ``cells`` are rows.

        Returns each combination's key, and each row's, or -1 where no combination has it.
        """
        n_combinations = self.combinations.shape[1]
        stacked = [np.zeros(n_combinations + cells.shape[1], dtype=np.int64)]
        for index, column in zip(indices, cells, strict=True):
            codes, values = self._coded[index]
            stacked.append(np.append(codes, find_indices(values, column)) + 1)
        stored, asked = np.split(join_all(stacked), [n_combinations])
        return stored, np.where(asked > stored.max(), -1, asked)

    def n_values(self, index: int) -> int:
        return len(self._coded[index][1])

    def coarser(self, indices: list[int]) -> list[int]:
        """Without the column that has the most values, the likeliest to be unknown."""
        return sorted(indices, key=self.n_values)[:-1]

    @cached_property
    def _coded(self) -> list[tuple[Ints, Floats]]:
        return [sorted_codes(column) for column in self.combinations]


@dataclass(eq=False)
class Determines(Rule, kind="determines rule"):
    """The first column fixes the second. The link that has them both keeps this rule."""

    title = "determines"

    def holds(self, cells: Floats) -> Flags:
        """Whether each row has the value that is usual, among these rows, for its first cell."""
        return is_usual(*(sorted_codes(column)[0] for column in cells))

    def describe(self, names: list[str]) -> str:
        return f"{names[0]} determines {names[1]}"


def is_usual(cause: Ints, effect: Ints) -> Flags:
    pairs = join(cause, effect)
    counts = np.bincount(pairs)
    cause_of_pair = np.empty(len(counts), dtype=np.int64)
    cause_of_pair[pairs] = cause
    usual_pair = np.zeros(cause.max() + 1, dtype=np.int64)
    np.maximum.at(usual_pair, cause_of_pair, counts * len(counts) + np.arange(len(counts)))
    return pairs == (usual_pair % len(counts))[cause]


def determines(evidence: Evidence, cause: Ints, effect: Ints) -> bool:
    exceptions = int((~is_usual(cause, effect)).sum())
    return exceptions <= evidence.handful and evidence.is_beyond_chance(
        exceptions, int((~is_usual(cause, np.roll(effect, 1))).sum())
    )


def find_determined(evidence: Evidence, group: list[int]) -> list[Determines]:
    tallies = evidence.tallies
    return [
        Determines([cause, effect], 0)
        for cause, effect in permutations(group, 2)
        if len(tallies[cause].values) + evidence.handful >= len(tallies[effect].values)
        and determines(evidence, tallies[cause].codes, tallies[effect].codes)
    ]


def store_links(
    groups: list[list[int]], table: RealRows, lawful: list[Flags], rng: np.random.Generator
) -> list[tuple[Link, Ints]]:
    """Each group's link, with each row's index among its combinations, or -1.

    ``lawful`` marks, for each group, the rows that break no rule within it.
    """
    tallies = table.tallies
    codes = [join_all([tallies[column].codes for column in group]) for group in groups]
    kept = [
        rows & table.storable_rows(group, code, rng)
        for group, code, rows in zip(groups, codes, lawful, strict=True)
    ]
    _drop_dead_ends(groups, tallies, kept)
    links = []
    for group, code, rows in zip(groups, codes, kept, strict=True):
        if not rows.any():
            continue
        example = np.full(code.max() + 1, -1)
        example[code[rows]] = np.flatnonzero(rows)
        example = example[example >= 0]
        example = example[np.lexsort([tallies[column].codes[example] for column in group[::-1]])]
        index = np.full(code.max() + 1, -1)
        index[code[example]] = np.arange(len(example))
        stored = table.cells(group, example)
        links.append((Link(group, int((~rows).sum()), stored), index[code]))
    return links


def _drop_dead_ends(groups: list[list[int]], tallies: list[Tally], kept: list[Flags]) -> None:
    """Drop the combinations that an overlapping link could not complete."""
    overlaps = [
        (first, second, join_all([tallies[column].codes for column in sorted(shared)]))
        for first, second in combinations(range(len(groups)), 2)
        if (shared := set(groups[first]) & set(groups[second]))
    ]
    before = None
    while before != (before := sum(rows.sum() for rows in kept)):
        for first, second, keys in overlaps:
            for one, other in ((first, second), (second, first)):
                kept[one] &= (np.bincount(keys, kept[other]) > 0)[keys]


def combination_weights(link: Link, counts: Ints, table: RealRows) -> Floats:
    """Weights near ``counts`` that give each value the share it has in the table."""
    targets = []
    for column, cells in zip(link.columns, link.combinations, strict=True):
        tally = table.tallies[column]
        codes = find_indices(tally.values, cells)
        is_stored = np.bincount(codes, minlength=len(tally.rows)) > 0
        targets.append(
            (codes, _stored_rows(tally, is_stored, is_number=column in table.quantities))
        )
    return rake(counts.astype(np.float64), sorted(targets, key=lambda pair: -len(pair[1])), 5)


def _stored_rows(tally: Tally, is_stored: Flags, *, is_number: bool) -> Floats:
    """The rows of any other value go to the nearest stored number, or to the rarest categories."""
    wanted = np.where(is_stored, tally.rows, 0.0)
    if is_number and len(kept := np.flatnonzero(is_stored & ~np.isnan(tally.values))):
        lost = np.flatnonzero(~is_stored & ~np.isnan(tally.values))
        nearest = kept[nearest_piece(tally.values[kept], tally.values[kept], tally.values[lost])]
        wanted += np.bincount(nearest, tally.rows[lost], len(wanted))
    limit = max(2 * MIN_IDENTITIES, np.quantile(wanted[wanted > 0], 0.2))
    rare = np.where(wanted <= limit, wanted, 0)
    return wanted + rare * (tally.rows.sum() - wanted.sum()) / rare.sum()
