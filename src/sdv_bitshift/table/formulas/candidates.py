"""Formulas that might give a column, each fitted on the search's rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.fields.grids import finest_step, round_units
from sdv_bitshift.table.formulas.regression import Pool, fit, term_cost
from sdv_bitshift.table.formulas.screens import calendar_steps, shares
from sdv_bitshift.table.rounding import significant_digits
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.terms import MINUTES_PER_DAY, Term

MIN_ROWS = 30
"""Fewer cannot tell a formula from a coincidence among many terms."""
_MOST_VARIANCE_LEFT = 0.5
"""A formula that leaves more is not worth a robust fit."""
_NEARLY_EXACT = 0.005
"""The share of the variance that coarse rounding or a few typos leave."""
_FLOAT32_ERROR = 1e-6
"""Relative. Many tables were once computed in single precision."""
_MAX_FACTOR_COLUMNS = 5
"""Products and ratios are tried among this many columns, which makes about 70 terms."""
_POWERS = 0.1, 6
"""Beyond these, a product of powers only imitates some other function."""
_MAX_DATES = 6
"""Parts, ages and trends are tried for this many dates, as the pairs grow with the square."""
_DATE_PARTS = ("year", "month", "day", "day_of_year", "decimal_year")
_TIME_PARTS = ("midnight", "time", "hour", "minute")


class Candidates:
    """``cells`` are ``(n_columns, n_rows)``. Only the columns in ``measures`` are numbers."""

    def __init__(
        self, cells: Floats, measures: dict[int, str], clocks: set[int], dates: list[list[int]]
    ) -> None:
        """``clocks`` hold times such as 1359. ``dates`` are columns of a year, month and day."""
        self.cells, self.measures, self._clocks, self._date_parts = cells, measures, clocks, dates
        self.values = {c: np.unique(cells[c][~np.isnan(cells[c])]) for c in measures}
        self.columns = sorted((c for c in measures if len(self.values[c]) > 1), key=self._fineness)
        """Those that vary, the coarsest first."""
        self.dates = [c for c in self.columns if measures[c] == "date"][-_MAX_DATES:]
        self._rank = {column: rank for rank, column in enumerate(self.columns)}
        self._found: dict[tuple[object, ...], tuple[Formula, Flags] | None] = {}

    @cached_property
    def steps(self) -> dict[int, float]:
        """Each column's resolution, or 0 where it has all the digits of a float."""
        return {
            column: min(finest_step(values, round_units(self.measures[column])), 1.0)
            if len(values)
            else 0.0
            for column, values in self.values.items()
        }

    def sums(self, column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
        yield from self._search(self._levels, Term([column]), banned, rows)
        if column in self._clocks:
            yield from self._search(self._levels, Term([column], "minutes"), banned, rows)

    def in_logs(self, column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
        if self.has_log(column):
            yield from self._search(self._logs, Term([column], "log"), banned, rows)

    def of_logs(self, column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
        yield from self._search(self._logs, Term([column]), banned, rows)

    def products(self, column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
        """A sum of logarithms, as the product of powers that it is."""
        for formula in self.in_logs(column, banned, rows):
            sizes, functions = np.abs(formula.factors), {term.function for term in formula.terms}
            is_plausible = _POWERS[0] <= sizes.min() and sizes.max() <= _POWERS[1]
            if functions == {"log"} and len(sizes) <= _MAX_FACTOR_COLUMNS and is_plausible:
                term = Term(formula.columns[:-1], powers=formula.factors.tolist())
                yield from self._search(Pool([term], self.cells), Term([column]), banned, rows)

    def mixed(self, column: int, banned: set[int], rows: Flags) -> Iterator[Formula]:
        """Sums of products, ratios and logarithms of the few columns that tell the most."""
        target, ranked, least_left = Term([column]), [], 1.0
        for pool, own in (
            (self._levels, target),
            (self._logs, target),
            (self._logs, Term([column], "log")),
        ):
            if (usable := rows & ~np.isnan(values := own(self.cells))).sum() >= MIN_ROWS:
                chosen, left = pool.select(values, usable, banned | {column})
                ranked += [
                    (turn, c) for turn, i in enumerate(chosen) for c in pool.terms[i].columns
                ]
                least_left = min(least_left, left)
        few = [c for c in dict.fromkeys(c for _, c in sorted(ranked)) if self.measures[c] != "date"]
        if least_left > _MOST_VARIANCE_LEFT / 2 or not (few := few[:_MAX_FACTOR_COLUMNS]):
            return
        if terms := list(shares(self.cells, column, few)):
            yield from self._search(Pool(terms, self.cells), target, banned, rows)
        yield from self._search(Pool(_mixed_terms(few), self.cells), target, banned, rows)

    def is_promising(self, column: int, banned: set[int], rows: Flags) -> bool:
        """Whether a sum or a product may be exact in these rows. It costs far less than a fit."""
        own = [
            (self._levels, Term([column])),
            *[(self._logs, Term([column], "log"))] * self.has_log(column),
        ]
        for pool, target in own:
            values = target(self.cells)
            usable = rows & ~np.isnan(values)
            if usable.sum() >= MIN_ROWS and pool.select(values, usable, banned)[1] < _NEARLY_EXACT:
                return True
        return False

    def curved(self, formula: Formula, banned: set[int], rows: Flags) -> Iterator[Formula]:
        """A near formula again, with the products and squares of its main terms to choose from."""
        sizes = np.abs(formula.factors) * [np.nanstd(term(self.cells)) for term in formula.terms]
        main = [formula.terms[index].columns[0] for index in np.argsort(-sizes)]
        if few := [c for c in main if self.measures[c] != "date"][:_MAX_FACTOR_COLUMNS]:
            pool = Pool([*formula.terms, *_mixed_terms(few)], self.cells)
            yield from self._search(pool, formula.target, banned, rows)

    def finished(self, formula: Formula) -> Formula:
        """With the tolerance of its target's rounding, and the coarsest terms first."""
        column, target = formula.columns[-1], formula.target
        order = np.argsort([self._rank.get(t.columns[0], -1) for t in formula.terms], kind="stable")
        terms, step = [formula.terms[index] for index in order], self.steps[column]
        formula = Formula.of(target, terms, formula.factors[order], formula.constant)
        if target.function == "log":
            return replace(formula, tolerance=1e-9)
        relative = max(1e-13 if step else _FLOAT32_ERROR, self._relative_steps[column])
        # A little over half a step, for factors that are only estimates.
        tolerance = 0.52 * step or relative * self.spread(column)
        period = self._period(target)
        slack = (tolerance + relative * float(np.abs(self.values[column]).mean())) / 30
        formula.constant *= abs(formula.constant) > slack
        return replace(formula, tolerance=tolerance, relative_tolerance=relative, period=period)

    def spread(self, column: int) -> float:
        """What rounding errors are measured by. A few huge values do not excuse the small ones."""
        values = self.values[column]
        return float(min(values.std(), 100 * np.quantile(np.abs(values[values != 0]), 0.1)))

    def date_parts(self, column: int) -> list[Term]:
        parts = _DATE_PARTS + _TIME_PARTS * (self.steps[column] < 1)
        return [Term([column], part) for part in parts if self.measures[column] == "date"]

    def _search(self, pool: Pool, target: Term, banned: set[int], rows: Flags) -> Iterator[Formula]:
        """The best terms for all the rows, then for those that fit, if outliers may have misled."""
        values, period = target(self.cells), self._period(target)
        rows = rows & ~np.isnan(values)
        for _ in range(2):
            if rows.sum() < MIN_ROWS:
                return
            chosen, left = pool.select(values, rows, banned | set(target.columns))
            if not chosen or (left > _MOST_VARIANCE_LEFT and not period):
                return
            terms = [pool.terms[index] for index in chosen]
            key = (
                rows.tobytes(),
                *(
                    (t.function, *t.columns, None, *t.powers, *t.constants)
                    for t in [target, *terms]
                ),
            )
            if key not in self._found:
                cost = term_cost(int(rows.sum()), len(pool.terms))
                self._found[key] = None
                if fitted := fit(pool.values[chosen], values, rows, period, cost):
                    kept = [terms[index] for index in fitted.kept]
                    formula = Formula.of(target, kept, fitted.factors, fitted.constant)
                    self._found[key] = self.finished(formula), fitted.inliers
            if (found := self._found[key]) is None:
                return
            formula, inliers = found
            yield formula
            residuals = formula.residuals(self.cells[formula.columns])
            if period:  # Unwrap the target.
                values = formula.value(self.cells) + residuals
            elif np.nanvar(residuals[rows]) <= 2 * residuals[inliers].var():
                return
            rows = rows & inliers

    @cached_property
    def _relative_steps(self) -> dict[int, float]:
        """The most that a column's last significant digit is worth, or 0."""
        digits = {column: significant_digits(values) for column, values in self.values.items()}
        return {column: 10.0 ** (1 - n) if n else 0.0 for column, n in digits.items()}

    @cached_property
    def _levels(self) -> Pool:
        terms = [Term([column]) for column in self.columns]
        terms += [Term([column], "minutes") for column in self._clocks]
        terms += [Term(columns, "date") for columns in self._date_parts]
        terms += [part for column in self.dates for part in self.date_parts(column)]
        for pair in combinations(self.dates, 2):
            ordered = sorted(pair, key=lambda column: self.values[column].mean())
            terms += [Term(ordered, function) for function in ("years_between", "months_between")]
        numbers = [column for column in self.columns if column not in self.dates]
        return Pool([*terms, *calendar_steps(self.cells, self.dates, numbers)], self.cells)

    @cached_property
    def _logs(self) -> Pool:
        return Pool([Term([c], "log" * self.has_log(c)) for c in self.columns], self.cells)

    def has_log(self, column: int) -> bool:
        cells = self.cells[column]
        is_amount = self.measures[column] in ("number", "duration") and column not in self._clocks
        return bool(
            is_amount
            and len(self.values[column]) > 2
            and (cells > 0).sum() > 2 * (cells <= 0).sum()
        )

    def _period(self, target: Term) -> float:
        is_time = target.function == "minutes" or self.measures[target.columns[0]] == "time of day"
        return float(MINUTES_PER_DAY * is_time)

    def _fineness(self, column: int) -> tuple[int, bool, int, float]:
        """As a target, a column with few decimals or values, or a spike, cannot take up any sum."""
        values = self.values[column]
        decimals = next((d for d in range(6) if (values.round(d) == values).all()), 6)
        is_smooth = (
            np.unique(self.cells[column], return_counts=True)[1][: len(values)].max()
            < 0.1 * self.cells.shape[1]
        )
        return (
            decimals,
            bool(is_smooth),
            int(np.log10(len(values)) * 2),
            float(np.nanstd(self.cells[column])),
        )


def _mixed_terms(few: list[int]) -> list[Term]:
    simple = [Term([c], function) for function in ("", "log", "log1p") for c in few]
    products = [Term(list(group)) for size in (2, 3) for group in combinations(few, size)]
    products += [Term([c], powers=[power]) for c in few for power in (2, -1)]
    products += [Term(list(pair), powers=[1, -1]) for pair in permutations(few, 2)]
    return simple + products
