"""A number is another one times a rate that a category fixes, as a tax is by its state."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.codes import find_twins
from sdv_bitshift.table.formulas.candidates import Candidates
from sdv_bitshift.table.rounding import simplest
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.terms import Term

_LEAST_RATES, _MAX_RATES = 3, 64
"""Ties serve for two rates. Each further one is a rule to check in every row."""
_MOST_VARIANCE_LEFT = 0.02
"""Of a logarithm within the categories. The rounding of small amounts leaves some."""
_LEAST_SHARE = 0.8
"""Of the rows. The others, of rare categories, are left to the network."""
_SCREENING_PAIRS, _MAX_TRIALS = 200, 100
"""These bound the time on a wide table."""


class Rates:
    def __init__(
        self, evidence: Evidence, candidates: Candidates, spell: Callable[[int, float], str]
    ) -> None:
        """``spell`` gives a column's cell in the user's words."""
        self._evidence, self._candidates, self._spell = evidence, candidates, spell

    def find(self, is_open: Callable[[list[int]], bool]) -> Iterator[list[Formula]]:
        """For each column that has rates, a formula for each category. The finest go first.

        ``is_open`` says whether the last of some columns may still follow from the others.
        """
        columns = [c for c in reversed(self._candidates.columns) if c not in self._candidates.dates]
        with np.errstate(divide="ignore"):
            logs = np.log(np.abs(self._candidates.cells[columns]))
        overall, suspects = _variances_left(logs, np.zeros(logs.shape[1], dtype=np.int64)), []
        for key, tally in enumerate(self._evidence.tallies):
            if _LEAST_RATES <= len(tally.values) <= _MAX_RATES:
                left = _variances_left(logs, tally.codes[: logs.shape[1]])
                pairs = np.argwhere((left < _MOST_VARIANCE_LEFT) & (left < overall / 2))
                suspects += [(left[t, s] / overall[t, s], t, s, key) for t, s in pairs.tolist()]
        for target, source, key in sorted(own[1:] for own in sorted(suspects)[:_MAX_TRIALS]):
            named = [key, columns[source], columns[target]]
            if len(set(named)) == len(named) and is_open(named) and (found := self._fit(*named)):
                yield found

    def _fit(self, key: int, source: int, target: int) -> list[Formula]:
        evidence, tally = self._evidence, self._evidence.tallies[key]
        plain = Formula.of(Term([target]), [Term([source])], np.ones(1), 0)
        plain = self._candidates.finished(plain)
        amounts, bases = evidence.cells([target, source])
        rows = np.flatnonzero(~np.isnan(amounts + bases) & (bases != 0))
        rates = amounts[rows] / bases[rows]
        slack = (plain.tolerance + plain.relative_tolerance * abs(amounts[rows])) / abs(bases[rows])
        ends = pd.DataFrame(
            {"low": rates - slack, "high": rates + slack, "code": tally.codes[rows]}
        )
        ends = ends.groupby("code").agg({"low": "max", "high": "min"})
        ends = ends[
            (ends.low <= ends.high) & (tally.is_common & ~np.isnan(tally.values))[ends.index]
        ]
        found, n_rows = [], 0
        for code, low, high in ends.itertuples():
            if rate := simplest(low, high):
                formula = replace(plain, factors=np.array([rate]))
            else:
                formula = replace(plain, columns=[target], terms=[], factors=np.empty(0))
            cell = tally.values[code]
            formula = formula.within([key], np.array([cell]), [self._spell(key, cell)])
            if evidence.supports(formula):
                found.append(replace(formula, is_keyed=True))
                n_rows += int((tally.codes[rows] == code).sum())
        n_rates = len({tuple(formula.factors) for formula in found})
        return found if n_rates >= _LEAST_RATES and n_rows >= _LEAST_SHARE * len(rows) else []


def _variances_left(logs: Floats, codes: Ints) -> Floats:
    """Of each column between rows with one code, the share that its ratio to each other has."""
    first, second = find_twins(codes, _SCREENING_PAIRS)
    with np.errstate(all="ignore"):
        steps = logs[:, first] - logs[:, second]
        is_there = np.isfinite(steps)
        steps = np.where(is_there, steps, 0)
        squares = steps**2 @ is_there.T.astype(np.float64)
        left: Floats = (squares + squares.T - 2 * steps @ steps.T) / squares
    return left.clip(min=0)
