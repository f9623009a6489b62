"""Judge proposed rows of a new domain: within bounds, lawful, and no copies."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.rule import Rule

_CONTINUOUS_SHARE = 0.7
"""Where this share of the values is distinct, an equal row is a copy and no coincidence."""


class Acceptance:
    """``layout`` is widened for the representative ``rows``."""

    def __init__(self, space: Space, layout: Layout, rows: Floats) -> None:
        self._space, self._layout, self._hashes = space, layout, _hashes(rows)
        self._bounds: dict[int, Floats] = {}
        self._snapping: dict[int, NumberCodec] = {}
        self._continuous = []
        for column in space.free:
            codec = space.layout.numbers[column]
            values = rows[column, ~np.isnan(space.level(column, rows[column]))]
            self._bounds[column] = self._find_bounds(column, codec, values)
            # Where both domains have only certain values, such as codes, a cell takes the nearest.
            inside = values[(values > codec.lows[0]) & (values < codec.highs[-1])]
            if codec.covers(inside).sum() >= 0.9 * len(inside):
                self._snapping[column] = codec
            if len(np.unique(values)) > _CONTINUOUS_SHARE * len(values):
                self._continuous.append(column)

    def settle(self, cells: Floats, given: Collection[int], *, insist: bool) -> Flags:
        """Round the cells and repair sums, in place. Says which rows are then fit to keep.

        To ``insist`` is to clip numbers and repair every rule, which bends the distribution.
        """
        layout, valid = self._layout, np.ones(cells.shape[1], dtype=bool)
        drawn = [column for column in self._space.free if column not in given]
        for column in drawn:
            if column in self._snapping:
                cells[column] = self._snapping[column].snap(cells[column])
            cells[column] = layout.round(column, cells[column])
            if insist:
                cells[column] = self._clipped(column, cells[column])
        for rule in layout.rules:
            if insist or rule.is_equation:
                self._repair(rule, cells, given)
        for column in [] if insist else drawn:
            valid &= (self._clipped(column, cells[column]) == cells[column]) | np.isnan(
                cells[column]
            )
        for rule in layout.all_rules:
            valid &= rule.holds(cells[rule.columns])
        # Without a continuous value, a row may well equal a real one by chance.
        telling = [
            ~np.isnan(self._space.level(c, cells[c])) for c in self._continuous if c in drawn
        ]
        return valid & ~(np.any(telling, axis=0) & np.isin(_hashes(cells), self._hashes))

    def _find_bounds(self, column: int, codec: NumberCodec, values: Floats) -> Floats:
        """The source's range holds on each side where the representative rows stay within it."""
        ends = np.append(codec.lows, codec.highs)
        ends = ends[~np.isnan(self._space.level(column, ends))]
        ends = ends if len(ends) else np.append(values, codec.highs[-1])
        low, high = ends.min(), ends.max()
        if len(values):
            least, most = values.min(), values.max()
            # Few rows see little of the tails.
            reach = max(most - least, high - low) * 2 / np.sqrt(len(values))
            floor = 0 if min(low, least) >= 0 else -np.inf
            low = min(low, max(least - min(low - least, reach), floor))
            high = max(high, most + min(most - high, reach))
        return self._layout.round(
            column, np.clip([low, high], *self._layout.columns[column].format.limits())
        )

    def _clipped(self, column: int, cells: Floats) -> Floats:
        is_state = np.isnan(self._space.level(column, cells))
        return np.where(is_state, cells, cells.clip(*self._bounds[column]))

    def _repair(self, rule: Rule, cells: Floats, given: Collection[int]) -> None:
        """A total with few decimals cannot take up every sum, so each column gets its turn."""
        unknown = [column for column in rule.columns if column not in given]
        for column in sorted(unknown, key=self._bounds.__contains__)[::-1]:
            own = cells[rule.columns]
            if (holds := rule.holds(own)).all():
                return
            cells[column] = np.where(holds, cells[column], self._layout.repair(rule, column, own))


def _hashes(cells: Floats) -> np.ndarray:
    # NaN and zero each have several bit patterns.
    plain = np.nan_to_num(cells, nan=np.inf) + 0.0
    return pd.util.hash_pandas_object(pd.DataFrame(plain.T), index=False).to_numpy()
