"""A column is a weighted sum of terms in others: in all rows, or in those of a subgroup."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.rules.rule import Bounds, Rule, unless_missing
from sdv_bitshift.table.rules.terms import INVERSES, Term


@dataclass(eq=False)
class Formula(Rule, kind="formula"):
    """``target == constant + factors @ terms`` wherever all are defined.

    The last of ``columns`` is the target's, and the first are those of the subgroup.
    """

    is_equation = True

    target: Term
    terms: list[Term]
    factors: Floats
    constant: float
    tolerance: float
    relative_tolerance: float = 0.0
    period: float = 0.0
    """If not 0, the target wraps around, as a clock does at midnight."""
    subgroup: Floats = field(default_factory=lambda: np.empty(0))
    """The cells that the first columns have in the rows for which this holds."""
    subgroup_words: list[str] = field(default_factory=list)
    is_keyed: bool = False
    """Whether nearly every value of the first column has a formula, so that it is drawn first."""

    @classmethod
    def of(cls, target: Term, terms: list[Term], factors: Floats, constant: float) -> Self:
        sources = dict.fromkeys(column for term in terms for column in term.columns)
        return cls([*sources, *target.columns], 0, target, terms, factors, constant, 0.0)

    @property
    def title(self) -> str:  # type: ignore[override]
        is_plain = all(term.is_column for term in [self.target, *self.terms])
        return "sum" if is_plain and self.terms and not (self.factors % 1).any() else "formula"

    @property
    def sources(self) -> list[int]:
        """A subgroup may be drawn later: the rule then decides which ones are open to the row."""
        return self.columns[0 if self.is_keyed else len(self.subgroup) : -1]

    def plus(self, residual: int) -> Self:
        """With one more term: a field that holds what the formula leaves over."""
        terms, factors = [*self.terms, Term([residual])], np.append(self.factors, 1.0)
        return replace(self, columns=[residual, *self.columns], terms=terms, factors=factors)

    def within(self, columns: list[int], cells: Floats, words: list[str]) -> Self:
        return replace(self, columns=columns + self.columns, subgroup=cells, subgroup_words=words)

    def residuals(self, cells: Floats) -> Floats:
        """The target less the formula, and exactly 0 where that is within the tolerance."""
        known = dict(zip(self.columns, cells, strict=True))
        targets = self.target(known)
        residuals = targets - self.value(known)
        if self.period:
            residuals = (residuals + self.period / 2) % self.period - self.period / 2
        limit = self.tolerance + self.relative_tolerance * np.abs(targets)
        return np.where(np.abs(residuals) <= limit, 0.0, residuals)

    def holds(self, cells: Floats) -> Flags:
        return ~(self._applies(cells) & (np.abs(self.residuals(cells)) > 0))

    def can_solve(self, column: int) -> bool:
        own = [term for term in [self.target, *self.terms] if column in term.columns]
        is_invertible = len(own) == 1 and own[0].function in INVERSES
        return not len(self.subgroup) and (
            is_invertible or np.ptp([t.power_of(column) for t in own]) == 0
        )

    def solve(self, cells: Floats, index: int) -> Floats:
        known, column = dict(zip(self.columns, cells, strict=True)), self.columns[index]
        if column in self.target.columns:
            values = self.value(known)
            solved = self.target.invert(
                values % self.period if self.period else values, column, known
            )
        else:
            with np.errstate(all="ignore"):
                solved = self._solve_source(known, column)
        return np.where(self._applies(cells) & np.isfinite(solved), solved, np.nan)

    def allowed(self, cells: Floats, index: int) -> Bounds:
        solved = np.where(self.holds(cells), np.nan, self.solve(cells, index))
        return unless_missing((solved, solved), solved)

    def describe(self, names: list[str]) -> str:
        by_column = dict(zip(self.columns, names, strict=True))
        parts = [
            (factor, _scaled(abs(factor), term.describe(by_column)))
            for factor, term in zip(self.factors, self.terms, strict=True)
        ]
        if self.constant or not parts:
            parts.append((self.constant, f"{abs(self.constant):.10g}"))
        parts.sort(key=lambda part: part[0] < 0)
        right = " ".join(f"{'-' if sign < 0 else '+'} {text}" for sign, text in parts)
        where = " and ".join(map(" is ".join, zip(names, self.subgroup_words, strict=False)))
        text = f"{self.target.describe(by_column)} = {right.removeprefix('+ ')}"
        return text + f" where {where}" * bool(where)

    def value(self, known: dict[int, Floats] | Floats) -> Floats:
        """The right-hand side, for cells by field."""
        total = np.full(len(known[self.columns[-1]]), float(self.constant))
        for factor, term in zip(self.factors, self.terms, strict=True):
            total += factor * term(known)
        return total

    def _applies(self, cells: Floats) -> Flags:
        return (cells[: len(self.subgroup)] == self.subgroup[:, None]).all(axis=0)

    def _solve_source(self, known: dict[int, Floats], column: int) -> Floats:
        """The formula is linear in one power or function of the column, or it cannot be solved."""
        own = [index for index, term in enumerate(self.terms) if column in term.columns]
        rest = [index for index in range(len(self.terms)) if index not in own]
        others = replace(self, terms=[self.terms[i] for i in rest], factors=self.factors[rest])
        wanted = self.target(known) - others.value(known)
        if len(own) == 1 and (term := self.terms[own[0]]).function:
            return term.invert(wanted / self.factors[own[0]], column, known)
        powers = [self.terms[index].power_of(column) for index in own]
        if not own or np.ptp(powers) != 0:
            return wanted * np.nan
        unit = known | {column: np.ones_like(wanted)}
        solved = wanted / sum(self.factors[index] * self.terms[index](unit) for index in own)
        if self.period and powers[0] == 1:
            solved -= self.period * (solved / self.period).round()
        return solved ** (1 / powers[0])


def _scaled(factor: float, text: str) -> str:
    if factor == 1:
        return text
    as_factor, as_divisor = f"{factor:.10g}", f"{1 / factor:.10g}"
    if len(as_divisor) < len(as_factor) - 2:
        return f"{text} / {as_divisor}"
    return f"{as_factor} * {text}".replace("* 1 /", "/")
