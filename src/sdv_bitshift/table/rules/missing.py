"""A value is missing exactly when another column says so."""

from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.rule import ANYTHING, Bounds, Rule

_SCREENING_ROWS = 500
"""Enough to rule out nearly every pair of columns before all rows are read."""


@dataclass(eq=False)
class Missing(Rule, kind="missing rule"):
    """``columns`` are the one with gaps, then the one that tells where they are."""

    title = "missing"

    signals: Floats
    signal_means_missing: bool

    def holds(self, cells: Floats) -> Flags:
        return np.isnan(cells[0]) == self._must_be_missing(cells[1])

    def describe(self, names: list[str]) -> str:
        return f"{names[1]} tells when {names[0]} is missing"

    def allowed(self, cells: Floats, index: int) -> Bounds:
        high = np.where(self._must_be_missing(cells[1]), np.nan, np.inf)
        return ANYTHING if index else (-high, high)

    def needs_gap(self, cells: Floats, index: int) -> Flags:
        """Where no value of the column at ``index`` would keep the rule."""
        if not index:
            return self._must_be_missing(cells[1])
        is_signalled = np.isnan(cells[0]) == self.signal_means_missing
        return is_signalled & np.isnan(self.signals).all()

    def _must_be_missing(self, cells: Floats) -> Flags:
        is_signal = np.isin(cells, self.signals) | (np.isnan(cells) & np.isnan(self.signals).any())
        return is_signal == self.signal_means_missing


def find_missing(evidence: Evidence, columns: list[int]) -> list[Missing]:
    """For each column with gaps, the simplest other column that tells where they are."""
    rules: list[Missing] = []
    for gappy in columns:
        if not np.isnan(evidence.tallies[gappy].values[-1]):
            continue
        is_missing = np.isnan(evidence.tallies[gappy].cells)
        sides = [np.flatnonzero(is_missing), np.flatnonzero(~is_missing)]
        rarer, commoner = sorted(sides, key=len)
        suspects = [
            _rule(evidence, gappy, teller, rarer, rarer is sides[0])
            for teller in columns
            if teller != gappy and _may_tell(evidence, teller, rarer, commoner)
        ]
        for rule in sorted(suspects, key=lambda rule: len(rule.signals)):
            if evidence.supports(rule):
                if not any(earlier.columns == rule.columns[::-1] for earlier in rules):
                    rules.append(rule)
                break
    return rules


def _may_tell(evidence: Evidence, teller: int, rarer: np.ndarray, commoner: np.ndarray) -> bool:
    """Whether the values that the teller has on either side keep apart, in the first rows."""
    tally = evidence.tallies[teller]
    sides = [tally.codes[rows[:_SCREENING_ROWS]] for rows in (rarer, commoner)]
    if min((~tally.is_common[codes]).sum() for codes in sides) > evidence.handful:
        return False
    counts = [np.bincount(codes, minlength=len(tally.values)) for codes in sides]
    return bool(np.minimum(*counts).sum() <= evidence.handful)


def _rule(
    evidence: Evidence, gappy: int, teller: int, rarer: np.ndarray, rarer_is_missing: bool
) -> Missing:
    tally = evidence.tallies[teller]
    on_rarer_side = np.bincount(tally.codes[rarer], minlength=len(tally.values))
    is_common = tally.is_common
    # Rare values are not listed, so the signals are those of the side that has none of them.
    flip = 2 * on_rarer_side[~is_common].sum() > tally.rows[~is_common].sum()
    is_signal = is_common & ((2 * on_rarer_side > tally.rows) != flip)
    return Missing([gappy, teller], 0, tally.values[is_signal], bool(rarer_is_missing != flip))
