"""Decide which columns follow from which, without cycles.

As in lossless compression, a column is stated as what a formula leaves over wherever that is
shorter than stating it alone. An exact formula leaves nothing, and a tie often leaves nothing.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.formulas.candidates import Candidates
from sdv_bitshift.table.formulas.relations import Relation, RelationSearch
from sdv_bitshift.table.rounding import simplest
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.rule import Rule

FEW_VALUES = 12
"""The network has a class for each of so few values, and needs no arithmetic for them."""
_MAX_FITTED = 15
"""No formula that somebody wrote has more odd factors."""
_MAX_SUBGROUPS = 12
"""Each costs a search of its own."""
_ROUNDING_BIAS = 1e-3
"""Of a factor: a twentieth of a step, in a target of fifty steps."""


class FormulaSearch:
    """``is_wanted`` says whether the user accepts a rule."""

    def __init__(
        self, evidence: Evidence, candidates: Candidates, is_wanted: Callable[[Rule], bool]
    ) -> None:
        self._evidence, self._candidates, self._is_wanted = evidence, candidates, is_wanted
        self._cells = candidates.cells
        self._all_rows = np.ones(self._cells.shape[1], dtype=bool)
        self._children: dict[int, set[int]] = {}
        self._converted: set[int] = set()
        self._refused: list[set[int]] = []
        self.solved: set[int] = set()
        """The columns that an exact rule gives."""

    def add(self, rule: Rule) -> bool:
        """Take a rule that gives its last column, unless it is unwanted or closes a cycle."""
        if not self._is_wanted(rule):
            self._refused.append(set(rule.columns))
        if self._is_refused(rule) or self.closes_cycle(rule.columns):
            return False
        self._connect(rule)
        self.solved.add(rule.columns[-1])
        return True

    def closes_cycle(self, columns: list[int]) -> bool:
        """Whether any of the others follows from the last one."""
        return bool(self._descendants(columns[-1]).intersection(columns[:-1]))

    def exact(self, columns: Collection[int]) -> list[Formula]:
        """Conversions go first, then products, since a sum can be turned to give any column."""
        found, candidates = [], self._candidates

        def conversions(column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
            makers = candidates.sums, candidates.products, candidates.of_logs
            return (f for make in makers for f in make(column, banned, rows) if _is_conversion(f))

        for make in (conversions, candidates.products, candidates.sums, candidates.mixed):
            for column in reversed(candidates.columns):
                if column not in columns or column in self.solved:
                    continue
                # A converted column is as good a predictor as its source, but seldom the true one.
                banned = self._descendants(column)
                bans = dict.fromkeys(map(frozenset, (banned | self._converted, banned)))
                formulas = (f for ban in bans for f in make(column, set(ban), self._all_rows))
                tried = chain.from_iterable(_with_rounder(f, self._cells) for f in formulas)
                if (formula := next(filter(self._is_exact, tried), None)) and self.add(formula):
                    found.append(formula)
                    self._converted.update([column] * _is_conversion(formula))
        return found

    def inexact(
        self, columns: Collection[int], groups: list[Flags], barred: Callable[[int], set[int]]
    ) -> list[Relation]:
        """The greatest gains first. ``groups`` are rows that may have formulas of their own.

        ``barred`` gives the columns that a column's near formula must not name.
        """
        search = RelationSearch(self._evidence, self._candidates, self._is_refused, barred)

        def banned(column: int) -> set[int]:
            return self._descendants(column) | self._converted

        def offer(column: int) -> list[Relation]:
            return search.offer(column, banned(column), groups[:_MAX_SUBGROUPS])

        values = self._candidates.values
        columns = [c for c in reversed(self._candidates.columns) if c in columns]
        columns = [c for c in columns if c not in self.solved and len(values[c]) > FEW_VALUES]
        taken: dict[int, list[Relation]] = {}
        offers = {column: offer(column) for column in columns}
        while offers := {column: own for column, own in offers.items() if own}:
            column = max(offers, key=lambda c: sum(relation.gain for relation in offers[c]))
            sources = {source for r in offers[column] for source in r.formula.columns[:-1]}
            if sources & self._descendants(column):
                offers[column] = offer(column)
                continue
            taken[column] = offers.pop(column)
            if not taken[column][-1].is_tie:
                taken[column][-1] = search.refined(taken[column], banned(column))
            for relation in taken[column]:
                self._connect(relation.formula)
        return list(chain(*taken.values()))

    def _is_exact(self, formula: Formula) -> bool:
        residuals = formula.residuals(self._cells[formula.columns])
        n_rows, n_broken = (~np.isnan(residuals)).sum(), (np.abs(residuals) > 0).sum()
        if (
            n_broken > self._evidence.handful
            or n_rows < (~np.isnan(self._cells[formula.columns[-1]])).sum() / 2
        ):
            return False
        if self._is_turned_around(formula):
            return False
        # Enough fitted factors pass through any few points, however often those repeat.
        n_fitted = (
            np.count_nonzero(formula.factors % 1) + sum(not t.is_column for t in formula.terms) / 2
        )
        n_points = max(len(self._candidates.values[column]) for column in formula.columns)
        return bool(n_fitted <= min(n_points / 10 + 1, _MAX_FITTED)) and self._evidence.supports(
            formula
        )

    def _is_turned_around(self, formula: Formula) -> bool:
        """Whether the sources fit the target's steps too well, and so were made from it.

        Quantity is total over price, but a free total over a free price is no whole number.
        """
        if not (step := self._candidates.steps[formula.columns[-1]]):
            return False
        shifted = {c: np.roll(self._cells[c], n) for n, c in enumerate(formula.columns)}
        values = (np.nan_to_num(formula.value(cells)) / step for cells in (self._cells, shifted))
        real, unrelated = (np.abs(value - value.round()).mean() for value in values)
        return bool(formula.target.function != "log" and real < 0.6 * unrelated - 0.01)

    def _is_refused(self, rule: Rule) -> bool:
        """A rule that the user ignores must not come back turned around, or as a near formula."""
        return any(refused <= set(rule.columns) for refused in self._refused)

    def _connect(self, rule: Rule) -> None:
        for source in rule.columns[:-1]:
            self._children.setdefault(source, set()).add(rule.columns[-1])

    def _descendants(self, column: int) -> set[int]:
        """With the column itself."""
        found, fresh = {column}, {column}
        while fresh := set().union(*(self._children.get(c, ()) for c in fresh)) - found:
            found |= fresh
        return found


def _with_rounder(formula: Formula, cells: Floats) -> list[Formula]:
    """After a rounder twin, if it has one. Halves that are all rounded up bias a fit."""
    reaches = _ROUNDING_BIAS * np.abs(formula.factors)
    ends = zip(formula.factors - reaches, formula.factors + reaches, strict=True)
    factors = np.array([simplest(low, high) for low, high in ends])
    lost = replace(formula, factors=formula.factors - factors, constant=0).value(cells)
    constant = formula.constant + float(np.nanmean(lost))
    constant *= min(abs(constant), abs(formula.constant)) > formula.tolerance / 2
    constant = simplest(constant - formula.tolerance / 20, constant + formula.tolerance / 20)
    is_same = np.array_equal(factors, formula.factors) and bool(constant) == bool(formula.constant)
    return [replace(formula, factors=factors, constant=constant)] * (not is_same) + [formula]


def _is_conversion(formula: Formula) -> bool:
    """Of one whole column, such as another unit or a decimal year."""
    is_single = len(formula.columns) == len(formula.terms) + 1 == 2
    return is_single and formula.terms[0].function in ("", "log", "log1p", "decimal_year")
