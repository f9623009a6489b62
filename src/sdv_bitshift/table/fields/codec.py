"""What a model may ask of a column, whatever it holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import Identities

MAX_CLASSES = 128


@dataclass(frozen=True)
class Tally:
    """A column's distinct cells, sorted with NaN last, and who holds them."""

    codes: Ints
    values: Floats
    rows: Ints
    identities: Ints

    @classmethod
    def of(cls, codes: Ints, values: Floats, identities: Identities) -> Self:
        return cls(
            codes,
            values,
            np.bincount(codes, minlength=len(values)),
            identities.count(codes, len(values)),
        )

    @property
    def cells(self) -> Floats:
        return self.values[self.codes]


def sorted_codes(cells: Floats) -> tuple[Ints, Floats]:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    order = np.argsort(values)
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order))
    return rank[codes], values[order]


def find_places(values: Floats, cells: Floats) -> Ints:
    """Each cell's place among sorted, distinct values, or -1."""
    if values[0] == 0 and np.array_equal(values, np.arange(len(values))):
        is_place = (cells >= 0) & (cells < len(values)) & (cells == np.floor(cells))
        return np.where(is_place, cells, -1).astype(np.int64)
    places = np.searchsorted(values, cells).clip(max=len(values) - 1)
    found = values[places]
    return np.where((found == cells) | (np.isnan(found) & np.isnan(cells)), places, -1)


@dataclass(eq=False)
class Codec(Saved, ABC):
    """Sorts a column's cells into a few classes for a model to predict, and describes them."""

    @property
    @abstractmethod
    def class_shares(self) -> Floats:
        """The share of the training rows in each class."""

    @abstractmethod
    def classes(self, cells: Floats) -> Ints:
        """Each cell's class, or -1 for a cell that has none."""

    @abstractmethod
    def features(self, cells: Floats) -> Features:
        """What a network reads, ``(n_rows, n_features)``, of about unit size."""

    @abstractmethod
    def decode(self, classes: Ints, positions: Floats) -> Floats:
        """The cells that lie at these quantiles, in [0, 1), of these classes."""


def well_filled(n_rows: float) -> float:
    """The rows that a value needs to be given weights of its own.

    Those speed up learning, and memorising too, which a large table can better afford.
    """
    return float(np.clip(25 * (30_000 / n_rows) ** 2, 25, 500))


def class_codes(rows: Floats, n_rows: float) -> Features:
    """For classes with this many rows each: the ResBit code as -1 and 1, then indicators."""
    bits = resbit.encode(np.arange(len(rows)), len(rows)).astype(np.float32) * 2 - 1
    has_indicator = (rows >= well_filled(n_rows)) & (len(rows) > 2)
    return np.hstack([bits, 2.5 * np.eye(len(rows), dtype=np.float32)[:, has_indicator]])
