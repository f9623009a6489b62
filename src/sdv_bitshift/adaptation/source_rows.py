"""New rows from the source model that have certain values."""

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sampling.loop import Given, Leniency, retry
from sdv_bitshift.table.codes import join_all, sorted_codes

_FREE_ROUNDS, _LEAST_YIELD = 3, 0.2
"""Free rows that seldom have the wanted labels cost more than they gain."""


def draw_given(
    source: MaskedModel,
    n_rows: int,
    given: Given,
    hardware: Hardware,
    rng: np.random.Generator,
) -> Floats:
    """Values that the source never had bypass the network, and are left for the caller to set."""
    unknown = {c: source.layout.codecs[c].classes(values) < 0 for c, values in given.items()}
    patterns = join_all(list(np.array([np.zeros(n_rows, dtype=np.int64), *unknown.values()])))
    cells = np.empty((len(source.layout.names), n_rows))
    propose = source.proposer(hardware, rng)
    for pattern in range(patterns.max() + 1):
        rows = np.flatnonzero(patterns == pattern)
        told = {c: values[rows] for c, values in given.items() if not unknown[c][rows[0]]}
        cells[:, rows] = propose(rows, told, Leniency.FORCED)[0][: len(cells)]
    return cells


def draw_labelled(
    source: MaskedModel,
    label: int,
    given: Given,
    hardware: Hardware,
    rng: np.random.Generator,
) -> Floats:
    """As ``draw_given``, but rows first choose their own label, and are kept if it is wanted.

    Free rows follow their label exactly, wherever it comes in the network's order.
    """
    others = {column: values for column, values in given.items() if column != label}
    cells = np.empty((len(source.layout.names), len(given[label])))
    yields: list[float] = []

    def attempt(rows: Ints, _: int) -> Flags:
        if min(yields, default=1) < _LEAST_YIELD:
            return np.zeros(len(rows), dtype=bool)
        known = {column: values[rows] for column, values in others.items()}
        drawn = draw_given(source, len(rows), known, hardware, rng)
        drawn[list(known)] = np.reshape(list(known.values()), (-1, len(rows)))
        indices = find_matches({column: own[rows] for column, own in given.items()}, drawn)
        cells[:, rows[indices >= 0]] = drawn[:, indices[indices >= 0]]
        yields.append(float((indices >= 0).mean()))
        return indices >= 0

    if len(left := retry(np.arange(cells.shape[1]), attempt, _FREE_ROUNDS)):
        known = {column: values[left] for column, values in given.items()}
        cells[:, left] = draw_given(source, len(left), known, hardware, rng)
    return cells


def find_matches(wanted: Given, cells: Floats) -> Ints:
    """For each wanted row, its own index among the rows that match, or -1 once they run out."""
    codes = [sorted_codes(np.append(values, cells[c]))[0] for c, values in wanted.items()]
    return deal(*np.split(join_all(codes), [-cells.shape[1]]))


def deal(wanted: Ints, held: Ints) -> Ints:
    """For each wanted key, its own index among those that hold it, or -1 once they run out."""

    n_rows = max(len(wanted), len(held))

    def numbered(keys: Ints) -> pd.Index:
        return pd.Index(pd.Series(keys).groupby(keys).cumcount() + keys * n_rows)

    return numbered(held).get_indexer(numbered(wanted))
