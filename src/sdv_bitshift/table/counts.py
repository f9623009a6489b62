"""The real rows, who they belong to, and how many identities a stored value must rest on.

Models and searches read real rows only through these classes, none of which is ever saved.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import join, join_all, sorted_codes

MIN_IDENTITIES = 5
"""Statistics are stored only over at least this many identities."""
MIN_SHARED = 2
"""A combination or an exact number is stored only if at least this many identities share it."""


@dataclass(frozen=True)
class Identities:
    originals: Flags
    """The rows that are not mere copies of an earlier row."""
    owners: list[Ints]
    """For each column that names people or things, who owns each row."""
    groups: Ints
    """Rows with one number here must not be split between training and validation."""

    @classmethod
    def find(cls, columns: Sequence[Ints], owners: list[Ints], rng: np.random.Generator) -> Self:
        rows = join_all([*columns, *owners])
        multiplicity = np.bincount(rows)
        groups = rows
        if len(multiplicity) == len(rows):
            originals = np.ones(len(rows), dtype=bool)
        else:
            repeat = pd.Series(rows).groupby(rows).cumcount().to_numpy()
            originals = repeat == 0
            if not owners and _repeats_by_nature(columns, multiplicity, rng):
                copies = int(np.gcd.reduce(multiplicity))
                # A few rows that all repeat equally often are a balanced design, not copies.
                copies = copies if len(multiplicity) >= 100 or copies < MIN_IDENTITIES else 1
                originals, groups = repeat % copies == 0, join(rows, repeat // copies)
        return cls(originals, owners, max(owners, key=np.max, default=groups))

    def count(self, codes: Ints, n_codes: int = 0) -> Ints:
        """How many identities hold each code: the fewest, by any way of counting."""
        n_codes = max(n_codes, int(codes.max(initial=-1)) + 1)
        counts = np.bincount(codes[self.originals], minlength=n_codes)
        for owner in self.owners:
            holdings = pd.unique(owner.astype(np.int64) * n_codes + codes) % n_codes
            counts = np.minimum(counts, np.bincount(holdings, minlength=n_codes))
        return counts

    def total(self) -> int:
        return int(self.count(np.zeros(len(self.originals), dtype=np.int64))[0])

    def select(self, rows: Ints) -> "Identities":
        return Identities(self.originals[rows], [o[rows] for o in self.owners], self.groups[rows])


@dataclass(frozen=True)
class Tally:
    """A column's distinct cells, sorted with NaN last, and who holds them."""

    codes: Ints
    values: Floats
    rows: Ints
    identities: Ints

    @classmethod
    def of(cls, codes: Ints, values: Floats, identities: Identities) -> Self:
        return cls(
            codes,
            values,
            np.bincount(codes, minlength=len(values)),
            identities.count(codes, len(values)),
        )

    @classmethod
    def of_cells(cls, cells: Floats, identities: Identities) -> Self:
        return cls.of(*sorted_codes(cells), identities)

    @property
    def is_common(self) -> Flags:
        """Whether statistics may be stored about each value."""
        return self.identities >= MIN_IDENTITIES

    @property
    def cells(self) -> Floats:
        return self.values[self.codes]


@dataclass(frozen=True)
class RealRows:
    """A tally for each field."""

    tallies: list[Tally]
    identities: Identities

    def __len__(self) -> int:
        return len(self.identities.originals)

    def cells(self, fields: Iterable[int], rows: slice | Ints = slice(None)) -> Floats:
        """``(n_fields, n_rows)``."""
        return np.stack([self.tallies[f].values[self.tallies[f].codes[rows]] for f in fields])

    def select(self, rows: Ints) -> "RealRows":
        identities = self.identities.select(rows)
        tallies = [Tally.of(tally.codes[rows], tally.values, identities) for tally in self.tallies]
        return RealRows(tallies, identities)


def _repeats_by_nature(
    columns: Sequence[Ints], multiplicity: Ints, rng: np.random.Generator
) -> bool:
    """Whether the table is so coarse that different people often have equal rows."""
    n_rows = multiplicity.sum()
    if len(columns) == 1 or (len(columns) <= 3 and n_rows >= 4 * len(multiplicity)):
        return True
    if n_rows < 2 * len(multiplicity):
        return False
    return bool(n_rows >= 2 * (join_all([rng.permutation(c) for c in columns]).max() + 1))
