"""Who the rows belong to. Whatever is stored about a value must rest on enough identities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Ints

MIN_IDENTITIES = 5
"""Statistics are stored only over at least this many identities."""


def join(first: Ints, second: Ints) -> Ints:
    """Number the distinct pairs of two arrays of codes, in order of arrival."""
    return pd.factorize(first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second)[0]


def join_all(columns: Sequence[Ints]) -> Ints:
    """Number the distinct rows of several arrays of codes, in order of arrival."""
    joined, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for codes in columns:
        n_codes = int(codes.max(initial=0)) + 1
        if size * n_codes >= 2**62:
            joined, distinct = pd.factorize(joined)
            size = len(distinct)
        joined, size = joined * n_codes + codes, size * n_codes
    return pd.factorize(joined)[0]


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
