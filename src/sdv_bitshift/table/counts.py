"""The real rows, who they belong to, and how many identities a stored value must rest on.

Models and searches read real rows only through these classes, none of which is ever saved.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.codes import join, join_all, sorted_codes

MIN_IDENTITIES = 5
"""Nothing is stored that rests on fewer identities."""
_THRESHOLD_SPREAD = 4
"""Each value's own threshold is drawn from this many counts, 5 to 8. A fixed one would tell
whoever knows of four holders whether the fifth is in the table."""
USUAL_THRESHOLD = MIN_IDENTITIES + _THRESHOLD_SPREAD // 2
"""A value with fewer holders is withheld at least half of the time."""
MIN_TABLE_IDENTITIES = 2 * MIN_IDENTITIES
"""With fewer, not even two values of a column could be kept."""
MIN_SHARED = 2
"""A combination of public values is stored if it repeats at all."""
_ENOUGH_ROWS = 1_000
"""To find a few identities among. Looking no further can only count too few."""
_FEW_VALUES = 12
"""A column with no more values than this tells little of who a row is."""


def may_store(identities: Ints, rng: np.random.Generator) -> Flags:
    """Whether each of several values, which have this many holders, may itself be stored."""
    return identities >= MIN_IDENTITIES + rng.integers(_THRESHOLD_SPREAD, size=len(identities))


@dataclass(frozen=True)
class Identities:
    originals: Flags
    """The rows that are not mere copies of an earlier row."""
    owners: list[Ints]
    """For each column that names people or things, who owns each row."""
    groups: Ints
    """Rows with one number here must not be split between training and validation."""

    @classmethod
    def find(
        cls,
        columns: Sequence[tuple[Ints, Floats]],
        is_quantity: Sequence[bool],
        owners: list[Ints],
        rng: np.random.Generator,
    ) -> Self:
        """``columns`` are as ``sorted_codes`` gives them. Equal rows are one, unless by nature."""
        rows = join_all([*(codes for codes, _ in columns), *owners])
        multiplicity, groups = np.bincount(rows), rows
        originals = np.ones(len(rows), dtype=bool)
        if len(multiplicity) < len(rows):
            repeat = pd.Series(rows).groupby(rows).cumcount().to_numpy()
            copies = int(np.gcd.reduce(multiplicity))
            # A few rows that all repeat equally often are a balanced design, not copies.
            copies = copies if len(multiplicity) >= 100 or copies < MIN_IDENTITIES else 1
            is_natural = np.full(len(rows), False)
            if not owners:
                is_natural = _are_blank(columns, is_quantity)
                is_natural |= _repeats_by_nature(columns, is_quantity, multiplicity // copies, rng)
            originals = np.where(is_natural, repeat % copies, repeat) == 0
            groups = join(rows, repeat // copies * is_natural)
        repeating = [owner for owner in owners if owner.max() + 1 < len(rows)]
        return cls(originals, repeating, max(repeating, key=np.max, default=groups))

    def count(self, codes: Ints, n_codes: int = 0) -> Ints:
        """How many identities hold each code: the fewest, by any way of counting."""
        n_codes = max(n_codes, int(codes.max(initial=-1)) + 1)
        counts = np.bincount(codes[self.originals], minlength=n_codes)
        for owner in self.owners:
            holdings = pd.unique(owner.astype(np.int64) * n_codes + codes) % n_codes
            counts = np.minimum(counts, np.bincount(holdings, minlength=n_codes))
        return counts

    def holdings(self, codes: Ints, chosen: Ints) -> Callable[[int, int], int]:
        """What counts the holders of ``chosen[start:stop]``, exactly up to ``MIN_IDENTITIES``."""
        below = np.append(0, self.count(codes)[chosen].cumsum())
        rows = np.flatnonzero(np.isin(codes, chosen)) if self.owners else chosen[:0]
        rows = rows[np.argsort(codes[rows], kind="stable")]
        starts = np.append(np.searchsorted(codes[rows], chosen), len(rows))

        def holding(start: int, stop: int) -> int:
            some = rows[starts[start] : starts[stop]][:_ENOUGH_ROWS]
            return min([below[stop] - below[start], *(len(set(o[some])) for o in self.owners)])

        return holding

    def total(self) -> int:
        return int(self.count(np.zeros(len(self.originals), dtype=np.int64))[0])

    def select(self, rows: Ints) -> Identities:
        return Identities(self.originals[rows], [o[rows] for o in self.owners], self.groups[rows])


@dataclass(frozen=True)
class Tally:
    """A field's distinct cells, sorted with NaN last, and who holds them."""

    codes: Ints
    values: Floats
    holders: Identities
    storable: Flags
    """Which values may themselves be stored. A gap is no value, so it always may."""

    @classmethod
    def of(cls, codes: Ints, values: Floats, holders: Identities, rng: np.random.Generator) -> Self:
        storable = may_store(holders.count(codes, len(values)), rng) | np.isnan(values)
        return cls(codes, values, holders, storable)

    @classmethod
    def of_cells(cls, cells: Floats, holders: Identities, rng: np.random.Generator) -> Self:
        return cls.of(*sorted_codes(cells), holders, rng)

    @cached_property
    def rows(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def identities(self) -> Ints:
        return self.holders.count(self.codes, len(self.values))

    @property
    def is_common(self) -> Flags:
        """Whether statistics may be stored about each value."""
        return self.storable & (self.identities >= MIN_IDENTITIES)

    @property
    def cells(self) -> Floats:
        return self.values[self.codes]

    def held_only_by(self, rows: Flags) -> Flags:
        """Whether no other row has each value."""
        return np.bincount(self.codes[~rows], minlength=len(self.values)) == 0


@dataclass(frozen=True)
class RealRows:
    """A tally for each field."""

    tallies: list[Tally]
    identities: Identities
    public: frozenset[int] = frozenset()
    """The columns whose values are no secret."""
    quantities: frozenset[int] = frozenset()
    """The columns in which values between the real ones make sense."""

    def __len__(self) -> int:
        return len(self.identities.originals)

    def cells(self, fields: Iterable[int], rows: slice | Ints = slice(None)) -> Floats:
        """``(n_fields, n_rows)``."""
        return np.stack([self.tallies[f].values[self.tallies[f].codes[rows]] for f in fields])

    def has_values(self, field: int) -> bool:
        return not np.isnan(self.tallies[field].values[0])

    def storable_rows(self, columns: list[int], codes: Ints, rng: np.random.Generator) -> Flags:
        """The rows whose combination of these columns, numbered by ``codes``, may be stored."""
        holders = self.identities.count(codes)
        if self.public.issuperset(columns):
            return (holders >= MIN_SHARED)[codes]
        labels = [self.tallies[column] for column in columns if column not in self.quantities]
        return np.all([may_store(holders, rng)[codes], *(t.storable[t.codes] for t in labels)], 0)

    def least_holders(self, columns: list[int]) -> int:
        """About how many identities a combination of these columns needs to be stored."""
        return MIN_SHARED if self.public.issuperset(columns) else USUAL_THRESHOLD

    def select(self, rows: Ints) -> Self:
        identities = self.identities.select(rows)
        tallies = [replace(t, codes=t.codes[rows], holders=identities) for t in self.tallies]
        return replace(self, tallies=tallies, identities=identities)


def _are_blank(columns: Sequence[tuple[Ints, Floats]], is_quantity: Sequence[bool]) -> Flags:
    """The rows with only zeros and gaps in their telling columns, as idle customers have."""
    blank = np.ones(len(columns[0][0]), dtype=bool)
    telling = [(c, n) for c, n in zip(columns, is_quantity, strict=True) if len(c[1]) > _FEW_VALUES]
    for (codes, values), is_number in telling:
        blank &= (np.isnan(values) | ((values == 0) & is_number))[codes]
    return blank & bool(telling)


def _repeats_by_nature(
    columns: Sequence[tuple[Ints, Floats]],
    is_quantity: Sequence[bool],
    multiplicity: Ints,
    rng: np.random.Generator,
) -> bool:
    """Whether the table is so coarse that different people often have equal rows."""
    n_rows, n_distinct = multiplicity.sum(), len(multiplicity)
    # Only a copy repeats a measurement that is different in nearly every distinct row.
    sizes = [len(values) for (_, values), n in zip(columns, is_quantity, strict=True) if n]
    is_measured = len(columns) > 3 and max(sizes, default=0) > max(n_distinct / 2, _FEW_VALUES)
    if len(columns) == 1 or (n_rows >= 4 * n_distinct and not is_measured):
        return True
    shuffled = join_all([rng.permutation(codes) for codes, _ in columns])
    # Unrelated columns would give equal rows too, and about as often.
    return bool(len(shuffled) - shuffled.max() - 1 >= (len(shuffled) - n_distinct) / 2)
