"""How round a number is may follow other columns. It is then moved onto the grid that was drawn."""

from dataclasses import dataclass

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.fields.grids import is_on, site_values
from sdv_bitshift.table.rules.rule import ANYTHING, Bounds, Rule, unless_missing

_WIDTHS = 0, 4, 4, 12
"""In steps of the wanted grid, how widely each try scatters. A site may lie on a coarser grid."""


@dataclass(eq=False)
class Rounding(Rule, kind="rounding"):
    """``columns`` are the field of the grid, the number's residuals, and then the number."""

    title = "rounding"
    is_equation = moves = True

    grids: Floats
    """Steps and offsets, the finest first."""
    points: list[Floats]
    """For each column but the first, the cells that fix the number exactly."""
    reach: float
    """The farthest that a number is moved."""
    ends: Floats

    def holds(self, cells: Floats) -> Flags:
        return np.ones(cells.shape[1], dtype=bool)

    def describe(self, names: list[str]) -> str:
        return f"{names[-1]} is as round as its row has it"

    def grid_of(self, cells: Floats) -> Floats:
        """The coarsest grid that each number lies on, or NaN where it is missing or fixed."""
        is_fixed = np.any(list(map(np.isin, cells[1:], self.points, strict=True)), axis=0)
        return np.where(is_fixed | np.isnan(cells[-1]), np.nan, self._coarsest(cells[-1]))

    def allowed(self, cells: Floats, index: int) -> Bounds:
        if index < len(cells) - 1:
            return ANYTHING
        moved, own = np.full(cells.shape[1], np.nan), self.grid_of(cells)
        rows = np.flatnonzero(np.abs(own - cells[0]) > 0)
        # A number leaves a coarse site for anywhere near it. Its own bits seed that choice.
        rng = np.random.default_rng(cells[-1, rows[:8]].view(np.uint64))
        for width in _WIDTHS:
            numbers, wanted = cells[-1, rows], cells[0, rows].astype(np.int64)
            steps, offsets = self.grids[wanted].T
            spans = self.grids[own[rows].astype(np.int64), 0] * (own[rows] > wanted)
            new = numbers + rng.uniform(-0.5, 0.5, len(rows)) * np.maximum(spans, width * steps)
            sites = site_values(
                ((new - offsets) / np.where(steps > 0, steps, 1)).round(), steps, offsets
            )
            new = np.where(steps > 0, sites, new)
            fits = (self._coarsest(new) == wanted) & (np.abs(new - numbers) <= self.reach)
            fits &= (self.ends[0] <= new) & (new <= self.ends[1])
            moved[rows[fits]], rows = new[fits], rows[~fits]
        return unless_missing((moved, moved), moved)

    def _coarsest(self, numbers: Floats) -> Ints:
        found = np.zeros(len(numbers), dtype=np.int64)
        for index, (step, offset) in enumerate(self.grids[1:], start=1):
            found[is_on(numbers, step, offset, self.grids[0, 0])] = index
        return found
