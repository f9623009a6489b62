"""The rows of a child table, parent by parent."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.values import Columns, whole


@dataclass(frozen=True)
class Histories:
    """The rows of one history are together, and in order. A history may have none."""

    counts: Ints

    def __len__(self) -> int:
        return len(self.of_row)

    @cached_property
    def of_row(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def starts(self) -> Ints:
        return self.counts.cumsum() - self.counts

    @cached_property
    def place(self) -> Ints:
        return np.arange(len(self)) - self.starts[self.of_row]

    @cached_property
    def left(self) -> Ints:
        return self.counts[self.of_row] - self.place - 1

    def inputs(self) -> Columns:
        return {
            "place()": whole(self.place + 1, is_source=True),
            "rows_left()": whole(self.left),
            "progress()": whole((100 * (self.place + 0.5) / (self.place + self.left + 1)).round()),
        }

    def first(self, cells: Floats) -> Floats:
        """Of each history, or NaN."""
        return np.append(cells, np.nan)[np.where(self.counts > 0, self.starts, -1)]

    def last(self, cells: Floats) -> Floats:
        return np.append(cells, np.nan)[np.where(self.counts > 0, self.counts.cumsum() - 1, -1)]

    def changes(self, cells: Floats) -> Floats:
        """From the row before, or NaN."""
        return np.where(self.place > 0, cells - np.roll(cells, 1), np.nan)

    def repeats(self, cells: Floats) -> Flags:
        """The rows that have the cell of the row before, even if that is a gap."""
        before = np.roll(cells, 1)
        return (self.place > 0) & ((cells == before) | (np.isnan(cells) & np.isnan(before)))

    def totals(self, cells: np.ndarray) -> Floats:
        return np.bincount(self.of_row, cells, len(self.counts)).astype(np.float64)

    def running_totals(self, cells: Floats) -> Floats:
        totals = cells.cumsum()
        return totals - (totals - cells)[self.starts[self.of_row]]

    def cuts(self, length: int, pauses: Flags | None = None) -> Flags:
        """The first rows of lanes of about this length: one after a pause, if any is near."""
        is_due = (self.place % length == 0) & (self.place > 0)
        if pauses is None:
            return is_due
        due, paused = np.flatnonzero(is_due), np.append(np.flatnonzero(pauses), 2 * len(self))
        wait = paused[np.searchsorted(paused, due)] - due
        cuts = np.zeros(len(self), dtype=bool)
        cuts[due + wait * (wait <= self.left[due].clip(max=length // 2))] = True
        return cuts
