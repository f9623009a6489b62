"""Find each row's nearest rows in another table, as record linkage does.

The similarity of two rows is minus the log of the chance that a random real row lies as near, with
columns taken as independent (Goodall, 1966), in nats. So agreeing on a rare value counts for much,
on a common one for little, and disagreeing in one column costs only that column.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.table.codes import find_indices, join, sorted_codes

_WORK = 1e9
"""Pairs of cells in a search of the real rows against themselves: about a second."""
_PASSES = 3
"""Each sorts by two thirds of the columns, so a change in one column cannot hide a copy."""
_MIN_WINDOW = 128
"""Rows that each row is compared with in a pass, however large the table."""
_BLOCK = 2**16
"""Pairs of rows at a time, which stay in the processor's cache."""
_ROWS_PER_KNOT = 16
"""Exact ranks would keep real values a step apart, and let synthetic ones come nearer."""
_LEAST_CHANCE = 1e-7
"""The resolution of places in float32."""
_DROPPED_BITS = 12
_NATS = np.float32(np.log(2) / 2 ** (23 - _DROPPED_BITS))
"""A float's bits, read as an integer, are its logarithm to within 0.06 nats (Mitchell, 1962).
That is ten times faster than ``log``, and sums of integers are exact."""
_ONES = np.ones(_BLOCK, dtype=np.float32)
"""``minimum`` is four times slower against a scalar."""
_KEY_BITS = 62


class Rows(NamedTuple):
    """Arrays of shape ``(n_columns, n_rows)``."""

    places: Features
    """The gap between two is the chance of lying as near, if it is under 1."""
    ties: Features
    """The chance that a row of another identity has the very same value."""
    ranks: np.ndarray
    """In 16 bits."""

    def select(self, rows: Ints) -> Rows:
        return Rows(*(array.take(rows, axis=1) for array in self))


class Matches(NamedTuple):
    rows: Ints
    similarities: Features
    leads: Features
    """Over the nearest row of any other identity."""

    def select(self, probes: Ints | slice) -> Matches:
        return Matches(self.rows[probes], self.similarities[probes], self.leads[probes])


class Linker:
    def __init__(self, real: pd.DataFrame, categorical: Collection[str], owners: Ints) -> None:
        self._columns = {
            name: _Column(column.to_numpy(), is_category=name in categorical)
            for name, column in real.items()
        }
        # A large table is searched by sorted neighbourhoods (Hernández and Stolfo, 1995).
        n_passes = 1 if len(real) * real.size <= _WORK else _PASSES
        self._window = int(np.clip(_WORK / (n_passes * real.size), _MIN_WINDOW, _BLOCK))
        self.real = self.read(real, owners)

    def read(self, table: pd.DataFrame, owners: Ints | None = None) -> Rows:
        """Only the real rows have ``owners``."""
        parts = [c.read(table[n].to_numpy(), owners) for n, c in self._columns.items()]
        return Rows(*map(np.stack, zip(*parts, strict=True)))

    def nearest(
        self, probes: Rows, known: Rows, owners: Ints, barred: Ints | None = None
    ) -> Matches:
        """``owners`` are those of the known rows. No probe is matched to its ``barred`` owner."""
        n_probes = probes.places.shape[1]
        rows = np.zeros(n_probes, dtype=np.int64)
        best, second = np.zeros((2, n_probes), dtype=np.float32)
        for asked, near, _ in self._blocks(probes, known):
            scores, theirs = (
                _similarities(probes, asked, known.places.take(near, axis=1)),
                owners[near],
            )
            if barred is not None:
                scores[barred[asked, None] == theirs] = 0
            picks = scores.argmax(axis=1)
            top = scores[np.arange(len(asked)), picks] * _NATS
            scores[theirs[picks, None] == theirs] = 0
            is_rival = owners[rows[asked]] != theirs[picks]
            beaten = np.minimum(top, best[asked]) * is_rival
            second[asked] = np.max([second[asked], scores.max(axis=1) * _NATS, beaten], axis=0)
            rows[asked] = np.where(top > best[asked], near[picks], rows[asked])
            best[asked] = np.maximum(top, best[asked])
        return Matches(rows, best, best - second)

    def nearest_without(self, probes: Rows, known: Rows, hidden: Sequence[int]) -> Ints:
        """``(n_hidden, n_probes)``: the nearest known row, when one column is not looked at."""
        rows = np.zeros((len(hidden), probes.places.shape[1]), dtype=np.int64)
        for asked, near, unsorted in self._blocks(probes, known):
            places = known.places.take(near, axis=1)
            scores = _similarities(probes, asked, places)
            for index, column in enumerate(hidden):
                if column in unsorted:
                    rest = scores + _log_chances(probes, asked, places, column)
                    rows[index, asked] = near[rest.argmax(axis=1)]
        return rows

    def _blocks(self, probes: Rows, known: Rows) -> Iterator[tuple[Ints, Ints, range]]:
        """Probes, the known rows to compare them with, and the columns that did not choose them."""
        (n_columns, n_probes), n_known = probes.places.shape, known.places.shape[1]
        if n_known <= self._window:
            for asked in _chunks(np.arange(n_probes), n_known):
                yield asked, np.arange(n_known), range(n_columns)
            return
        step = self._window // 2
        for turn in range(min(_PASSES, n_columns)):
            unsorted = range(turn, n_columns, _PASSES)
            sorted_by = [c for c in np.roll(range(n_columns), -turn) if c not in unsorted] or [0]
            keys, wanted = (_z_order(rows.ranks[sorted_by]) for rows in (known, probes))
            order, asking = np.argsort(keys, kind="stable"), np.argsort(wanted, kind="stable")
            blocks = np.searchsorted(keys[order], wanted[asking]) // step
            starts = np.flatnonzero(np.diff(blocks, prepend=-1))
            for block, group in zip(blocks[starts], np.split(asking, starts[1:]), strict=True):
                first = min(max(block * step - step // 2, 0), n_known - self._window)
                for asked in _chunks(group, self._window):
                    yield asked, order[first : first + self._window], unsorted


class _Column:
    def __init__(self, real: Floats, *, is_category: bool) -> None:
        codes, self._values = sorted_codes(real)
        self._counts, self._is_category = np.bincount(codes), is_category
        self._n_rows, is_value = len(real), ~np.isnan(self._values)
        ends = self._counts[is_value].cumsum()
        middles = (ends - self._counts[is_value] / 2) / len(real)
        is_knot = np.diff(ends // _ROWS_PER_KNOT, prepend=-1) > 0
        is_knot[-1:] = True
        self._knots = self._values[is_value][is_knot], middles[is_knot]
        # Good-Turing: where values hardly repeat, one that is seen once is far rarer than 1 in n.
        n_once, n_twice = ((self._counts == n).sum() for n in (1, 2))
        self._single = min((2 * n_twice + 1) / (n_once + 1), 1)

    def read(self, cells: Floats, owners: Ints | None) -> tuple[Features, Features, np.ndarray]:
        indices = find_indices(self._values, cells)
        others = np.where(indices < 0, 0, self._counts[indices])
        if owners is not None:
            # A new identity has no rows of its own here, so a real one's must not count either.
            holdings = join(owners, indices)
            others -= np.bincount(holdings)[holdings]
        ties = (np.where(others > 1, others, self._single) / self._n_rows).clip(_LEAST_CHANCE)
        ranks = np.interp(cells, *self._knots, -0.5, 1.5) if len(self._knots[0]) else cells * 0
        ranks = np.nan_to_num(ranks, nan=2)
        places = cells if self._is_category else 2 * ranks
        sorting = (ranks.clip(0, 1) * (2**16 - 1)).astype(np.uint16)
        return places.astype(np.float32), ties.astype(np.float32), sorting


def _log_chances(probes: Rows, asked: Ints, places: Features, column: int) -> np.ndarray:
    """``(n_asked, n_places)``, up to a constant."""
    chances = probes.places[column, asked, None] - places[column]
    np.abs(chances, out=chances)
    chances += probes.ties[column, asked, None]
    np.minimum(chances, _ONES[: chances.size].reshape(chances.shape), out=chances)
    bits = chances.view(np.int32)
    return np.right_shift(bits, _DROPPED_BITS, out=bits)


def _similarities(probes: Rows, asked: Ints, places: Features) -> np.ndarray:
    certain = len(places) * (_ONES.view(np.int32)[0] >> _DROPPED_BITS)
    scores = np.full((len(asked), places.shape[1]), certain, dtype=np.int32)
    for column in range(len(places)):
        scores -= _log_chances(probes, asked, places, column)
    return scores


def _chunks(rows: Ints, n_compared: int) -> Iterator[Ints]:
    size = max(_BLOCK // n_compared, 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _z_order(ranks: np.ndarray) -> Ints:
    """Interleave the columns' bits, so that rows with near keys are near in all of them."""
    keys = np.zeros(ranks.shape[1], dtype=np.int64)
    for position in range(min(_KEY_BITS, 16 * len(ranks))):
        level, column = divmod(position, len(ranks))
        keys <<= 1
        keys |= (ranks[column] >> (15 - level)) & 1
    return keys
