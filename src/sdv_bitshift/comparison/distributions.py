"""Columns and pairs of columns in each table, in a few bars that show no rare real value."""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.comparison.scores import REAL
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.table.counts import MIN_IDENTITIES

_BARS, _PAIR_BARS = 20, 10  # As many as leave room for their labels.
_PAIRS, _PAIRS_PER_COLUMN = 6, 2
_SEARCHED_COLUMNS, _SEARCHED_ROWS = 40, 5_000
_ROUND_STEPS = np.array([1, 2, 2.5, 5, 10])
_DIGITS = 12  # Those beyond are the noise of floating-point arithmetic.


class Bars(NamedTuple):
    """The last bar holds the other categories, or the missing numbers."""

    name: str
    labels: list[str]
    keys: Floats
    """The categories, or where each range starts. The outer ranges take all beyond them."""
    is_category: bool

    def of(self, rows: pd.DataFrame) -> Ints:
        cells = rows[self.name].to_numpy()
        if self.is_category:
            return pd.Index(self.keys).get_indexer(cells) % len(self.labels)
        return np.where(
            np.isnan(cells), len(self.keys), np.searchsorted(self.keys[1:], cells, "right")
        )


class Pair(NamedTuple):
    names: tuple[str, str]
    shares: dict[str, pd.DataFrame]
    """By source, with a row for each bar of the first column. NaN where too few rows lie."""


def distribution(name: str, samples: dict[str, pd.DataFrame], cells: Cells) -> pd.DataFrame:
    """Each table's share of rows, by a label for each bar."""
    bars = _bars(name, cells, _BARS)
    shares = {
        label: np.bincount(bars.of(rows), minlength=len(bars.labels)) / len(rows)
        for label, rows in {REAL: cells.real, **samples}.items()
    }
    table = pd.DataFrame(shares, index=bars.labels)
    return table if table.iloc[-1].any() else table.iloc[:-1]


def telling_pairs(own: list[str], samples: dict[str, pd.DataFrame], cells: Cells) -> list[Pair]:
    """The pairs with one of the ``own`` columns that depend most on each other in the real rows."""
    names = list(dict.fromkeys([*own, *cells.real]))[:_SEARCHED_COLUMNS]
    bars = {name: _bars(name, cells, _PAIR_BARS) for name in names}
    codes = {name: of.of(cells.real[:_SEARCHED_ROWS]) for name, of in bars.items()}
    strengths = {
        pair: _dependence(*(codes[name] for name in pair))
        for pair in combinations(names, 2)
        if pair[0] in own
    }
    pairs, uses = list[Pair](), Counter[str]()
    for pair in sorted(strengths, key=lambda pair: -strengths[pair]):
        is_fresh = max(uses[name] for name in pair) < _PAIRS_PER_COLUMN
        if len(pairs) < _PAIRS and strengths[pair] > 0 and is_fresh:
            uses.update(pair)
            pairs.append(Pair(pair, _joint_shares(bars[pair[0]], bars[pair[1]], samples, cells)))
    return pairs


def _bars(name: str, cells: Cells, most: int) -> Bars:
    if name in cells.categories:
        shown = cells.common(name)[:most]
        values = cells.categories[name].take(shown)
        labels = ["(missing)" if pd.isna(value) else str(value) for value in values]
        return Bars(name, [*labels, "(other)"], shown.astype(float), True)
    real, (low, high) = cells.real[name], cells.inner_range(name)
    if not low and not high and real.count() < MIN_IDENTITIES:
        return Bars(name, ["(any)", "(missing)"], np.zeros(1), False)
    first, last = real.quantile([0.005, 0.995]).clip(low, high)
    starts = _round_starts(first, last, most, is_whole=bool((real.dropna() % 1 == 0).all()))
    spelling = cells.formats.get(name)
    if spelling is None or spelling.measure == "number":
        labels = [f"{start:,.{_DIGITS}g}" for start in starts]
    else:
        starts = np.unique(spelling.round(starts))
        labels = [str(value).removesuffix(" 00:00:00") for value in spelling.write(starts)]
    return Bars(name, [*labels, "(missing)"], starts, False)


def _round_starts(low: float, high: float, most: int, *, is_whole: bool) -> Floats:
    """Multiples of a round step, which tell of no real value but that it lies near."""
    least = max((high - low or abs(high) or 1) / most, is_whole)
    steps = _ROUND_STEPS * 10 ** np.floor(np.log10(least))
    step = steps[(steps >= least) & ((steps % 1 == 0) | (not is_whole))][0]
    starts = np.arange(np.floor(low / step), np.floor(high / step) + 1) * step
    return np.array([float(f"{start:.{_DIGITS}g}") for start in starts]) + 0.0


def _dependence(first: Ints, second: Ints) -> float:
    """The mutual information of two columns of bars, in nats."""

    def entropy(codes: Ints) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return -float(shares @ np.log(shares))

    joint = entropy(first * (second.max() + 1) + second)
    return round(entropy(first) + entropy(second) - joint, _DIGITS)


def _joint_shares(
    down: Bars, across: Bars, samples: dict[str, pd.DataFrame], cells: Cells
) -> dict[str, pd.DataFrame]:
    shape, shares = (len(down.labels), len(across.labels)), {}
    for label, rows in {REAL: cells.given, **samples}.items():
        codes = np.ravel_multi_index((down.of(rows), across.of(rows)), shape)
        counts = np.bincount(codes, minlength=np.prod(shape))
        holders = cells.people.holders(codes) if label == REAL else counts
        is_shown = np.isin(np.arange(len(counts)), np.flatnonzero(holders >= MIN_IDENTITIES))
        grid = np.where(is_shown, counts / len(rows), np.nan).reshape(shape)
        shares[label] = pd.DataFrame(grid, down.labels, across.labels)
    is_used = np.any([grid.notna() for grid in shares.values()], axis=0)
    n_down, n_across = shape[0] - (not is_used[-1].any()), shape[1] - (not is_used[:, -1].any())
    return {label: grid.iloc[:n_down, :n_across] for label, grid in shares.items()}
