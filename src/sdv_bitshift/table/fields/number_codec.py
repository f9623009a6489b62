"""Numbers as quantiles. Values that many share stay exact; all others blur into intervals."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from sdv_bitshift.arrays import Features, Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.fields.codec import MAX_CLASSES, Codec, Tally, class_codes, well_filled
from sdv_bitshift.table.fields.scales import Scale

SCORE_LIMIT = 5.0
_FINEST_SCORE_WINDOW = 0.002
_CLASSES_PER_RAMP = 4
_MAX_RAMPS = 16
_MAX_INTERVALS = 500
_INTERVAL_IDENTITIES = 40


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

    @classmethod
    def learn(cls, tally: Tally, n_bins: int) -> Self:
        present = ~np.isnan(tally.values)
        values, rows = tally.values[present], tally.rows[present]
        lows, highs = _pieces(values, tally.identities[present])
        weights = np.bincount(_nearest_piece(lows, highs, values), rows, len(lows)).astype(float)
        classes = _classes(lows == highs, weights, n_bins)
        return cls(lows, highs, weights, classes, int(tally.rows[~present].sum()))

    @cached_property
    def class_shares(self) -> Floats:
        weights = np.bincount(self.class_of_piece, self.weights)
        weights = np.append(weights, self.n_missing) if self.n_missing else weights
        return weights / weights.sum()

    @cached_property
    def class_ranks(self) -> Floats:
        """The rank at which each class starts, then 1. The missing class is empty, at 1."""
        ranks = np.append(0, np.bincount(self.class_of_piece, self.weights).cumsum())
        ranks = ranks / self.weights.sum()
        return np.append(ranks, 1.0) if self.n_missing else ranks

    @cached_property
    def scale(self) -> Scale:
        return Scale.learn(self.quantiles(np.linspace(0, 1, 200)))

    def classes(self, cells: Floats) -> Ints:
        missing_class = len(self.class_shares) - 1 if self.n_missing else -1
        pieces = _nearest_piece(self.lows, self.highs, cells)
        return np.where(np.isnan(cells), missing_class, self.class_of_piece[pieces])

    def features(self, cells: Floats) -> Features:
        """The score, the value in standard units, ramps, and the code of a spike or of missing.

        Each ramp rises over one stretch of the ranks, which makes thresholds easy to learn.
        """
        missing = np.isnan(cells)
        pieces = _nearest_piece(self.lows, self.highs, cells)
        ranks, (centre, spread) = self._ranks(cells, pieces), self._centre_and_spread
        level = 2 * np.arcsinh((cells - centre) / (2 * spread))
        n_ramps = min(len(self.class_shares) // _CLASSES_PER_RAMP, _MAX_RAMPS)
        smooth = np.empty((2 + n_ramps, len(cells)), dtype=np.float32)
        smooth[0], smooth[1] = to_score(ranks), level.clip(-SCORE_LIMIT, SCORE_LIMIT)
        smooth[2:] = ranks
        smooth[2:] = (smooth[2:] * n_ramps - np.arange(n_ramps, dtype=np.float32)[:, None]).clip(
            0, 1
        ) - 0.5
        smooth[:, missing] = 0
        codes = self._code_of_piece.take(np.where(missing, -1, pieces), axis=0)
        return np.hstack([smooth.T, codes])

    def windows(self, cells: Floats) -> Features:
        """``(n_rows, 3)``: the scores that a cell spans, and its class's weight over theirs."""
        pieces = _nearest_piece(self.lows, self.highs, cells)
        is_point = (self.lows == self.highs)[pieces]
        ranks = self._ranks(cells, pieces)
        low = to_score(np.where(is_point, self._rank_below[pieces], ranks))
        high = to_score(np.where(is_point, self._rank_below[pieces + 1], ranks))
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
        cells = lows + (ranks - below) / (above - below) * (highs - lows)
        return np.where(starts == ends, np.nan, cells)

    def ranks(self, cells: Floats) -> Floats:
        """The share of the present cells that lie below each of these."""
        return self._ranks(cells, _nearest_piece(self.lows, self.highs, cells))

    def quantiles(self, ranks: Floats) -> Floats:
        """The cells at these ranks among those that are present."""
        classes = np.searchsorted(self.class_ranks[1:-1], ranks).clip(max=self.class_of_piece[-1])
        starts, ends = self.class_ranks[classes], self.class_ranks[classes + 1]
        return self.decode(classes, (ranks - starts) / (ends - starts))

    def covers(self, cells: Floats) -> Flags:
        """Whether ``decode`` can give these cells."""
        pieces = _nearest_piece(self.lows, self.highs, cells)
        return (self.lows[pieces] <= cells) & (cells <= self.highs[pieces])

    def snap(self, cells: Floats) -> Floats:
        """Cells that lie between two pieces move to the nearer one."""
        pieces = _nearest_piece(self.lows, self.highs, cells)
        is_inside = (self.lows[0] < cells) & (cells < self.highs[-1])
        return np.where(is_inside, cells.clip(self.lows[pieces], self.highs[pieces]), cells)

    def _ranks(self, cells: Floats, pieces: Ints) -> Floats:
        lows, widths = self.lows[pieces], (self.highs - self.lows)[pieces]
        along = np.divide(cells - lows, widths, out=np.full(len(cells), 0.5), where=widths > 0)
        return self._rank_below[pieces] + along.clip(0, 1) * np.diff(self._rank_below)[pieces]

    @cached_property
    def _rank_below(self) -> Floats:
        return np.append(0, self.weights.cumsum()) / self.weights.sum()

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        middles = (self.lows + self.highs) / 2
        centre = np.average(middles, weights=self.weights)
        return centre, 1.25 * np.average(np.abs(middles - centre), weights=self.weights) or 1.0

    @cached_property
    def _code_of_piece(self) -> Features:
        """A row for each piece and one for missing."""
        alone = np.bincount(self.class_of_piece)[self.class_of_piece] == 1
        is_spike = np.append(alone & (self.lows == self.highs), self.n_missing > 0)
        if not is_spike.any():
            return np.zeros((len(is_spike), 0), dtype=np.float32)
        # All other pieces share one code: steps between codes would hide smooth relations.
        numbers = np.where(is_spike, is_spike.cumsum(), 0)
        rows = np.append(0, np.append(self.weights, self.n_missing)[is_spike])
        return class_codes(rows, self.weights.sum() + self.n_missing)[numbers]


def to_score(ranks: Floats) -> Floats:
    return ndtri(ranks).clip(-SCORE_LIMIT, SCORE_LIMIT)


def _nearest_piece(lows: Floats, highs: Floats, cells: Floats) -> Ints:
    return np.searchsorted(highs[:-1] / 2 + lows[1:] / 2, cells)


def _pieces(values: Floats, identities: Ints) -> tuple[Floats, Floats]:
    """Points and intervals that cover the values. One too lonely for either joins its neighbour."""
    typically_repeat = _typically_repeat(identities)
    is_point = identities >= (
        2 if typically_repeat else max(MIN_IDENTITIES, identities.sum() / _MAX_INTERVALS)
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


def _classes(is_point: Flags, weights: Floats, n_bins: int) -> Ints:
    """Bins of about equal weight, around the spikes, which are classes of their own."""
    total = weights.sum()
    least = min(well_filled(total), max(total / 12, 2 * MIN_IDENTITIES))
    least = least if len(weights) <= MAX_CLASSES else max(least, total / MAX_CLASSES)
    is_spike = is_point & (weights >= least)
    bins = ((weights.cumsum() - weights / 2) / weights.sum() * n_bins).astype(np.int64)
    return np.append(0, ((np.diff(bins) > 0) | is_spike[1:] | is_spike[:-1]).cumsum())
