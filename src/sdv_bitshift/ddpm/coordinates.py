"""Equations 8 to 10 of the ResBit paper: every column as normal quantiles.

A category is its bits, then their logarithm, then the quantile transform. The transform sees only
ranks, so the logarithm and its inverse cancel: a bit becomes the lowest or the highest quantile,
and decodes to 1 above the share of rows in which it is 0.
"""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np
from scipy.special import ndtr, ndtri

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout

LIMIT = -float(ndtri(1e-7))
"""Where scikit-learn's ``QuantileTransformer``, which the paper uses, puts a column's extremes."""


class Bits:
    def __init__(self, values: Floats, weights: Floats, limit: float) -> None:
        self._values, self._limit = values, limit
        ones = weights @ resbit.encode(np.arange(len(values)), len(values)) / weights.sum()
        self._thresholds, self.width = ndtri((1 - ones).clip(0, 1)), len(ones)

    def encode(self, cells: Floats) -> Floats:
        """NaN for a category that was withheld."""
        indices = find_indices(self._values, cells)
        bits = resbit.encode(indices.clip(min=0), len(self._values))
        return np.where(indices[:, None] < 0, np.nan, (2.0 * bits - 1) * self._limit)

    def decode(self, coordinates: Floats) -> Floats:
        return self._values[resbit.decode(coordinates > self._thresholds, len(self._values))]


class Quantiles:
    """A number's quantile, and a bit for missing if it has gaps, which the paper does not cover."""

    def __init__(self, codec: NumberCodec, limit: float) -> None:
        self._codec, self._limit, self.width = codec, limit, 1 + bool(codec.n_missing)
        self._missing = Bits(
            np.arange(2.0), np.array([codec.weights.sum(), codec.n_missing]), limit
        )

    def encode(self, cells: Floats) -> Floats:
        codec, limit, missing = self._codec, self._limit, np.isnan(cells)
        scores = ndtri(codec.ranks(cells).clip(max=1)).clip(-limit, limit)
        ends = [missing, cells <= codec.lows[0], cells >= codec.highs[-1]]
        scores = np.select(ends, [0, -limit, limit], scores)
        return np.column_stack([scores, self._missing.encode(missing * 1.0)])[:, : self.width]

    def decode(self, coordinates: Floats) -> Floats:
        cells = self._codec.quantiles(ndtr(coordinates[:, 0]))
        if self.width == 1:
            return cells
        return np.where(self._missing.decode(coordinates[:, 1:]), np.nan, cells)


def coders_of(layout: Layout, limit: float) -> list[Bits | Quantiles]:
    return [
        Quantiles(layout.numbers[field], limit)
        if field in layout.numbers
        else Bits(layout.categories[field].values, layout.categories[field].weights, limit)
        for field in range(len(layout.fields))
    ]


class Coordinates:
    """Whole rows, ``(n_rows, width)``. The ``label`` column is not diffused, and so has none."""

    def __init__(self, layout: Layout, limit: float, label: int | None) -> None:
        self._layout, self._coders = layout, dict(enumerate(coders_of(layout, limit)))
        if label is not None:
            del self._coders[label]
        widths = [coder.width for coder in self._coders.values()]
        self._slices = {
            column: slice(end - width, end)
            for column, width, end in zip(self._coders, widths, accumulate(widths), strict=True)
        }
        self.width = sum(widths)

    def encode(self, cells: Mapping[int, Floats], n_rows: int) -> Features:
        """NaN for the columns that ``cells`` lacks."""
        rows = np.full((n_rows, self.width), np.nan, dtype=np.float32)
        for column in self._coders.keys() & cells.keys():
            rows[:, self._slices[column]] = self._coders[column].encode(cells[column])
        return rows

    def decode(self, rows: Features) -> dict[int, Floats]:
        return {
            column: self._layout.round(
                column, coder.decode(rows[:, self._slices[column]].astype(np.float64))
            )
            for column, coder in self._coders.items()
        }
