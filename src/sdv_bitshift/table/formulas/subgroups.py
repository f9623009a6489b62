"""Rules for a part of the rows: where a tie always holds, and what a subgroup's number is."""

from collections.abc import Callable, Iterator

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.formulas.candidates import MIN_ROWS
from sdv_bitshift.table.formulas.search import FEW_VALUES
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula

_MAX_SUBGROUPS = 400
"""Bounds the pairs of subgroups that are tried for each tie."""


class Subgroups:
    """The rows that have one value of a column with few values. The largest come first."""

    def __init__(self, evidence: Evidence, spell: Callable[[int, float], str]) -> None:
        """``spell`` gives a column's cell in the user's words."""
        self._evidence, self._spell = evidence, spell
        found = [
            (len(tally.values), -tally.rows[code], column, code)
            for column, tally in enumerate(evidence.tallies)
            if 1 < len(tally.values) <= FEW_VALUES
            for code in np.flatnonzero((tally.identities >= MIN_ROWS) & ~np.isnan(tally.values))
        ]
        self._keys = [(column, code) for *_, column, code in sorted(found)[:_MAX_SUBGROUPS]]

    def rows(self, n_rows: int) -> Flags:
        """``(n_subgroups, n_rows)``, for the evidence's first rows."""
        members = [self._evidence.tallies[c].codes[:n_rows] == code for c, code in self._keys]
        return np.array(members, dtype=bool).reshape(len(self._keys), n_rows)

    def where_it_holds(self, formula: Formula, residuals: Floats) -> Iterator[Formula]:
        """The formula as a rule of the subgroups, or pairs of them, that hold most of its rows."""
        members = self.rows(len(residuals)).astype(np.float32)
        is_tied, is_broken = residuals == 0, np.abs(residuals) > 0
        broken = (members * is_broken) @ members.T
        is_pure = broken <= self._evidence.handful * len(residuals) / len(self._evidence) + 0.5
        left = is_tied
        while len(members):
            # A pair must do clearly better than a single subgroup, which lies on the diagonal.
            covered = (members * left) @ members.T * is_pure * (0.8 + 0.2 * np.eye(len(members)))
            first, second = np.unravel_index(covered.argmax(), covered.shape)
            if covered[first, second] < max(MIN_ROWS, is_tied.sum() / 5):
                return
            left = left & ~(members[first] * members[second] > 0)
            keys = dict(self._keys[index] for index in sorted({first, second}))
            cells = [self._evidence.tallies[column].values[code] for column, code in keys.items()]
            spelled = list(map(self._spell, keys, cells, strict=True))
            rule = formula.within(list(keys), np.array(cells), spelled)
            if len(set(rule.columns)) == len(rule.columns) and self._evidence.supports(rule):
                yield rule
