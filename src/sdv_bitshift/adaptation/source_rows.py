"""New rows from the source model that have certain values."""

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sampling.conditions import find_unlawful
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Given, Leniency, retry
from sdv_bitshift.table.codes import deal, join_all, sorted_codes

_LEAST_YIELD = 0.2
"""Where fewer of the free rows have the wanted values, importance sampling costs less."""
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

    def match(rows: Ints) -> Ints:
        """Deal out free rows that have the given values, and return the rows left open."""
        while len(rows):
            size = max(len(rows), MIN_RETRY_ROWS)
            free = propose(np.arange(size), {}, Leniency.FORCED)[0][: len(cells)]
            matches = find_matches(len(rows), told(rows), free)
            is_found = matches >= 0
            cells[:, rows[is_found]], rows = free[:, matches[is_found]], rows[~is_found]
            if is_found.sum() < _LEAST_YIELD * size:
                break
        return rows

    def attempt(rows: Ints, number: int) -> Flags:
        leniency = Leniency.STRICT if number < _EXACT_ROUNDS else Leniency.FORCED
        drawn, valid = propose(rows, told(rows), leniency)
        valid = valid | (leniency == Leniency.FORCED)
        cells[:, rows[valid]] = drawn[: len(cells), valid]
        return valid

    for pattern in range(patterns.max() + 1):
        rows = np.flatnonzero(patterns == pattern)
        rows = match(rows) if told(rows) else rows
        if not len(rows):
            continue
        is_unlawful = find_unlawful(source.layout, told(rows), len(rows))
        left = np.append(rows[is_unlawful], retry(rows[~is_unlawful], attempt, _EXACT_ROUNDS))
        if len(left):
            attempt(left, _EXACT_ROUNDS)
    return cells


def find_matches(n_rows: int, wanted: Given, cells: Floats) -> Ints:
    """For each wanted row, its own index among the rows that match, or -1 once they run out."""
    codes = [sorted_codes(np.append(values, cells[c]))[0] for c, values in wanted.items()]
    keys = join_all([np.zeros(n_rows + cells.shape[1], dtype=np.int64), *codes])
    return deal(keys[:n_rows], keys[n_rows:])
