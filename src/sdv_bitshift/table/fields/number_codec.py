"""Numbers as quantiles. Values that many share stay exact; all others blur into intervals."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from sdv_bitshift.arrays import Features, Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES, Tally
from sdv_bitshift.table.fields.codec import MAX_CLASSES, Codec, class_codes, well_filled
from sdv_bitshift.table.fields.grids import is_on, site_values, sites
from sdv_bitshift.table.fields.pieces import find_pieces, nearest_piece

_SCORE_LIMIT = 5.0
"""Beyond the normal quantile of one row in a million, the most that is fitted."""
_FINEST_SCORE_WINDOW = 0.002
"""Half the width over which a density is averaged. Narrower, float32 loses the difference."""
_PRIME = 1_009
"""Leaves ten bits of a float32 position for the place in a class, and ten for the grid."""
_MAX_CLUSTERS = 64
"""Keeps the softmax narrow."""
_CLASSES_PER_RAMP = 4
_LEAST_RAMPS, _MAX_RAMPS = 6, 16
"""Ramps are inputs, which cost time in every step; a few bends serve any threshold."""


@dataclass(eq=False)
class NumberCodec(Codec, kind="number codec"):
    """Sorted pieces, each a point or an interval. Missing, if it occurs, is the last class.

    A cell's *score* is the standard normal quantile of its rank among the cells that are present.
    """

    lows: Floats
    highs: Floats
    weights: Floats
    class_of_piece: Ints
    n_missing: int
    centre: float
    spread: float
    """With ``centre``, what standardises a cell."""
    n_ramps: int
    score_limit: float
    grids: Floats
    """``(n_grids, 2)``, as ``find_grids`` gives them."""
    grid_shares: Floats
    """``(n_pieces, n_grids)``."""
    flagged_grids: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """The arguments of ``is_on``, for the grids that have a feature."""

    @classmethod
    def learn(cls, tally: Tally, n_bins: int, units: list[float], least_spike: float = 0) -> Self:
        """``units`` are the steps that may be round in this field, the finest first.

        A value needs the share ``least_spike`` of the rows to get a class of its own.
        """
        lows, highs, weights, grids, shares = find_pieces(tally, units)
        classes = _classes(lows, highs, weights, n_bins, least_spike)
        n_missing, middles = int(tally.rows[np.isnan(tally.values)].sum()), (lows + highs) / 2
        is_spike = _spikes(lows, highs, classes, n_missing)
        rows = np.pad(np.append(weights, n_missing)[is_spike], (1, 0)).astype(np.float64)
        codes = class_codes(rows, weights.sum() + n_missing)[:, : None if is_spike.any() else 0]
        centre = float(np.average(middles, weights=weights))
        # 1.25 mean deviations are one standard deviation of a normal, and outliers sway them less.
        spread = float(1.25 * np.average(np.abs(middles - centre), weights=weights)) or 1.0
        n_ramps = min((classes[-1] + 1 + bool(n_missing)) // _CLASSES_PER_RAMP, _MAX_RAMPS)
        n_ramps = max(n_ramps, min(len(lows) // _CLASSES_PER_RAMP, _LEAST_RAMPS))
        scaling = centre, spread, int(n_ramps), _SCORE_LIMIT
        return cls(codes, lows, highs, weights, classes, n_missing, *scaling, grids, shares)

    @cached_property
    def class_shares(self) -> Floats:
        weights = np.bincount(self.class_of_piece, self.weights)
        weights = np.append(weights, self.n_missing) if self.n_missing else weights
        return weights / weights.sum()

    @cached_property
    def class_ranks(self) -> Floats:
        """The rank at which each class starts, then 1. The missing class is empty, at 1."""
        ranks = np.append(0, np.bincount(self.class_of_piece, self.weights).cumsum())
        ranks = ranks / ranks[-1]
        return np.append(ranks, 1.0) if self.n_missing else ranks

    @property
    def points(self) -> Floats:
        return self.lows[self.lows == self.highs]

    @property
    def hidden_share(self) -> float:
        """Of the present cells, those on points that share their class with other pieces."""
        is_spike = _spikes(self.lows, self.highs, self.class_of_piece, self.n_missing)[:-1]
        return float(np.average((self.lows == self.highs) & ~is_spike, weights=self.weights))

    @cached_property
    def entropy(self) -> float:
        """In nats, of the present cells, with each interval counted as a hundred values."""
        shares = self.weights / self.weights.sum()
        return float(shares @ np.log(np.where(self.lows < self.highs, 100, 1) / shares))

    @cached_property
    def resolution(self) -> float:
        """The step between neighbouring values, or a tiny one where there is none."""
        is_discrete = len(self.lows) > 1 and (self.lows == self.highs).all()
        step = np.diff(self.lows).min() if is_discrete else self.grids[0, 0]
        return float(step) or 1e-9 * self.spread

    def classes(self, cells: Floats) -> Ints:
        missing_class = len(self.class_shares) - 1 if self.n_missing else -1
        pieces = nearest_piece(self.lows, self.highs, cells)
        return np.where(np.isnan(cells), missing_class, self.class_of_piece[pieces])

    def features(self, cells: Floats) -> Features:
        """The score, the value in standard units, ramps, and the code of a spike or of missing.

        Each ramp rises over one stretch of the ranks, which makes thresholds easy to learn.
        """
        missing = np.isnan(cells)
        pieces = nearest_piece(self.lows, self.highs, cells)
        ranks, n_ramps, limit = self._ranks(cells, pieces), self.n_ramps, self.score_limit
        level = 2 * np.arcsinh((cells - self.centre) / (2 * self.spread))
        smooth = np.empty((2 + n_ramps, len(cells)), dtype=np.float32)
        smooth[0], smooth[1] = self.scores(ranks), level.clip(-limit, limit)
        smooth[2:] = ranks
        smooth[2:] = (smooth[2:] * n_ramps - np.arange(n_ramps, dtype=np.float32)[:, None]).clip(
            0, 1
        ) - 0.5
        smooth[:, missing] = 0
        codes = self._code_of_piece.take(np.where(missing, -1, pieces), axis=0)
        flags = [is_on(cells, *grid)[:, None] for grid in self.flagged_grids]
        return np.hstack([smooth.T, codes, *flags], dtype=np.float32)

    def windows(self, cells: Floats) -> Features:
        """``(n_rows, 3)``: the scores that a cell spans, and its class's weight over theirs."""
        pieces = nearest_piece(self.lows, self.highs, cells)
        is_point = (self.lows == self.highs)[pieces]
        ranks = self._ranks(cells, pieces)
        low = self.scores(np.where(is_point, self._rank_below[pieces], ranks))
        high = self.scores(np.where(is_point, self._rank_below[pieces + 1], ranks))
        padding = np.maximum(_FINEST_SCORE_WINDOW - (high - low) / 2, 0)
        low, high = low - padding, high + padding
        class_weight = np.diff(self.class_ranks)[self.class_of_piece[pieces]]
        windows = np.stack([low, high, class_weight / (ndtr(high) - ndtr(low))], axis=1)
        return np.where(np.isnan(cells)[:, None], 0, windows).astype(np.float32)

    def decode(self, classes: Ints, positions: Floats) -> Floats:
        starts, ends = self.class_ranks[classes], self.class_ranks[classes + 1]
        ranks = starts + positions.clip(1e-6, 1 - 1e-6) * (ends - starts)
        pieces = np.searchsorted(self._rank_below[1:-1], ranks)
        below, above = self._rank_below[pieces], self._rank_below[pieces + 1]
        lows, highs = self.lows[pieces], self.highs[pieces]
        along = (ranks - below) / (above - below)
        cells = lows + along * (highs - lows)
        if self.grids.any():
            # The low digits of a uniform number are as good as a second one.
            grids = self._draw_grids(pieces, positions * _PRIME % 1)
            first, n_sites = sites(grids, lows, highs)
            on_grid = site_values(first + np.floor(along * n_sites * (1 - 1e-9)), *grids.T)
            cells = np.where((n_sites > 0) & (lows < highs), on_grid, cells)
        return np.where(starts == ends, np.nan, cells)

    def log_densities(self, cells: Floats) -> Floats:
        shares = self.weights / np.bincount(self.class_of_piece, self.weights)[self.class_of_piece]
        logs = np.log(shares / np.maximum(self.highs - self.lows, self.resolution))
        return np.where(np.isnan(cells), 0, logs[nearest_piece(self.lows, self.highs, cells)])

    def admitting(self, cells: Floats) -> Self:
        return replace(self, n_missing=self.n_missing + int(np.isnan(cells).sum()))

    def scores(self, ranks: Floats) -> Floats:
        return ndtri(ranks.clip(max=1)).clip(-self.score_limit, self.score_limit)

    def ranks(self, cells: Floats) -> Floats:
        """The share of the present cells that lie below each of these."""
        return self._ranks(cells, nearest_piece(self.lows, self.highs, cells))

    def ranks_of(self, lows: Floats, highs: Floats) -> Floats:
        """``(2, n)``: the ranks at which closed intervals start and end."""
        first = np.searchsorted(self.highs, lows).clip(max=len(self.lows) - 1)
        last = (np.searchsorted(self.lows, highs, "right") - 1).clip(min=0)
        is_point, below = self.lows == self.highs, self._rank_below
        starts = np.where(is_point[first], below[first], self._ranks(lows, first))
        return np.array(
            [starts, np.where(is_point[last], below[last + 1], self._ranks(highs, last))]
        )

    def quantiles(self, ranks: Floats) -> Floats:
        """The cells at these ranks among those that are present."""
        classes = np.searchsorted(self.class_ranks[1:-1], ranks).clip(max=self.class_of_piece[-1])
        starts, ends = self.class_ranks[classes], self.class_ranks[classes + 1]
        return self.decode(classes, (ranks - starts) / (ends - starts))

    def covers(self, cells: Floats) -> Flags:
        """Whether ``decode`` can give these cells."""
        pieces = nearest_piece(self.lows, self.highs, cells)
        return (self.lows[pieces] <= cells) & (cells <= self.highs[pieces])

    def are_points(self, cells: Floats) -> Flags:
        pieces = nearest_piece(self.lows, self.highs, cells)
        return (self.lows[pieces] == cells) & (self.highs[pieces] == cells)

    def nearest_points(self, cells: Floats) -> Floats:
        """NaN for a missing cell, or if there are no points."""
        points = self.points if len(self.points) else np.array([np.nan])
        return np.where(np.isnan(cells), np.nan, points[nearest_piece(points, points, cells)])

    def redraw(self, cells: Floats, reach: Floats, uniforms: Floats) -> Floats:
        """Values of the column's own within about ``reach``, with its spikes and round numbers.

        A cell stays where its reach is NaN, and where it is out of range.
        """
        if len(self.grids) == 1 and (self.lows < self.highs).all():
            reach = reach * 0  # There is only a lattice to keep.
        is_moved = ~np.isnan(reach) & (self.lows[0] <= cells) & (cells <= self.highs[-1])
        low, high = (self.ranks(cells[is_moved] + side * reach[is_moved]) for side in (-1, 1))
        cells = cells.copy()
        cells[is_moved] = self.quantiles(low + uniforms[is_moved] * (high - low))
        return cells

    def snap(self, cells: Floats) -> Floats:
        """Cells that lie between two pieces move to the nearer one."""
        pieces = nearest_piece(self.lows, self.highs, cells)
        is_inside = (self.lows[0] < cells) & (cells < self.highs[-1])
        return np.where(is_inside, cells.clip(self.lows[pieces], self.highs[pieces]), cells)

    def _draw_grids(self, pieces: Ints, uniforms: Floats) -> Floats:
        above = self.grid_shares.cumsum(axis=1)[:, :-1]
        return self.grids[(above[pieces] < uniforms[:, None]).sum(axis=1)]

    def _ranks(self, cells: Floats, pieces: Ints) -> Floats:
        lows, widths = self.lows[pieces], (self.highs - self.lows)[pieces]
        along = np.divide(cells - lows, widths, out=np.full(len(cells), 0.5), where=widths > 0)
        return self._rank_below[pieces] + along.clip(0, 1) * np.diff(self._rank_below)[pieces]

    @cached_property
    def _rank_below(self) -> Floats:
        return np.append(0, below := self.weights.cumsum()) / below[-1]

    @cached_property
    def _code_of_piece(self) -> Features:
        """A row for each piece and one for missing."""
        is_spike = _spikes(self.lows, self.highs, self.class_of_piece, self.n_missing)
        # All other pieces share one code: steps between codes would hide smooth relations.
        return self.codes[np.where(is_spike, is_spike.cumsum(), 0)]


def _spikes(lows: Floats, highs: Floats, class_of_piece: Ints, n_missing: int) -> Flags:
    """Which pieces are points in a class of their own, and last whether any cell is missing."""
    is_alone = np.bincount(class_of_piece)[class_of_piece] == 1
    return np.append(is_alone & (lows == highs), n_missing > 0)


def _classes(lows: Floats, highs: Floats, weights: Floats, n_bins: int, least_spike: float) -> Ints:
    """Bins of about equal weight, around the spikes, which are classes of their own.

    No bin spans a gap between clusters, so that other columns can tell which one a row is in.
    """
    total = weights.sum()
    least = min(
        well_filled(total), max(total / 50, min(total / 12, 4 * MIN_IDENTITIES), 2 * MIN_IDENTITIES)
    )
    least = least if len(weights) <= MAX_CLASSES else max(least, total / MAX_CLASSES)
    is_spike = (lows == highs) & (weights >= max(least, least_spike * total))
    bins = ((weights.cumsum() - weights / 2) / weights.sum() * n_bins).astype(np.int64)
    widths = highs - lows
    is_gap = (lows[1:] - highs[:-1] > widths[1:] + widths[:-1]) & (widths[1:] * widths[:-1] > 0)
    is_gap &= np.minimum(below := weights.cumsum()[:-1], total - below) >= least
    is_gap &= is_gap.cumsum() <= _MAX_CLUSTERS
    return np.append(0, ((np.diff(bins) > 0) | is_gap | is_spike[1:] | is_spike[:-1]).cumsum())
