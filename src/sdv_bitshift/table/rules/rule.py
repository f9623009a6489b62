"""What every rule offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.saving.plain import Saved

Bounds = tuple[Floats | float, Floats | float]
"""The lowest and the highest cell for each row. Both are NaN where it must be missing."""

ANYTHING: Bounds = -np.inf, np.inf


@dataclass(eq=False)
class Rule(Saved, ABC):
    """``cells`` are always those of the rule's own columns, ``(len(columns), n_rows)``."""

    title: ClassVar[str]
    is_equation: ClassVar[bool] = False
    """Whether the other columns fix its last one, so that it can ``solve`` for that."""
    moves: ClassVar[bool] = False
    """Whether it moves its last column after that is drawn, and cannot stand in for the draw."""
    makes_codes: ClassVar[bool] = False
    """Whether its columns are codes, which arithmetic on them would spoil."""

    columns: list[int]
    exceptions: int

    @property
    def sources(self) -> list[int]:
        """What must be known before an equation's last column."""
        return self.columns[:-1]

    @abstractmethod
    def holds(self, cells: Floats) -> Flags: ...

    @abstractmethod
    def describe(self, names: list[str]) -> str:
        """The rule in words, given the names of its own columns."""

    def allowed(self, cells: Floats, index: int) -> Bounds:
        """What the column at ``index`` may be, given the others, as far as bounds can say.

        Where several stretches are allowed, these are the bounds of the one nearest to its cell.
        """
        return ANYTHING

    def can_solve(self, column: int) -> bool:
        """Whether ``solve`` gives this column in all rows that have the others."""
        return False

    def solve(self, cells: Floats, index: int) -> Floats:
        """The one cell that the column at ``index`` can have, or NaN where there is no such."""
        return np.full(cells.shape[1], np.nan)

    def name(self, all_names: list[str]) -> str:
        return self.describe([all_names[column] for column in self.columns])


def unless_missing(bounds: Bounds, cells: Floats) -> Bounds:
    """The bounds, but none where ``cells`` are missing."""
    is_open = np.isnan(cells)
    return np.where(is_open, -np.inf, bounds[0]), np.where(is_open, np.inf, bounds[1])
