"""Number the distinct values of arrays, and of several arrays together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints


def sorted_codes(cells: Floats) -> tuple[Ints, Floats]:
    """Each cell's index among the distinct values, and those values, sorted with NaN last."""
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    order = np.argsort(values)
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order))
    return rank[codes], values[order]


def find_indices(values: Floats, cells: Floats) -> Ints:
    """Each cell's index among sorted, distinct values, or -1."""
    if values[0] == 0 and np.array_equal(values, np.arange(len(values))):
        is_index = (cells >= 0) & (cells < len(values)) & (cells == np.floor(cells))
        return np.where(is_index, cells, -1).astype(np.int64)
    indices = np.searchsorted(values, cells).clip(max=len(values) - 1)
    found = values[indices]
    return np.where((found == cells) | (np.isnan(found) & np.isnan(cells)), indices, -1)


def join(first: Ints, second: Ints) -> Ints:
    """Number the distinct pairs of two arrays of codes, in order of arrival."""
    return pd.factorize(first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second)[0]


def join_all(columns: Sequence[Ints]) -> Ints:
    """Number the distinct rows of several arrays of codes, in order of arrival."""
    joined, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for codes in columns:
        n_codes = int(codes.max(initial=0)) + 1
        if size * n_codes >= 2**62:
            joined, distinct = pd.factorize(joined)
            size = len(distinct)
        joined, size = joined * n_codes + codes, size * n_codes
    return pd.factorize(joined)[0]


def find_twins(codes: Ints, most: int) -> tuple[Ints, Ints]:
    """Up to so many pairs of rows that have equal codes, spread evenly over all such rows."""
    # Small integers sort by radix, many times faster.
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")
    seats = np.flatnonzero(np.diff(codes[order]) == 0)
    seats = seats[:: len(seats) // most + 1]
    return order[seats], order[seats + 1]


def deal(wanted: Ints, held: Ints) -> Ints:
    """For each wanted key, its own index among those that hold it, or -1 once they run out."""
    n_rows = max(len(wanted), len(held))

    def numbered(keys: Ints) -> pd.Index:
        return pd.Index(pd.Series(keys).groupby(keys).cumcount() + keys * n_rows)

    return numbered(held).get_indexer(numbered(wanted))
