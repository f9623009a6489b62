"""The scores of a synthetic table that need no trained model."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from sdmetrics.single_column import KSComplement

from sdv_bitshift.arrays import Ints
from sdv_bitshift.evaluation.cells import Cells, are_found, row_numbers
from sdv_bitshift.evaluation.resemblance import closeness, coverage
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Link

_MAX_PAIRS = 300
_BINS = 10


def score_cells(
    cells: Cells, synthetic: pd.DataFrame, own: list[str], layout: Layout | None, seed: int
) -> dict[str, float]:
    """``own`` are the columns that are not a parent's, and ``layout`` has their links."""
    is_valid = np.ones(len(synthetic), dtype=bool)
    links = [[layout.names[c] for c in link.columns] for link in layout.links] if layout else []
    for names in links:
        is_valid &= are_found(synthetic[names], cells.real[names])
    return {
        "Column Shapes": pd.Series([shape(cells, synthetic, name) for name in own]).mean(),
        "Pair Trends": _trends(cells, synthetic, seed),
        "Coverage": coverage(cells, synthetic).filter(own).mean(),
        "Valid Links": is_valid.mean() if links else np.nan,
        "Copied Rows": are_found(synthetic, cells.real).mean(),
        "Closer to Training": closeness(cells, synthetic),
    }


def share_breaking_rules(layout: Layout | None, table: pd.DataFrame) -> float:
    """The share of rows that break a rule of the real rows, links aside."""
    if layout is None:
        return np.nan
    rules = [rule for rule in layout.rules if not isinstance(rule, Link)]
    used = {column for rule in rules for column in rule.columns}
    cells = {
        column: layout.columns[column].format.read(table[layout.names[column]]) for column in used
    }
    kept = [rule.holds(np.stack([cells[column] for column in rule.columns])) for rule in rules]
    return 1 - float(np.all(kept, axis=0).mean()) if rules else np.nan


def shape(cells: Cells, synthetic: pd.DataFrame, name: str) -> float:
    if name in cells.categories:
        # SDMetrics' TVComplement gives the same, in time that is quadratic in the categories.
        return _overlap(*(rows[name].to_numpy(np.int64) for rows in (cells.real, synthetic)))
    # SDMetrics would drop missing values, and so pass a table that has too many.
    real, sampled = (rows[name].fillna(-np.inf) for rows in (cells.real, synthetic))
    with warnings.catch_warnings():  # About the p-value, which is not used.
        warnings.filterwarnings("ignore", "ks_2samp: Exact")
        return KSComplement.compute(real, sampled)


def _trends(cells: Cells, synthetic: pd.DataFrame, seed: int) -> float:
    """As SDMetrics' Column Pair Trends, which skips weak pairs and subsamples without a seed."""
    pairs = list(combinations(synthetic, 2))
    both = pd.concat([cells.real, synthetic], ignore_index=True)
    n_real, scores = len(cells.real), []
    for place in np.random.default_rng(seed).permutation(len(pairs))[:_MAX_PAIRS]:
        pair = both[list(pairs[place])]
        if cells.categories.keys().isdisjoint(pair):
            real, sampled = (
                rows.corr().fillna(0).iloc[0, 1] for rows in (pair[:n_real], pair[n_real:])
            )
            scores.append(1 - abs(real - sampled) / 2)
        else:
            binned = pair.apply(lambda c: c if c.name in cells.categories else _bins(c, n_real))
            scores.append(_overlap(*row_numbers(binned[:n_real], binned[n_real:])))
    return float(np.mean(scores)) if scores else np.nan


def _overlap(real: Ints, synthetic: Ints) -> float:
    """One less the total variation between two samples of codes."""
    size = max(real.max(), synthetic.max()) + 1
    shares = (np.bincount(codes, minlength=size) / len(codes) for codes in (real, synthetic))
    return float(np.minimum(*shares).sum())


def _bins(column: pd.Series, n_real: int) -> pd.Series:
    low, high = column[:n_real].min(), column[:n_real].max()
    return np.floor((column - low) / ((high - low) or 1) * _BINS).clip(0, _BINS - 1)
