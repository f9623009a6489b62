"""Cover a column's numbers with points that many share, and intervals that blur all others."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES, Tally
from sdv_bitshift.table.fields.grids import find_grids, finest_step, grid_shares, is_on, sites
from sdv_bitshift.table.fields.scales import Scale

_MAX_INTERVALS = 500
"""Keeps the distribution function within 0.2% of the table's."""
_INTERVAL_IDENTITIES = 40
"""In the body of a distribution. Narrower intervals would trace single rows."""
_PARTS = 4
"""A skewed column's widest intervals are cut into this many, each evenly filled."""
_LEAST_MARGIN = 1e-11
"""Relative. A point that touched an interval would be taken for a part of it."""
_CODED_SHARE = 0.7
"""With this share of the rows on scattered points, the numbers are taken for codes."""


class Pieces(NamedTuple):
    """Sorted and apart. A point's low is its high."""

    lows: Floats
    highs: Floats
    weights: Floats
    grids: Floats
    grid_shares: Floats


def find_pieces(tally: Tally, units: list[float]) -> Pieces:
    """Every point, edge and share here rests on at least ``MIN_IDENTITIES`` identities."""
    n_values = int((~np.isnan(tally.values)).sum())
    values, rows, holders = (
        tally.values[:n_values],
        tally.rows[:n_values],
        tally.identities[:n_values],
    )
    is_point = tally.storable[:n_values].copy()
    if not is_point.all() and holders[is_point].sum() < holders.sum() / 2:
        is_point &= holders >= holders.sum() / _MAX_INTERVALS  # The others repeat only by chance.
    is_blurred = ~is_point
    if _are_codes(values, holders, is_point, units):
        # A number between two codes is no code: blur only the tails.
        is_blurred[slice(*np.flatnonzero(is_point)[[0, -1]])] = False
    points, grids = values[is_point], np.zeros((1, 2))
    ends, weights = np.column_stack([points, points]), rows[is_point, None].astype(np.float64)
    interval_of, edges = _intervals(tally, np.flatnonzero(is_blurred), lone=not is_point.any())
    if len(edges):
        own = np.flatnonzero(interval_of >= 0)
        grids = find_grids(values, np.where(is_point, 1e-3, holders), units)
        shares = grid_shares(grids, values[own], holders[own].astype(np.float64), interval_of[own])
        totals = np.bincount(interval_of[own], rows[own])
        parts, by_grid = _split(edges, points, grids, shares, Scale.learn(values[own]))
        ends = np.vstack([ends, parts[:, :2]])
        weights = np.pad(weights, ((0, 0), (0, len(grids) - 1)))
        weights = np.vstack([weights, by_grid * totals[parts[:, 2].astype(np.int64), None]])
        is_blurred[own] = ~np.isin(interval_of[own], parts[:, 2])
        is_point[own] = ~is_blurred[own]
    order = np.lexsort(ends.T[::-1])
    (lows, highs), weights = ends[order].T.copy(), weights[order]
    # A value too lonely for an interval joins its neighbour.
    joined = np.bincount(nearest_piece(lows, highs, values[~is_point]), rows[~is_point], len(lows))
    totals = weights.sum(axis=1)
    return Pieces(lows, highs, totals + joined, grids, weights / totals[:, None])


def nearest_piece(lows: Floats, highs: Floats, cells: Floats) -> Ints:
    return np.searchsorted(highs[:-1] / 2 + lows[1:] / 2, cells)


def _are_codes(values: Floats, holders: Ints, is_point: Flags, units: list[float]) -> bool:
    """Whether the values that repeat are scattered, and no rounder than the others."""
    beside_commonest = holders.sum() - holders.max()
    if is_point.sum() < 2 or holders[~is_point].sum() > (1 - _CODED_SHARE) * beside_commonest:
        return False
    step = finest_step(values, units)
    is_scattered = np.median(np.diff(values)) > 5 * step
    return bool(is_scattered and (not step or is_on(values[is_point], 10 * step, 0).mean() < 0.3))


def _intervals(tally: Tally, blurred: Ints, *, lone: bool) -> tuple[Ints, Floats]:
    """Each value's interval, or -1, and the intervals' edges, ``(n_intervals, 2)``.

    ``lone`` says that there are no points, so that some interval is needed whatever it takes.
    """
    values, holders = tally.values[blurred], tally.identities[blurred]
    below, interval_of = np.append(0, holders.cumsum()), np.full(len(tally.values), -1)
    cuts = np.unique(np.searchsorted(below, _cut_ranks(below[-1])))
    # With owners, the holders of neighbouring values may be one and the same.
    holding = tally.holders.holdings(tally.codes, blurred)
    runs = [run for run in _runs(values, blurred) if holding(*run) >= MIN_IDENTITIES]
    edges: list[tuple[float, float]] = []
    for start, stop in runs or [(0, len(values))] * lone:
        kept = [start]
        for cut in cuts[(cuts > start) & (cuts < stop)].tolist():
            if min(holding(kept[-1], cut), holding(cut, stop)) >= MIN_IDENTITIES:
                kept.append(cut)
        for number, (first, last) in enumerate(pairwise([*kept, stop])):
            interval_of[blurred[first:last]] = len(edges) + number
        repeated = values[start:stop].repeat(holders[start:stop])
        edges += pairwise(_edges(repeated, below[kept[1:]] - below[start]))
    return interval_of[: np.count_nonzero(~np.isnan(tally.values))], np.array(edges)


def _cut_ranks(total: int) -> Floats:
    """Even steps, and ever smaller ones in the tails."""
    step = max(
        min(_INTERVAL_IDENTITIES, max(total / 8, 2 * MIN_IDENTITIES)), total / _MAX_INTERVALS
    )
    tail = MIN_IDENTITIES * 1.6 ** np.arange(30)
    tail = tail[tail < min(3 * step, total / 8)]
    edge = tail[-1] if len(tail) else 0
    middle = np.linspace(edge, total - edge, int(total / step) + 2)
    return np.concatenate([tail, middle, total - tail])


def _runs(values: Floats, indices: Ints) -> list[tuple[int, int]]:
    """Stretches of values, broken where many others, or a gap that dwarfs their spacing, lie."""
    reach = 10
    is_break = np.diff(indices) > 2 * reach
    if len(values) > reach:
        padded = np.pad(values, reach, mode="edge")
        spacing = (values - padded[: -2 * reach])[:-1] + (padded[2 * reach :] - values)[1:]
        is_break |= np.diff(values) > 3 * spacing
    return list(pairwise([0, *np.flatnonzero(is_break) + 1, len(values)]))


def _edges(values: Floats, cuts: Ints) -> Floats:
    """Edges for sorted values, one for each identity. Each edge is a mean of several of them."""
    scale = Scale.learn(values)
    levels, reach = scale.levels(values), (MIN_IDENTITIES + 1) // 2
    inner = levels[cuts[:, None] + np.arange(-reach, reach)].mean(axis=1)
    ends = []
    for tail, sign in ((levels[: [*cuts, None][0]], -1), (levels[[0, *cuts][-1] :], 1)):
        # As far out as an even spread would reach, but drawn in until it is within the range.
        reaches = tail.mean() + sign * 3**0.5 * tail.std() * 0.7 ** np.arange(9)
        ends.append(next((end for end in reaches if tail.min() < end < tail.max()), tail.mean()))
    edges = scale.cells(np.sort([ends[0], *inner, ends[1]]))
    return edges.clip(values[0], values[-1])


def _split(
    edges: Floats, points: Floats, grids: Floats, shares: Floats, scale: Scale
) -> tuple[Floats, Floats]:
    """Cut intervals at the points within them, and where the scale bends.

    Returns each part's low, high and interval, and its share of that interval by grid.
    """
    levels = scale.levels(edges)
    is_wide = (scale.knee is not None) & (np.ptp(levels, axis=1) > 0.2)
    bends = scale.cells(
        np.linspace(levels[is_wide, 0], levels[is_wide, 1], _PARTS + 1)[1:-1]
    ).ravel()
    cuts = np.unique(np.concatenate([edges.ravel(), bends, points]))
    middles = cuts[:-1] / 2 + cuts[1:] / 2
    interval = np.searchsorted(edges[:, 0], middles).clip(min=1) - 1
    inside = (edges[interval, 0] <= middles) & (middles <= edges[interval, 1])
    lows, highs, interval = cuts[:-1][inside], cuts[1:][inside], interval[inside]
    densities = np.ptp(scale.levels(np.array([lows, highs])), axis=0) / (highs - lows)
    # A site on a cut belongs to the part above it, and a point keeps its own site.
    margin = grids[0, 0] / 2 or _LEAST_MARGIN * np.maximum(np.abs(lows), np.abs(highs))
    lows = lows + margin * np.isin(lows, points)
    highs = highs - margin * np.where(np.isin(highs, points), 1, 1e-3)
    room = sites(grids, lows[:, None], highs[:, None])[1]
    room = np.where(np.isnan(room), (highs - lows)[:, None], room) * densities[:, None]
    room[highs <= lows] = 0
    totals = np.array([np.bincount(interval, of_grid, len(edges)) for of_grid in room.T]).T
    shares = shares * (totals > 0)
    shares /= shares.sum(axis=1, keepdims=True).clip(min=1e-300)
    by_grid = room / totals.clip(min=1e-300)[interval] * shares[interval]
    used = by_grid.any(axis=1)
    return np.column_stack([lows, highs, interval])[used], by_grid[used]
