"""What a model may ask of a column, whatever it holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.saving.plain import Saved

MAX_CLASSES = 128
"""The widest softmax. Sampling time grows with it, and finer classes gain little."""
_INDICATOR_SIZE = 2.5
"""An indicator is mostly 0, so it needs this size to weigh about as much as a bit."""


@dataclass(eq=False)
class Codec(Saved, ABC):
    """Sorts a column's cells into a few classes for a model to predict, and describes them."""

    codes: Features
    """The part of the features that is looked up and not computed, a row for each code."""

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

    @abstractmethod
    def log_densities(self, cells: Floats) -> Floats:
        """Of each cell within its class: per unit for a number."""

    @abstractmethod
    def admitting(self, cells: Floats) -> Self:
        """A codec that has a class for each of these cells too. It is for no network."""


def well_filled(n_rows: float) -> float:
    """The rows that a value needs to be given weights of its own.

    Those speed up learning, and memorising too, which a large table can better afford.
    """
    return float(np.clip(25 * (30_000 / n_rows) ** 2, 25, 500))


def class_codes(rows: Floats, n_rows: float) -> Features:
    """For classes with this many rows each: the ResBit code as -1 and 1, then indicators."""
    bits = resbit.encode(np.arange(len(rows)), len(rows)).astype(np.float32) * 2 - 1
    has_indicator = (rows >= well_filled(n_rows)) & (len(rows) > 2)
    return np.hstack(
        [bits, _INDICATOR_SIZE * np.eye(len(rows), dtype=np.float32)[:, has_indicator]]
    )
