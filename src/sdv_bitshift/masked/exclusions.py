"""Structural zeros: pairs of classes that real rows avoid, and that the network lets through.

A network that is kept from memorising gives every class a little probability. Over many columns,
that would put something impossible, such as a garage's age with no garage, into most rows.
"""

import numpy as np
from scipy.sparse import csr_array

from sdv_bitshift.arrays import Ints
from sdv_bitshift.masked.corrections import PairFactors
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout

_LEAST_EXPECTED = 12
"""The identities that a pair would have by chance, for its absence to mean something."""
_MAX_TOLERATED = 2
"""Each pair may have up to this many rows, drawn at random, so that no one row decides."""
_ALLOWED_ROWS = 10.0
"""Over the identities expected by chance, this is how many rows an absent pair keeps."""
_MAX_WORK = 2e10
"""Rows times classes squared: about a second."""


class AbsentPairs:
    """For every pair of classes, the share of the rows that it may have, or infinity."""

    def __init__(self, layout: Layout, table: RealRows, rng: np.random.Generator) -> None:
        sizes = [len(codec.class_shares) for codec in layout.codecs]
        self._starts = np.cumsum([0, *sizes])
        rows = np.flatnonzero(table.identities.originals)
        rows = rng.permutation(rows)[: int(min(_MAX_WORK / self._starts[-1] ** 2, 30_000))]
        indicators = np.zeros((len(rows), self._starts[-1] + 1), dtype=np.float32)
        for start, codec, tally in zip(self._starts, layout.codecs, table.tallies, strict=False):
            classes = codec.classes(tally.values[tally.codes[rows]])
            indicators[np.arange(len(rows)), np.where(classes < 0, -1, start + classes)] = 1
        counts = indicators[:, :-1].T @ indicators[:, :-1]
        independent = min(table.identities.total() / table.identities.originals.sum(), 1)
        expected = np.outer(counts.diagonal(), counts.diagonal()) * np.float32(
            independent / len(rows)
        )
        tolerated = rng.integers(_MAX_TOLERATED + 1, size=counts.shape, dtype=np.int8)
        is_absent = (counts <= tolerated) & (expected >= _LEAST_EXPECTED * (1 + tolerated))
        self._shares = np.where(is_absent, _ALLOWED_ROWS / len(rows) / (expected + 1), np.inf)

    def exclusions(
        self, field: int, probabilities: np.ndarray, known: dict[int, Ints], n_rows: int
    ) -> list[PairFactors]:
        """Against the pairs that ``probabilities`` overrate, given these ``known`` classes."""
        found = []
        for other, classes in known.items():
            shares = self._shares[self._slice(other), self._slice(field)]
            rows = np.flatnonzero(classes >= 0)
            members = csr_array(
                (np.ones(len(rows), np.float32), (classes[rows], rows)), (len(shares), len(classes))
            )
            factors = np.minimum(shares * n_rows / (members @ probabilities + 1e-9), 1)
            if factors.min() < 0.5:
                found.append(PairFactors([other, field], factors.astype(np.float32)))
        return found

    def partners(self, field: int) -> set[int]:
        """The fields with which it has an absent pair."""
        classes = np.flatnonzero(np.isfinite(self._shares[:, self._slice(field)]).any(axis=1))
        return set((np.searchsorted(self._starts, classes, "right") - 1).tolist()) - {field}

    def _slice(self, field: int) -> slice:
        return slice(*self._starts[field : field + 2])
