"""The rows that a search for rules looks at, and the test that any rule must pass on them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import pdtr

from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.rules.rule import Rule

_FALSE_RULE_CHANCE = 1e-4
"""For each kind of rule, over all pairs of columns. A false rule spoils every sampled row."""


@dataclass(frozen=True)
class Evidence(RealRows):
    """In random order, and without copies."""

    @classmethod
    def gather(cls, table: RealRows, max_rows: int, rng: np.random.Generator) -> Self:
        rows = table.select(rng.permutation(np.flatnonzero(table.identities.originals))[:max_rows])
        return cls(rows.tallies, rows.identities, rows.public, rows.quantities)

    @cached_property
    def n_identities(self) -> int:
        return self.identities.total()

    @property
    def handful(self) -> int:
        """The most exceptions that count as typos: 2 in 2,000 rows, 8 in 20,000."""
        return int(math.sqrt(len(self)) / 16)

    def is_beyond_chance(self, exceptions: int, expected: float) -> bool:
        """Whether so few exceptions make a rule, when unrelated columns would give ``expected``."""
        if exceptions > self.handful or expected < 10 * exceptions:
            return False
        independent_share = self.n_identities / len(self)
        chance = pdtr(exceptions, expected * independent_share)
        return bool(chance * len(self.tallies) ** 2 < _FALSE_RULE_CHANCE)

    def supports(self, rule: Rule) -> bool:
        """Test the rule on the rows, and on their columns rotated out of step with each other."""
        cells = self.cells(rule.columns)
        exceptions = int((~rule.holds(cells)).sum())
        if exceptions > self.handful:
            return False
        unrelated = np.stack([np.roll(column, index) for index, column in enumerate(cells)])
        return self.is_beyond_chance(exceptions, int((~rule.holds(unrelated)).sum()))
