"""New rows from the source model that have certain values."""

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sampling.conditions import find_unlawful
from sdv_bitshift.sampling.loop import Given, Leniency, retry
from sdv_bitshift.table.codes import join_all

_EXACT_ROUNDS = 3
"""Rows that are still open after these get an approximate conditional."""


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

    def told(rows: Ints) -> Given:
        return {c: values[rows] for c, values in given.items() if not unknown[c][rows[0]]}

    def attempt(rows: Ints, number: int) -> Flags:
        leniency = Leniency.STRICT if number < _EXACT_ROUNDS else Leniency.FORCED
        drawn, valid = propose(rows, told(rows), leniency)
        valid = valid | (leniency == Leniency.FORCED)
        cells[:, rows[valid]] = drawn[: len(cells), valid]
        return valid

    for pattern in range(patterns.max() + 1):
        rows = np.flatnonzero(patterns == pattern)
        is_unlawful = find_unlawful(source.layout, told(rows), len(rows))
        left = np.append(rows[is_unlawful], retry(rows[~is_unlawful], attempt, _EXACT_ROUNDS))
        if len(left):
            attempt(left, _EXACT_ROUNDS)
    return cells
