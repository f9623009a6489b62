"""Ties and near formulas: which would shorten a column, and by how much."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.formulas.candidates import MIN_ROWS, Candidates
from sdv_bitshift.table.formulas.code_length import flag_length, lengths, smooth_lengths
from sdv_bitshift.table.formulas.regression import term_cost
from sdv_bitshift.table.formulas.trends import fit_trend
from sdv_bitshift.table.rounding import simplest
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.rule import Rule
from sdv_bitshift.table.rules.terms import Term

_FEW_AND_MANY_ROWS, _LEAST_NEAR_GAINS = (2_000, 5_000), (0.3, 0.7)
"""Nats a row. With many rows, the network learns what does not halve the scatter just as well."""
_PLAIN_BONUS = 0.15
"""Nats a row. A plain difference or ratio keeps edges and spikes, and the network adds the rest."""
_LOST_ROUNDNESS = 0.15
"""Enough that, of two columns which could follow each other, the rounder one is drawn."""
_LEAST_TIE_GAIN = 0.03
"""Nats a row, over all rows: about a tie in one row of a hundred."""
_MAX_TIES = 4
"""Each costs a field."""
_SPIKE_SHARE = 0.03
"""A value this common is drawn as itself, and not through a near formula."""


@dataclass(frozen=True)
class Relation:
    """A formula that only some rows keep (a *tie*), or that leaves some scatter."""

    formula: Formula
    is_tie: bool
    gain: float
    spikes: Floats = field(default_factory=lambda: np.empty(0))
    restart: int = 0
    """The sign of the residuals that the formula leaves to the column, or 0."""


@dataclass(frozen=True)
class RelationSearch:
    _evidence: Evidence
    _candidates: Candidates
    _is_refused: Callable[[Rule], bool]
    _barred: Callable[[int], set[int]]
    """Gives the columns that a column's near formula must not name."""

    @property
    def _cells(self) -> Floats:
        return self._candidates.cells

    def offer(self, column: int, banned: set[int], groups: list[Flags]) -> list[Relation]:
        """The column's ties, then a near formula for the rows that those leave."""
        candidates, cells = self._candidates, self._cells[column]
        rows, spikes = ~np.isnan(cells), self._spikes(column)
        general = [
            *candidates.sums(column, banned, rows),
            *candidates.products(column, banned, rows),
        ]
        general += filter(None, map(self._simplified, general[:]))
        others = set(candidates.columns) - banned
        formulas = [*self._equalities(column, others, ~np.isin(cells, spikes), 2), *general]
        for group in [g for g in groups if general and candidates.is_promising(column, banned, g)]:
            formulas += [
                *candidates.sums(column, banned, group),
                *candidates.products(column, banned, group),
            ]
        offer: list[Relation] = []
        rows = rows & ~np.isin(cells, spikes)
        if rows.sum() < MIN_ROWS:
            return []
        own = np.zeros(len(cells))
        own[rows] = lengths(cells[rows], self._step(column))
        matches = [(f, self._residuals(f) == 0) for f in formulas if not self._is_refused(f)]
        while matches and len(offer) < _MAX_TIES:
            gains = [self._tie_gain(formula, match, rows, own) for formula, match in matches]
            if max(gains) < _LEAST_TIE_GAIN:
                break
            formula, match = matches.pop(int(np.argmax(gains)))
            offer.append(Relation(formula, True, max(gains)))
            rows = rows & ~match
        banned = banned | self._barred(column)
        formulas = [
            *candidates.sums(column, banned, rows),
            *candidates.in_logs(column, banned, rows),
        ]
        formulas += [*filter(None, map(self._simplified, formulas)), *self._trends(column, banned)]
        named = {source for formula in formulas for source in formula.columns[:-1]}
        formulas += self._equalities(column, named, ~np.isnan(cells), 0)
        near = [
            Relation(f, False, gain, spikes)
            for f in formulas
            if not self._is_refused(f) and (gain := self._near_gain(f, rows))
        ]
        return offer + sorted(near, key=self._worth, reverse=True)[:1]

    def refined(self, offer: list[Relation], banned: set[int]) -> Relation:
        """The offer's near formula, curved if that narrows its scatter."""
        *ties, near = offer
        column = near.formula.columns[-1]
        rows = ~np.isin(self._cells[column], near.spikes) & ~np.isnan(self._cells[column])
        for tie in ties:
            rows &= self._residuals(tie.formula) != 0
        banned = banned | self._barred(column)
        for formula in self._candidates.curved(near.formula, banned, rows):
            curved = replace(near, formula=formula, gain=self._near_gain(formula, rows))
            is_better = self._worth(curved) > self._worth(near) + _LEAST_TIE_GAIN
            near = curved if is_better and not self._is_refused(formula) else near
        return near

    def _worth(self, near: Relation) -> float:
        formula = near.formula
        term = formula.terms[0]
        is_plain = [*formula.factors] == [1] and not term.powers and len(term.columns) == 1
        is_plain &= term.function == formula.target.function
        share = np.isfinite(self._residuals(formula)).mean()
        return near.gain + _PLAIN_BONUS * is_plain * float(share)

    def _equalities(
        self, column: int, others: Collection[int], rows: Flags, multiple: float
    ) -> Iterator[Formula]:
        """With the columns that equal it in some rows, and in this ``multiple`` of chance."""
        cells = np.where(rows, self._cells[column], np.nan)
        found, by_chance = ((self._cells == own).sum(axis=1) for own in (cells, np.roll(cells, 1)))
        is_often = found >= np.maximum(MIN_ROWS / 3, multiple * by_chance)
        for other in (c for c in self._candidates.columns if is_often[c] and c in others):
            formula = Formula.of(Term([column]), [Term([other])], np.ones(1), 0)
            yield self._candidates.finished(formula)

    def _trends(self, column: int, banned: set[int]) -> Iterator[Formula]:
        evidence, candidates = self._evidence, self._candidates
        targets = [Term([column]), *[Term([column], "log")] * candidates.has_log(column)]
        for date in [c for c in candidates.dates if c not in banned]:
            cells = {c: evidence.tallies[c].cells for c in (date, column)}
            for target in targets:
                if term := fit_trend(
                    date, cells[date], target(cells), len(evidence) / evidence.n_identities
                ):
                    yield candidates.finished(Formula.of(target, [term], np.ones(1), 0))

    def _simplified(self, formula: Formula) -> Formula | None:
        """With its main terms and round factors: a plain difference keeps its lattice."""
        sizes = np.abs(formula.factors) * [np.nanstd(term(self._cells)) for term in formula.terms]
        main = np.flatnonzero(
            sizes >= min(sizes.max() / 5, 5 * np.nanstd(self._residuals(formula)))
        )
        factors = formula.factors[main]
        is_whole = (np.abs(factors - factors.round()) < 0.15) & (np.abs(factors) > 0.5)
        factors = np.where(
            is_whole, factors.round(), [simplest(*sorted((f * 0.98, f * 1.02))) for f in factors]
        )
        if np.array_equal(factors, formula.factors) and not formula.constant:
            return None
        terms = [formula.terms[index] for index in main]
        return self._candidates.finished(Formula.of(formula.target, terms, factors, 0))

    def _tie_gain(self, formula: Formula, match: Flags, rows: Flags, own: Floats) -> float:
        """Only a match that stands out counts: a near formula hits some rows by chance."""
        cells, n_tied, n_rows = (
            self._cells[formula.columns],
            int((match & rows).sum()),
            int(rows.sum()),
        )
        n_close = (
            np.count_nonzero(np.abs(formula.residuals(cells)[rows]) <= 5 * formula.tolerance)
            - n_tied
        )
        cells[-1] = np.roll(cells[-1], 1)
        n_unrelated = np.count_nonzero(formula.residuals(cells)[rows] == 0)
        # Factors and a constant that were fitted to these rows can aim at some of them.
        is_fitted = formula.constant or (formula.factors % 1).any()
        least = max(MIN_ROWS / 3, 4 * n_unrelated, (10 if is_fitted else 1.5) * n_close)
        if n_tied < max(least, n_rows / 10 * bool(is_fitted)):
            return 0.0
        saved = own[match & rows].sum() - n_rows * flag_length(n_tied / n_rows)
        return float(saved - self._cost(formula)) / len(rows)

    def _near_gain(self, formula: Formula, rows: Flags) -> float:
        """In nats a row, and above 0 only where the formula is worth its field."""
        column, residuals = formula.columns[-1], self._residuals(formula)
        if (rows := rows & ~np.isnan(residuals)).sum() < MIN_ROWS:
            return 0.0
        cells, step = self._cells[column, rows], self._step(column)
        steps = step / cells if formula.target.function == "log" else step
        own, residuals = lengths(cells, step).sum(), residuals[rows].round(9)
        # A solved number is moved to a round one nearby, as far as the scatter leaves room.
        smooth, scatter = smooth_lengths(cells, step).sum(), smooth_lengths(residuals, steps).sum()
        crowding = np.exp(min((smooth - own - scatter) / len(cells), 0))
        blurred = smooth - min(_LOST_ROUNDNESS + 4 * crowding, 1) * (smooth - own) - scatter
        gain = max(own - lengths(residuals, steps).sum(), blurred) - self._cost(formula)
        least = np.interp(len(self._evidence), _FEW_AND_MANY_ROWS, _LEAST_NEAR_GAINS)
        return float(gain / len(rows)) if gain > least * rows.sum() else 0.0

    def _spikes(self, column: int) -> Floats:
        tally = self._evidence.tallies[column]
        rows = tally.rows * ~np.isnan(tally.values)
        # In a column of few values, a common one is no spike unless it towers over its neighbours.
        beside = np.convolve(rows, [0.5, 0, 0.5], "same")
        is_spike = (rows >= _SPIKE_SHARE * rows.sum()) & (rows > 3 * beside) & tally.is_common
        return tally.values[is_spike]

    def _step(self, column: int) -> float:
        return self._candidates.steps[column] or 1e-6 * self._candidates.spread(column)

    def _cost(self, formula: Formula) -> float:
        """Rows of one identity are no fresh evidence, so they make each term dearer."""
        cost = term_cost(self._cells.shape[1], len(self._candidates.columns))
        return len(formula.terms) * cost * len(self._evidence) / self._evidence.n_identities

    def _residuals(self, formula: Formula) -> Floats:
        return formula.residuals(self._cells[formula.columns])
