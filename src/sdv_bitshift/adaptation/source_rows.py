"""New rows from the source model that have certain values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.model import Model
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.table.counts import join_all
from sdv_bitshift.table.fields.codec import sorted_codes

_FREE_ROUNDS = 3


def draw_given(
    source: Model,
    n_rows: int,
    given: Mapping[int, Floats],
    hardware: Hardware,
    rng: np.random.Generator,
) -> Floats:
    """Values that the source never had bypass the network, and are left for the caller to set."""
    unknown = {c: source.layout.codecs[c].classes(values) < 0 for c, values in given.items()}
    patterns = join_all(list(np.array([np.zeros(n_rows, dtype=np.int64), *unknown.values()])))
    cells = np.empty((len(source.layout.names), n_rows))
    for pattern in range(patterns.max() + 1):
        rows = np.flatnonzero(patterns == pattern)
        told = {c: values[rows] for c, values in given.items() if not unknown[c][rows[0]]}
        cells[:, rows] = source.draft(len(rows), told, hardware, rng)[: len(cells)]
    return cells


def draw_labelled(
    source: Model,
    label: int,
    given: Mapping[int, Floats],
    hardware: Hardware,
    rng: np.random.Generator,
) -> Floats:
    """As ``draw_given``, but rows first choose their own label, and are kept if it is wanted.

    A briefly trained network knows a label from its row far better than a row from its label.
    """
    others = {column: values for column, values in given.items() if column != label}
    cells = np.empty((len(source.layout.names), len(given[label])))
    pending = np.arange(cells.shape[1])
    for _ in range(_FREE_ROUNDS):
        known = {column: values[pending] for column, values in others.items()}
        drawn = draw_given(source, len(pending), known, hardware, rng)
        pairs = [(given[label][pending], drawn[label]), *((v, v) for v in known.values())]
        keys = join_all([sorted_codes(np.concatenate(pair))[0] for pair in pairs])
        places = deal(*np.split(keys, 2))
        cells[:, pending[places >= 0]] = drawn[:, places[places >= 0]]
        pending = pending[places < 0]
        if not len(pending):
            return cells
        if (places < 0).mean() > 0.8:
            break
    known = {column: values[pending] for column, values in given.items()}
    cells[:, pending] = draw_given(source, len(pending), known, hardware, rng)
    return cells


def deal(wanted: Ints, held: Ints) -> Ints:
    """For each wanted key, a place of its own among those that hold it, or -1 once they run out."""

    def numbered(keys: Ints) -> pd.Index:
        return pd.Index(pd.Series(keys).groupby(keys).cumcount() + keys * len(keys))

    return numbered(held).get_indexer(numbered(wanted))
