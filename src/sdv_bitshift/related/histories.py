"""The rows of a child table, parent by parent, and a walk along all those histories at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.values import Columns, whole

MEMORIES = ("previous", "other", "change", "mean", "volatility", "stability", "was_missing")
"""What a row is told of each column's earlier cells. ``other`` is the last different value."""

Step = Callable[[Ints, Floats], Floats]
"""From rows and their memories, ``(n_memories, n_columns, n_rows)``, to their cells."""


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


def walk(
    histories: Histories,
    n_columns: int,
    step: Step,
    cuts: Flags | None = None,
    cumulative: Sequence[int] = (),
) -> Floats:
    """The cells ``(n_columns, n_rows)`` that ``step`` gives, for all histories' n-th rows at once.

    ``cuts`` bound the number of steps. A history's later lanes all go on from the end of its first,
    side by side. Its ``cumulative`` columns are then shifted, so that each lane follows the last.
    """
    cells, is_first = np.empty((n_columns, len(histories))), histories.place == 0
    heads = np.flatnonzero(is_first if cuts is None else is_first | cuts)
    lengths, is_first = np.diff(heads, append=len(histories)), is_first[heads]
    blank = np.zeros((len(MEMORIES) + 1, n_columns, int(is_first.sum())))
    blank[:-1] = np.nan
    ends = _run(heads[is_first], lengths[is_first], blank, step, cells)
    if is_first.all():
        return cells
    begun = ends[:, :, is_first.cumsum()[~is_first] - 1]
    ends = _run(heads[~is_first], lengths[~is_first], begun, step, cells)
    lanes = Histories(np.diff(np.flatnonzero(is_first), append=len(heads)))
    for column in cumulative:
        gains = np.zeros(len(heads))
        gains[~is_first] = np.nan_to_num(ends[0, column] - begun[0, column])
        cells[column] += np.repeat(lanes.running_totals(gains) - gains, lengths)
    return cells


def _run(heads: Ints, lengths: Ints, memory: Floats, step: Step, cells: Floats) -> Floats:
    """Fills these lanes of ``cells``, and returns the memory at their ends."""
    order = np.argsort(-lengths, kind="stable")
    heads, memory = heads[order], memory[:, :, order]
    for place, n_lanes in enumerate(len(heads) - np.bincount(lengths).cumsum()[:-1]):
        rows = heads[:n_lanes] + place
        cells[:, rows] = new = step(rows, memory[:-1, :, :n_lanes])
        _remember(memory[:, :, :n_lanes], new)
    return memory[:, :, np.argsort(order)]


def _remember(memory: Floats, new: Floats) -> None:
    """In place. A gap leaves all as it was, so a running total goes on from its last value."""
    previous, other, change, mean, volatility, stability, was_missing, n_seen = memory
    was_missing[:] = is_missing = np.isnan(new)
    n_seen += ~is_missing
    is_first, moved = ~is_missing & (n_seen == 1), new - previous
    is_later, n_changes = ~np.isnan(moved), np.maximum(n_seen - 1, 1)
    np.copyto(other, previous, where=is_later & (moved != 0))
    np.copyto(change, np.where(is_first, 0, moved), where=~is_missing)
    np.copyto(
        mean, np.where(is_first, new, mean + (new - mean) / (n_changes + 1)), where=~is_missing
    )
    for average, latest in ((volatility, np.abs(moved)), (stability, moved == 0)):
        updated = np.where(n_seen == 2, latest, average + (latest - average) / n_changes)
        np.copyto(average, updated, where=is_later)
    np.copyto(previous, new, where=~is_missing)
