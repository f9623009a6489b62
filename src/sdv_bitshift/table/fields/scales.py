"""An unbounded codec for numbers, for rows that may lie outside the range that was fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.saving.plain import Saved

_LARGEST_EXPONENT = 300
"""Keeps ``sinh`` and the squares of its results finite."""


@dataclass(eq=False)
class Scale(Saved, kind="scale"):
    """A number's *level*: standardised, after a logarithm where that makes it more normal."""

    knee: float | None
    """The size above which values count by their logarithm. None keeps them linear."""
    centre: float
    spread: float

    @classmethod
    def learn(cls, values: Floats) -> Self:
        sizes = np.abs(values[values != 0])
        if not len(sizes) or not np.ptp(values):
            return cls(None, float(values[0]), float(sizes.max(initial=0)) or 1.0)
        knee = float(np.quantile(sizes, 0.05, method="lower")) / 4
        bent = np.arcsinh(values / knee)
        # The spread that the bent values amount to, in the units of the plain ones.
        equivalent = bent.std() * np.exp(np.log(np.hypot(values, knee)).mean())
        if 0 < equivalent < 0.99 * values.std():
            return cls(knee, float(bent.mean()), float(bent.std()))
        return cls(None, float(values.mean()), float(values.std()))

    def levels(self, cells: Floats) -> Floats:
        bent = cells if self.knee is None else np.arcsinh(cells / self.knee)
        return (bent - self.centre) / self.spread

    def cells(self, levels: Floats) -> Floats:
        bent = levels * self.spread + self.centre
        if self.knee is None:
            return bent
        return np.sinh(bent.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)) * self.knee
