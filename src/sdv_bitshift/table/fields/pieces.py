"""Cover a column's numbers with points that many share, and intervals that blur all others."""

from itertools import pairwise

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES, MIN_SHARED

_MAX_INTERVALS = 500
"""Keeps the distribution function within 0.2% of the table's."""
_INTERVAL_IDENTITIES = 40
"""In the body of a distribution. Narrower intervals would trace single rows."""


def find_pieces(values: Floats, identities: Ints) -> tuple[Floats, Floats]:
    """Points and intervals that cover the values. One too lonely for either joins its neighbour."""
    typically_repeat = _typically_repeat(identities)
    is_point = identities >= (
        MIN_SHARED if typically_repeat else max(MIN_IDENTITIES, identities.sum() / _MAX_INTERVALS)
    )
    is_blurred = ~is_point
    if typically_repeat:
        # These may be codes, and a number between two codes is no code: blur only the tails.
        first, last = np.flatnonzero(is_point)[[0, -1]]
        is_blurred[first:last] = False
    below = np.append(0, identities.cumsum())
    cuts = np.unique(np.searchsorted(below, _cut_ranks(below[-1])))
    pieces = [(value, value) for value in values[is_point]]
    for start, stop in _runs(values, is_blurred):
        if below[stop] - below[start] >= MIN_IDENTITIES:
            pieces += _intervals(values, below, cuts, start, stop)
    if not pieces:
        pieces = _intervals(values, below, cuts, 0, len(values))
    lows, highs = np.array(sorted(pieces)).T
    return lows, highs


def _cut_ranks(total: int) -> Floats:
    """Even steps, and ever smaller ones in the tails. Finer steps would trace single rows."""
    step = max(_INTERVAL_IDENTITIES, total / _MAX_INTERVALS)
    tail = MIN_IDENTITIES * 1.6 ** np.arange(30)
    tail = tail[tail < min(3 * step, total / 8)]
    edge = tail[-1] if len(tail) else 0
    middle = np.linspace(edge, total - edge, int(total / step) + 3)
    return np.concatenate([tail, middle, total - tail])


def _typically_repeat(identities: Ints) -> bool:
    """Whether most values, or nearly all rows outside the commonest value, are shared."""
    beside_commonest = identities.sum() - identities.max()
    few_are_lonely = (identities == 1).sum() < 0.1 * beside_commonest
    is_enough = identities.sum() >= 4 * MIN_IDENTITIES
    return bool(is_enough and (np.median(identities) >= 2 or few_are_lonely))


def _runs(values: Floats, is_blurred: Flags) -> list[tuple[int, int]]:
    """Stretches of blurred values, broken at gaps that dwarf the spacing on both sides."""
    reach = 10
    padded = np.pad(values, reach, mode="edge")
    spacing = (values - padded[: -2 * reach])[:-1] + (padded[2 * reach :] - values)[1:]
    is_gap = (np.diff(values) > 3 * spacing) & (len(values) > reach)
    breaks = np.flatnonzero(is_gap | (is_blurred[1:] != is_blurred[:-1])) + 1
    return [run for run in pairwise([0, *breaks, len(values)]) if is_blurred[run[0]]]


def _intervals(
    values: Floats, below: Ints, cuts: Ints, start: int, stop: int
) -> list[tuple[float, float]]:
    """Split a run into intervals of enough identities each, whose edges are nobody's value."""
    kept = [start]
    for cut in cuts[(cuts > start) & (cuts < stop)].tolist():
        if min(below[cut] - below[kept[-1]], below[stop] - below[cut]) >= MIN_IDENTITIES:
            kept.append(cut)
    inner = np.array(kept[1:], dtype=np.int64)
    first, last = values[start : [*kept, stop][1]], values[kept[-1] : stop]
    low = max(first.mean() - 2 * first.std(), first[:2].mean() if len(first) > 2 else first[0])
    high = min(last.mean() + 2 * last.std(), last[-2:].mean() if len(last) > 2 else last[-1])
    return list(pairwise([low, *(values[inner - 1] / 2 + values[inner] / 2), high]))
