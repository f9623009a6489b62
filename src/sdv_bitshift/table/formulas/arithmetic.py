"""All that arithmetic says of a table: formulas, bands, ties and near formulas."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formulas.candidates import Candidates
from sdv_bitshift.table.formulas.rates import Rates
from sdv_bitshift.table.formulas.relations import Relation
from sdv_bitshift.table.formulas.screens import comparisons
from sdv_bitshift.table.formulas.search import FEW_VALUES, FormulaSearch
from sdv_bitshift.table.formulas.subgroups import Subgroups
from sdv_bitshift.table.rounding import roundest
from sdv_bitshift.table.rules.bands import MAX_BANDS, find_bands
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.rule import Rule
from sdv_bitshift.table.rules.terms import Term

_MAX_ROWS = 1_500
"""The search reads this many. What it finds exact is then tested on all the evidence."""
_FEW_LEVELS = 4
"""Comparisons between columns of so few values are left to links."""
_ROUNDING_GAIN = 2.0
"""A formula that gains fewer nats is loose, even if coarse rounding could explain that."""


class Arithmetic:
    """Call ``of_measurements`` before the search for links, and the other two after it."""

    def __init__(
        self,
        evidence: Evidence,
        formats: list[Format],
        measures: dict[int, str],
        dates: Sequence[Rule],
        clocks: Sequence[Rule],
        is_wanted: Callable[[Rule], bool],
    ) -> None:
        self._evidence, self._formats, self._is_wanted = evidence, formats, is_wanted
        self._candidates = Candidates(
            evidence.cells(range(len(formats)), slice(_MAX_ROWS)),
            measures,
            {rule.columns[0] for rule in clocks},
            [rule.columns[::-1] for rule in dates if len(rule.columns) == 3],
        )
        self._search = FormulaSearch(evidence, self._candidates, is_wanted)
        self._date_columns = {c for rule in dates if len(rule.columns) == 3 for c in rule.columns}
        self.solved = self._search.solved

    def of_measurements(self) -> list[Rule]:
        """Exact formulas for columns of many values, and labels that follow such columns."""
        candidates, tallies = self._candidates, self._evidence.tallies
        fine = [c for c in candidates.columns if len(candidates.values[c]) > FEW_VALUES]
        rules: list[Rule] = [*self._search.exact(fine)]
        rules += self._rates(fine)
        terms = [Term([column]) for column in fine if column in self._evidence.quantities]
        for column in fine:
            parts = candidates.date_parts(column)
            terms += [Term([column], "weekday"), *parts] if parts else []
        labels = [c for c, tally in enumerate(tallies) if 1 < len(tally.values) <= MAX_BANDS]
        labels = [c for c in labels if c not in self.solved]
        terms += [Term([*pair], "difference") for pair in combinations(candidates.dates[::-1], 2)]
        numbers = [c for c in candidates.columns if len(candidates.values[c]) > _FEW_LEVELS]
        terms += comparisons(candidates.cells, sorted({*numbers} - {*candidates.dates}), labels)
        bands = find_bands(self._evidence, terms, labels)
        # A month beside a day and a year is better used to give the date, even if hours apart.
        bands = [b for b in bands if not (b.term.is_column and b.columns[-1] in self._date_columns)]
        return rules + list(filter(self._search.add, bands))

    def of_few_values(self, unlinked: set[int]) -> list[Rule]:
        values = self._candidates.values
        return [*self._search.exact({c for c in values if len(values[c]) <= FEW_VALUES} & unlinked)]

    def inexact(
        self, unlinked: set[int], barred: Callable[[int], set[int]]
    ) -> tuple[list[Rule], list[Relation]]:
        """Ties and near formulas, and the rules that they imply."""
        candidates, subgroups = self._candidates, Subgroups(self._evidence, self._spell)
        rules: list[Rule] = []
        groups = list(subgroups.rows(candidates.cells.shape[1]))
        relations = self._search.inexact(unlinked & self._evidence.quantities, groups, barred)
        for relation in relations:
            formula = relation.formula
            residuals = formula.residuals(candidates.cells[formula.columns])
            found = subgroups.where_it_holds(formula, residuals) if relation.is_tie else ()
            rules += filter(self._is_wanted, [*found, *self._within_rounding(relation)])
        return rules, relations

    def _rates(self, fine: list[int]) -> Iterator[Formula]:
        def is_open(columns: list[int]) -> bool:
            is_unsolved = columns[-1] in fine and columns[-1] not in self.solved
            return is_unsolved and not self._search.closes_cycle(columns)

        for formulas in Rates(self._evidence, self._candidates, self._spell).find(is_open):
            # One that the user ignores would bar all that come after it.
            yield from filter(self._search.add, sorted(formulas, key=self._is_wanted, reverse=True))

    def _within_rounding(self, relation: Relation) -> Iterator[Formula]:
        """A sum whose parts were each rounded, as shares are, misses by no more than that."""
        formula, steps = relation.formula, self._candidates.steps
        if formula.title == "sum" and relation.gain > _ROUNDING_GAIN:
            sizes = np.append(np.abs(formula.factors), 1)
            slack = float(sizes @ [steps[column] for column in formula.columns]) / 2
            middle = formula.constant + np.nanmedian(
                formula.residuals(self._candidates.cells[formula.columns])
            )
            constant = roundest(middle - slack / 4, middle + slack / 4)
            rule = replace(
                formula, constant=constant, tolerance=max(slack * 1.01, formula.tolerance)
            )
            if self._evidence.supports(rule):
                yield rule

    def _spell(self, column: int, cell: float) -> str:
        return repr(self._formats[column].write(np.array([cell])).tolist()[0])
