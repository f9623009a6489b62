"""A walk along all histories at once, in which each row is told of the rows before it."""

from collections.abc import Callable

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.histories import Histories

MEMORIES = ("previous", "other", "change", "mean", "volatility", "stability", "was_missing")
"""What a row is told of each column's earlier cells. ``other`` is the last different value."""
_WINDOW, _CANDIDATES = 256, 16
"""Rows of a history that are checked at once, and the draws for one that is out of bounds."""
_REDRAWN_SHARE = 0.1
"""Of a history's rows. One that presses on a bound for longer is let through."""

Step = Callable[[Ints, Floats], Floats]
"""From rows and their memories, ``(n_memories, n_columns, n_rows)``, to their cells."""


def walk(
    histories: Histories,
    n_columns: int,
    step: Step,
    cuts: Flags | None = None,
    totals: dict[int, Floats] | None = None,
) -> Floats:
    """The cells ``(n_columns, n_rows)`` that ``step`` gives, for all histories' n-th rows at once.

    ``cuts`` bound the number of steps. A history's later lanes all go on from the end of its first,
    side by side. ``totals`` has the bounds of the columns that are then added up across lanes.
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
    _run(heads[~is_first], lengths[~is_first], begun, step, cells)
    if totals:
        _add_up(histories, heads[~is_first], begun, step, cells, totals)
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


def _add_up(
    histories: Histories,
    heads: Ints,
    begun: Floats,
    step: Step,
    cells: Floats,
    totals: dict[int, Floats],
) -> None:
    """In place, shift the ``totals`` of the lanes at ``heads``, so that each follows the last.

    A row that this takes out of bounds is drawn again from its true past. Of several draws it gets
    the one nearest to what its lane had, so that the rest of the lane needs less of a shift.
    """
    columns, (lows, highs) = list(totals), np.array(list(totals.values())).T[:, :, None, None]
    unshifted = cells[columns]
    before = _latest(unshifted)[:, np.arange(len(histories)) - 1]
    before[:, heads] = begun[0, columns]
    changes = np.nan_to_num(unshifted - before)
    firsts = np.unique(histories.of_row[heads], return_index=True)[1]
    rows, memory = heads[firsts], begun[:, :, firsts]
    stops, levels = rows + histories.left[rows] + 1, memory[0, columns]
    redraws, places = _REDRAWN_SHARE * histories.counts[histories.of_row[rows]], np.arange(_WINDOW)
    while len(own := np.flatnonzero(rows < stops)):
        window = np.minimum(rows[own, None] + places, stops[own, None] - 1)
        is_inside = rows[own, None] + places == window
        sums = levels[:, own, None] + (changes[:, window] * is_inside).cumsum(axis=2)
        drawn = unshifted[:, window]
        shifted = np.where(np.isnan(sums + drawn), drawn, sums)
        # What a lane itself had to take beyond a bound may stay there.
        is_out = (shifted < np.fmin(lows, drawn) - 1e-6) | (shifted > np.fmax(highs, drawn) + 1e-6)
        is_bad = is_out.any(axis=0) & is_inside & (redraws[own, None] > 0)
        is_kept = (is_bad.cumsum(axis=1) == 0) & is_inside
        cells[np.array(columns)[:, None], window[is_kept]] = shifted[:, is_kept]
        levels[:, own] += (changes[:, window] * is_kept).sum(axis=2)
        rows[own] += is_kept.sum(axis=1)
        if not len(stuck := own[is_bad.any(axis=1)]):
            continue
        again, past = rows[stuck], memory[:, :, stuck]
        for back in (2, 1):
            _remember(past, cells[:, again - back])
        past[0, columns] = levels[:, stuck]
        options = step(again.repeat(_CANDIDATES), past[:-1].repeat(_CANDIDATES, axis=2))
        options = options.reshape(len(cells), len(again), _CANDIDATES)
        misses = np.abs(options[columns] - unshifted[:, again, None]).sum(axis=0)
        best = np.nan_to_num(misses, nan=np.inf).argmin(axis=1)
        cells[:, again] = new = options[:, np.arange(len(again)), best]
        levels[:, stuck] = np.where(np.isnan(new[columns]), levels[:, stuck], new[columns])
        rows[stuck] += 1
        redraws[stuck] -= 1


def _latest(cells: Floats) -> Floats:
    """With each gap filled from the left."""
    places = np.where(np.isnan(cells), 0, np.arange(cells.shape[1]))
    return np.take_along_axis(cells, np.maximum.accumulate(places, axis=1), axis=1)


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
