"""What every rule offers, and the evidence that any rule needs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import pdtr

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import Identities
from sdv_bitshift.table.fields.codec import Tally

_FALSE_RULE_CHANCE = 1e-4


@dataclass(eq=False)
class Rule(Saved, ABC):
    """``cells`` are always those of the rule's own columns, ``(len(columns), n_rows)``."""

    title: ClassVar[str]

    columns: list[int]
    exceptions: int

    @abstractmethod
    def holds(self, cells: Floats) -> Flags: ...

    @abstractmethod
    def describe(self, names: list[str]) -> str:
        """The rule in words, given the names of its own columns."""

    def repair(self, cells: Floats, place: int) -> Floats:
        """Cells for the column at ``place`` that keep the rule, where the rule knows of any."""
        return cells[place]

    def name(self, all_names: list[str]) -> str:
        return self.describe([all_names[column] for column in self.columns])


@dataclass(frozen=True)
class Evidence:
    """The rows that a search looks at: in random order, and without copies."""

    tallies: list[Tally]
    identities: Identities
    n_identities: int
    rng: np.random.Generator

    @classmethod
    def gather(
        cls, tallies: list[Tally], identities: Identities, max_rows: int, rng: np.random.Generator
    ) -> "Evidence":
        rows = rng.permutation(np.flatnonzero(identities.originals))[:max_rows]
        identities = identities.select(rows)
        tallies = [Tally.of(tally.codes[rows], tally.values, identities) for tally in tallies]
        return cls(tallies, identities, identities.total(), rng)

    @property
    def n_rows(self) -> int:
        return len(self.identities.originals)

    @property
    def handful(self) -> int:
        """The most exceptions that count as typos: 2 in 2,000 rows, 8 in 20,000."""
        return int(math.sqrt(self.n_rows) / 16)

    def cells(self, columns: list[int], rows: slice | Ints = slice(None)) -> Floats:
        return np.stack([self.tallies[c].values[self.tallies[c].codes[rows]] for c in columns])

    def is_beyond_chance(self, exceptions: int, expected: float) -> bool:
        """Whether so few exceptions make a rule, when unrelated columns would give ``expected``."""
        if exceptions > self.handful or expected < 10 * exceptions:
            return False
        independent_share = self.n_identities / self.n_rows
        chance = pdtr(exceptions, expected * independent_share)
        return bool(chance * len(self.tallies) ** 2 < _FALSE_RULE_CHANCE)

    def supports(self, rule: Rule) -> bool:
        """Test the rule on the rows, and on their columns rotated out of step with each other."""
        cells = self.cells(rule.columns)
        exceptions = int((~rule.holds(cells)).sum())
        if exceptions > self.handful:
            return False
        unrelated = np.stack([np.roll(column, place) for place, column in enumerate(cells)])
        return self.is_beyond_chance(exceptions, (~rule.holds(unrelated)).sum())
