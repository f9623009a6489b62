"""One pass over rows that each lack other cells: unmask those, keeping the rules."""

import numpy as np
from torch import Tensor

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.combinations import draw_combinations
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.distribution import Distributions
from sdv_bitshift.sampling.loop import retry
from sdv_bitshift.sampling.partial_rows import PartialRows
from sdv_bitshift.sampling.ranges import PRESENT, Marginal
from sdv_bitshift.table.draws import even_uniforms_within
from sdv_bitshift.table.rules.missing import Missing
from sdv_bitshift.table.rules.rule import Rule

_FREE_DRAWS = 6
"""A missing residual stands for a spike or for a gap. Drawing again after each gap gives spikes
their right share. After this many draws, nothing may be missing."""
_DRAWS = 10
"""A value that breaks a rule this often is repaired."""


class Completion:
    """``cells`` are ``(n_fields, n_rows)``, and ``is_open`` marks those still to be filled.

    Draws are stratified among the rows of one of the ``strata``, which are numbered from 0.
    """

    def __init__(
        self,
        conditionals: Conditionals,
        corrections: Corrections,
        cells: Floats,
        is_open: Flags,
        strata: Ints,
        rng: np.random.Generator,
    ) -> None:
        self._conditionals, self._corrections, self._rng = conditionals, corrections, rng
        self._layout, self._strata = conditionals.plan.layout, strata
        self._rows = PartialRows(self._layout, len(strata), rng, keeps_ranges=True)
        self.cells = self._rows.cells
        self.cells[: len(cells)] = np.where(is_open, np.nan, cells)
        self._was_open, self._is_open = is_open, np.ones(self.cells.shape, dtype=bool)
        self._states = conditionals.blank(len(strata), imputing=True)
        for column, own in enumerate(is_open):
            self._close(column, np.flatnonzero(~own))

    def fill(self, preferred: Floats | None = None) -> None:
        """``preferred`` cells of the fields are taken where the rules allow them."""
        self._deduce()
        for is_patient in (True, False):
            for field in self._conditionals.plan.order:
                if field in self._layout.combinations:
                    self._fill_link(field, preferred)
                elif field in self._layout.unlinked:
                    rows = np.flatnonzero(self._is_open[field])
                    self._fill_column(field, self._told(field, rows, is_patient), preferred)
                self._deduce()

    def keeps_rules(self) -> Flags:
        """Of the rules that name a filled cell."""
        kept = np.ones(len(self._strata), dtype=bool)
        for rule in self._layout.rules:
            kept &= rule.holds(self.cells[rule.columns]) | ~self._was_open[rule.columns].any(0)
        return kept

    def keeps_ranges(self) -> Flags:
        pairs = enumerate(self._was_open)
        return np.all([~own | self._rows.is_in_range(c, self.cells[c]) for c, own in pairs], 0)

    def _told(self, column: int, rows: Ints, is_patient: bool) -> Ints:
        """The rows that need not wait to learn whether a rule keeps this gap."""
        for rule in self._layout.rules_of[column] if is_patient else ():
            if isinstance(rule, Missing) and rule.columns[0] == column:
                rows = self._ready(rule, column, rows)
        return rows

    def _ready(self, rule: Rule, field: int, rows: Ints) -> Ints:
        """Those in which the rule's other columns are there."""
        others = [c for c in rule.columns if c != field and c < len(self._was_open)]
        return rows[~self._is_open[np.array(others, dtype=np.int64)[:, None], rows].any(axis=0)]

    def _deduce(self) -> None:
        """Close the cells that a rule leaves no choice for."""
        before = None
        while before != (before := self._is_open.sum() if self._layout.rules else 0):
            for rule in self._layout.rules:
                for column in rule.columns if rule.is_equation or isinstance(rule, Missing) else ():
                    rows = self._ready(rule, column, np.flatnonzero(self._is_open[column]))
                    if len(rows):
                        self._close(column, rows[self._is_fixed(rule, column, rows)])

    def _is_fixed(self, rule: Rule, column: int, rows: Ints) -> Flags:
        if isinstance(rule, Missing):
            return rule.needs_gap(self._rows.of(rule.columns, rows), rule.columns.index(column))
        solved = self._rows.solve(rule, column, rows)
        is_fixed = ~np.isnan(solved) & (self._layout.codecs[column].classes(solved) >= 0)
        self.cells[column, rows[is_fixed]] = solved[is_fixed]
        return is_fixed

    def _fill_column(self, column: int, rows: Ints, preferred: Floats | None) -> None:
        layout, left = self._layout, rows
        if preferred is not None and len(rows):
            self.cells[column, rows] = layout.round(column, preferred[column, rows])
            left = rows[~self._repair(column, rows)]

        def attempt(rows: Ints, number: int) -> Flags:
            self._draw_column(column, rows, may_lack=number < _FREE_DRAWS)
            return self._fits(column, rows)

        if len(failed := retry(left, attempt, _DRAWS)):
            self._repair(column, failed)
        self._close(column, rows)
        for field in layout.leading_to(column):
            inputs = layout.derived[field].inputs()
            own = np.flatnonzero(self._is_open[field] & ~self._is_open[inputs].any(axis=0))
            self.cells[field, own] = layout.derive(field, self.cells[:, own])
            self._close(field, own)

    def _draw_column(self, column: int, rows: Ints, *, may_lack: bool) -> None:
        """Through the fields that are derived from it, where they say more than its own head."""
        layout, left = self._layout, rows
        fields = [
            field
            for field in layout.derived_from.get(column, ())
            if layout.derived[field].column == column or layout.pins_down(field, column)
        ]
        states = self._states[self._conditionals.hardware.tensor(rows)]
        self.cells[column, rows] = np.nan
        for field in fields:
            derived = layout.derived[field]
            if not len(own := self._ready(derived.equation, column, left)):
                continue
            seats = np.searchsorted(rows, own)
            self._draw(field, own, states, seats, may_lack=may_lack or derived.is_optional)
            if derived.column == column:
                self._conditionals.reveal(states, field, self.cells[field, own], seats)
            if not derived.equation.moves:
                self.cells[column, own] = self._rows.solve(derived.equation, column, own)
                left = left[np.isnan(self.cells[column, left])]
        if len(left):
            may_lack &= bool(layout.leading_to(column))
            self._draw(column, left, states, np.searchsorted(rows, left), may_lack=may_lack)
        for equation in dict.fromkeys(layout.derived[field].equation for field in fields):
            if equation.moves and len(left):
                cells = self._rows.of(equation.columns, left)
                self.cells[column, left] = layout.repair(equation, column, cells)

    def _draw(self, field: int, rows: Ints, states: Tensor, seats: Ints, *, may_lack: bool) -> None:
        layout, conditionals = self._layout, self._conditionals
        known = {other: self._classes(other, rows) for other in self._corrections.partners(field)}
        factors = self._corrections.factors(field, known)
        if not may_lack and (present := Marginal(layout, field, PRESENT).class_shares > 0).any():
            factors = factors * present
        if len(seats) < len(states):
            states = states[conditionals.hardware.tensor(seats)]
        classes, positions = conditionals.draw(
            conditionals.distributions(states, field),
            field,
            even_uniforms_within(self._strata[rows], self._rng),
            factors,
            power=float(self._corrections.powers[field]),
        )
        cells = layout.codecs[field].decode(classes, positions)
        self.cells[field, rows] = layout.round(field, cells)

    def _classes(self, field: int, rows: Ints) -> Ints:
        classes = self._layout.codecs[field].classes(self.cells[field, rows])
        return np.where(self._is_open[field, rows], -1, classes)

    def _fits(self, column: int, rows: Ints) -> Flags:
        cells = self.cells[column, rows]
        fits = ~np.isnan(cells) & self._rows.is_in_range(column, cells)
        for rule in self._layout.rules_of[column]:
            ready = self._ready(rule, column, rows)
            fits[np.searchsorted(rows, ready)] &= rule.holds(self._rows.of(rule.columns, ready))
        return fits

    def _repair(self, column: int, rows: Ints) -> Flags:
        self.cells[column, rows] = self.cells[column, rows].clip(*self._rows.limits(column))
        for rule in self._layout.rules_of[column]:
            ready = self._ready(rule, column, rows)
            cells = self._rows.of(rule.columns, ready)
            self.cells[column, ready] = self._layout.repair(rule, column, cells)
        return self._fits(column, rows)

    def _fill_link(self, field: int, preferred: Floats | None) -> None:
        link, rows = self._layout.combinations[field].link, np.flatnonzero(self._is_open[field])
        patterns, groups = np.unique(
            self._is_open[link.columns][:, rows], axis=1, return_inverse=True
        )
        for group, is_open in enumerate(patterns.T):
            own, given = rows[groups == group], np.flatnonzero(~is_open).tolist()
            if preferred is None:
                self._draw_link(field, own, given, is_open)
            else:
                self.cells[field, own] = preferred[field, own]
            own = own[~np.isnan(self.cells[field, own])]
            combinations = link.combinations[:, self.cells[field, own].astype(np.int64)]
            for index in np.flatnonzero(is_open):
                self.cells[link.columns[index], own] = combinations[index]
                self._close(link.columns[index], own)
            self._close(field, own)

    def _draw_link(self, field: int, rows: Ints, given: list[int], is_open: Flags) -> None:
        """With no gap if it can, or else with one, or else by fewer of the given columns."""
        conditionals, link = self._conditionals, self._layout.combinations[field].link
        is_whole = ~np.isnan(link.combinations[is_open]).any(axis=0)

        def distributions(some: Ints) -> Distributions:
            states = self._states[conditionals.hardware.tensor(rows[some])]
            return conditionals.distributions(states, field)

        for options in (is_whole, np.ones_like(is_whole)):
            chosen = draw_combinations(
                conditionals,
                field,
                self._rows.of([link.columns[index] for index in given], rows),
                given,
                options,
                distributions,
                self._rng,
            )
            self.cells[field, rows] = np.where(chosen < 0, np.nan, chosen)
            if not len(rows := rows[chosen < 0]):
                return
        if is_open.any():
            self._draw_link(field, rows, link.coarser(given), is_open)

    def _close(self, field: int, rows: Ints) -> None:
        self._is_open[field, rows] = False
        if field < len(self._was_open):  # The network imputes with gaps masked.
            rows = rows[~np.isnan(self.cells[field, rows])]
        if len(rows):
            self._conditionals.reveal(self._states, field, self.cells[field, rows], rows)
