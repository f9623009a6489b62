"""Rows that are filled field by field: what the rules say as each field comes in."""

from collections.abc import Iterable

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.formula import Formula
from sdv_bitshift.table.rules.rule import Rule

_NUDGE = 1e-6
"""Of a step."""


class PartialRows:
    """A column is solved as soon as it is an equation's last unknown, ahead of its turn.

    So a draw that leads to an impossible value can be made again at once. Until its turn, a
    column's cells are NaN in the rows that are not solved.
    """

    def __init__(
        self, layout: Layout, n_rows: int, rng: np.random.Generator, *, keeps_ranges: bool
    ) -> None:
        self._layout, self._rng, self._keeps_ranges = layout, rng, keeps_ranges
        self.cells = np.full((len(layout.fields), n_rows), np.nan)
        self.known: set[int] = set()
        self._before: dict[int, Floats] = {}
        """The columns that the fresh fields solve, as they were without them."""

    def of(self, fields: list[int], rows: Ints) -> Floats:
        return self.cells[np.array(fields, dtype=np.int64)[:, None], rows]

    def reveal(self, fields: list[int]) -> None:
        self.known.update(fields)
        self._before = {}

    def settle(self, fresh: list[int], rows: Ints, *, repair: bool = False) -> Flags:
        """Apply the equations to the fresh fields, and say which rows then keep the rules.

        To ``repair`` is to move a column to the nearest value that its range and each rule allow.
        """
        layout, field, is_lawful = self._layout, fresh[0], np.ones(len(rows), dtype=bool)
        rules = self._due(layout.rules_of, fresh)
        equations = self._due(layout.equations_of, fresh)
        if field < len(layout.columns) and (equations or repair):
            if repair:
                self.cells[field, rows] = self.cells[field, rows].clip(*self.limits(field))
            # A residual's equation that has not solved the column says nothing of it.
            for rule in [e for e in equations if e in rules or e.moves] + rules * repair:
                self.cells[field, rows] = layout.repair(rule, field, self.of(rule.columns, rows))
            is_lawful &= self.is_in_range(field, self.cells[field, rows])
        return is_lawful & self._keep(rules, rows)

    def solve_ahead(self, fresh: list[int], rows: Ints) -> Flags:
        """Solve the columns that the fresh fields leave as last unknowns. Says where that works."""
        is_possible = np.ones(len(rows), dtype=bool)
        for column, equations in self._solvable(fresh, fresh).items():
            cells = self._before.setdefault(column, self.cells[column].copy())[rows]
            for equation in equations:
                is_open = np.isnan(cells)
                cells[is_open] = self.solve(equation, column, rows[is_open])
            self.cells[column, rows] = cells
            is_solved = ~np.isnan(cells) & np.isnan(self._before[column][rows])
            is_possible[is_solved] &= self._is_possible(column, fresh, rows[is_solved])
        return is_possible

    def solves_back(self, fresh: list[int]) -> bool:
        """Whether these fields solve a source from the column that it helps to give."""
        solvable = self._solvable(fresh, fresh).items()
        return any(own.columns[-1] != column for column, found in solvable for own in found)

    def _is_possible(self, column: int, fresh: list[int], rows: Ints) -> Flags:
        """Whether a solved column keeps the rules, as do the columns that it solves in turn."""
        layout, cells = self._layout, self.cells[column, rows]
        fits = self._keep(self._due(layout.rules_of, [column], fresh), rows)
        fits &= self.is_in_range(column, cells)
        if (derived := layout.derived.get(fresh[0])) and derived.column == column:
            fits &= ~np.isin(cells, derived.spikes)  # Those have their full share already.
        for other, equations in self._solvable([column], [*fresh, column]).items():
            before = self.cells[other, rows]
            solved = self.solve(equations[0], other, rows)
            self.cells[other, rows], is_solved = solved, ~np.isnan(solved)
            fits[is_solved] &= self._is_possible(other, [*fresh, column], rows[is_solved])
            self.cells[other, rows] = before
        return fits

    def _solvable(self, fields: list[int], fresh: list[int]) -> dict[int, list[Rule]]:
        """By column, the equations of these ``fields`` in which it is the last unknown."""
        layout, found = self._layout, dict[int, list[Rule]]()
        for equation in _distinct(layout.equations_of, fields):
            left = set(equation.columns).difference(self.known, fresh)
            if len(left) == 1 and left <= layout.unlinked and layout.solves(equation, *left):
                found.setdefault(left.pop(), []).append(equation)
        return found

    def solve(self, equation: Rule, column: int, rows: Ints) -> Floats:
        layout, own = self._layout, self.of(equation.columns, rows)
        cells = equation.solve(own, index := equation.columns.index(column))
        if not (codec := layout.numbers.get(column)):
            return layout.round(column, cells)
        derived = layout.derived.get(equation.columns[0])
        if derived and derived.column == column:
            uniforms = self._rng.random(len(rows))
            cells = codec.redraw(cells, derived.reach(own[0], cells), uniforms)
            # Halves would all round to even.
            nudged = layout.round(column, cells + (uniforms - 0.5) * _NUDGE * codec.resolution)
            cells = layout.round(column, cells)
            cells = np.where(np.abs(nudged - cells) > codec.resolution / 2, nudged, cells)
        else:
            cells = layout.round(column, cells)
        # A common value must come back to its last digit, which arithmetic on floats just misses.
        own[index] = nearest = codec.nearest_points(cells)
        is_common = np.isclose(nearest, cells, rtol=1e-12, atol=0)
        if isinstance(equation, Formula) and not codec.grids[0, 0]:
            is_common |= equation.residuals(own) == 0
        return np.where(is_common, nearest, cells)

    def limits(self, field: int) -> Floats:
        return limits(self._layout, field, keeps_ranges=self._keeps_ranges)

    def is_in_range(self, field: int, cells: Floats) -> Flags:
        low, high = self.limits(field)
        return (self._layout.codecs[field].classes(cells) >= 0) & ~((cells < low) | (cells > high))

    def _due(
        self, by_field: list[list[Rule]], fresh: list[int], also_known: Iterable[int] = ()
    ) -> list[Rule]:
        """The rules whose last unknown columns are among ``fresh``."""
        known = self.known.union(fresh, also_known)
        return [rule for rule in _distinct(by_field, fresh) if known.issuperset(rule.columns)]

    def _keep(self, rules: list[Rule], rows: Ints) -> Flags:
        kept = np.ones(len(rows), dtype=bool)
        for rule in rules:
            kept &= rule.holds(self.of(rule.columns, rows))
        return kept


def limits(layout: Layout, field: int, *, keeps_ranges: bool) -> Floats:
    """The least and the greatest cell. Without its range, a number still keeps its sign."""
    if not (codec := layout.numbers.get(field)):
        return np.array([-np.inf, np.inf])
    ends = layout.round(field, np.array([codec.lows[0], codec.highs[-1]]))
    return ends if keeps_ranges else np.array([-np.inf if ends[0] < 0 else 0, np.inf])


def _distinct(by_field: list[list[Rule]], fields: list[int]) -> list[Rule]:
    return list(dict.fromkeys(rule for field in fields for rule in by_field[field]))
