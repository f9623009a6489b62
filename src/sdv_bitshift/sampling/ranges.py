"""What a condition allows of a column, where that is more than one value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.draws import GroupedChoice, even_uniforms, repeat_by
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout


@dataclass(frozen=True)
class Range:
    """Closed intervals of cells, sorted and apart. A single value's low is its high."""

    lows: Floats
    highs: Floats
    allows_missing: bool = False

    @classmethod
    def of(cls, cell: float) -> Self:
        """That of one cell, which may be missing."""
        values = np.array([] if np.isnan(cell) else [cell])
        return cls(values, values, allows_missing=not len(values))

    @property
    def only_cell(self) -> float | None:
        """None if it allows several."""
        cells = np.unique([*self.lows, *self.highs, *[np.nan] * self.allows_missing])
        return float(cells[0]) if len(cells) == 1 else None

    def contains(self, cells: Floats) -> Flags:
        # Index -1 lies below them all.
        highs = np.append(self.highs, -np.inf)[np.searchsorted(self.lows, cells, "right") - 1]
        return np.where(np.isnan(cells), self.allows_missing, cells <= highs)


Ranges = Mapping[int, Range]
PRESENT = Range(np.array([-np.inf]), np.array([np.inf]))


def are_in_ranges(cells: Floats, ranges: Ranges) -> Flags:
    """Of the rows ``(n_fields, n_rows)``, those that lie in all of them."""
    is_inside = np.ones(cells.shape[1], dtype=bool)
    for column, allowed in ranges.items():
        is_inside &= allowed.contains(cells[column])
    return is_inside


class _Parts(NamedTuple):
    """Pieces of classes: each is one value, or else a stretch of a number's ranks."""

    classes: Ints
    shares: Floats
    values: Floats
    starts: Floats
    ends: Floats


class Marginal:
    """A column's own distribution, cut down to a range."""

    def __init__(self, layout: Layout, column: int, allowed: Range) -> None:
        self._layout, self._column, codec = layout, column, layout.codecs[column]
        if column in layout.numbers:
            self._allowed = _on_steps(layout, column, allowed)
            self._parts = _number_parts(layout.numbers[column], self._allowed)
        else:
            self._allowed, values = allowed, layout.categories[column].values
            self._parts = _value_parts(codec, values[allowed.contains(values)], 1.0)
        classes, shares = self._parts[:2]
        self.class_shares = np.bincount(classes, shares, len(codec.class_shares))
        """Of all the rows, those that are in each class and in the range."""

    @property
    def share(self) -> float:
        return float(self.class_shares.sum())

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        cells = self.decode(repeat_by(self.class_shares, n_rows, rng), rng)
        lows, highs = self._allowed.lows, self._allowed.highs
        return cells.clip(lows[0], highs[-1]) if len(lows) else cells

    def decode(self, classes: Ints, rng: np.random.Generator) -> Floats:
        """Cells of these classes. A few round numbers may lie just outside the range."""
        choice = GroupedChoice(self._parts.classes, self._parts.shares)
        chosen = choice.draw(classes, even_uniforms(len(classes), rng))
        cells, starts, ends = (part[chosen] for part in self._parts[2:])
        if (is_stretch := starts < ends).any():
            ranks = (starts + rng.random(len(chosen)) * (ends - starts))[is_stretch]
            drawn = self._layout.numbers[self._column].quantiles(ranks)
            cells[is_stretch] = self._layout.round(self._column, drawn)
        return cells


def _on_steps(layout: Layout, column: int, allowed: Range) -> Range:
    """With its bounds drawn in to the nearest values that the column can have."""
    codec, is_value = layout.numbers[column], allowed.lows == allowed.highs
    first, last = layout.round(column, np.array([codec.lows[0], codec.highs[-1]]))
    lows: Floats = np.maximum(allowed.lows, first)
    highs: Floats = np.minimum(allowed.highs, last)

    def inwards(bounds: Floats, step: float) -> Floats:
        nearest = layout.round(column, (bounds.clip(first, last) / step).round() * step)
        is_outside: Flags = (nearest - bounds) * step < 0
        return np.where(is_value, bounds, layout.round(column, nearest + step * is_outside))

    if step := float(codec.grids[0, 0]):
        lows, highs = inwards(lows, step), inwards(highs, -step)
    return Range(lows[lows <= highs], highs[lows <= highs], allowed.allows_missing)


def _value_parts(codec: Codec, values: Floats, width: float) -> _Parts:
    classes, sizes = codec.classes(values), np.where(np.isnan(values), 1, width)
    shares = np.exp(codec.log_densities(values)) * sizes * codec.class_shares[classes]
    return _Parts(classes, shares, values, np.zeros(len(values)), np.zeros(len(values)))


def _number_parts(codec: NumberCodec, allowed: Range) -> _Parts:
    is_value, margin = allowed.lows == allowed.highs, 0.499 * codec.grids[0, 0]
    gaps = [np.nan] * bool(allowed.allows_missing and codec.n_missing)
    values = _value_parts(codec, np.append(allowed.lows[is_value], gaps), codec.resolution)
    ranks = codec.ranks_of(allowed.lows[~is_value] - margin, allowed.highs[~is_value] + margin)
    starts, ends = ranks[:, :, None].clip(codec.class_ranks[:-1], codec.class_ranks[1:])
    is_part, present = starts < ends, 1 - codec.class_shares[-1] * bool(codec.n_missing)
    classes, starts, ends = np.nonzero(is_part)[1], starts[is_part], ends[is_part]
    stretches = _Parts(classes, (ends - starts) * present, starts * np.nan, starts, ends)
    return _Parts._make(map(np.append, values, stretches, strict=True))
