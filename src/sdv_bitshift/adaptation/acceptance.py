"""Judge proposed rows of a new domain: within bounds, lawful, and no copies."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Flags, Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.rule import Rule

_CONTINUOUS_SHARE = 0.7
"""Where this share of the values is distinct, an equal row is a copy and no coincidence."""
_REACH = 4
"""Of a hundred normal rows, the fifth from the end lies at 1.6 deviations, and the bound at 3."""


class Acceptance:
    """``layout`` is widened for the representative ``rows``. Public ones need no ``identities``.

    ``moved`` are source rows in the new domain. No row may share its states in the ``secret``
    columns with a representative row, where few others do.
    """

    def __init__(
        self,
        space: Space,
        layout: Layout,
        rows: Floats,
        moved: Floats,
        identities: Identities | None,
        secret: Collection[int],
    ) -> None:
        self._space, self._layout, self._hashes = space, layout, _hashes(rows)
        self._bounds: dict[int, Floats] = {}
        self._snapping: dict[int, NumberCodec] = {}
        self._continuous = []
        self._states = [column for column in secret if column not in space.free]
        self._profiles = _telling_profiles(rows[self._states], space.pool[self._states])
        for column in space.free:
            codec = space.layout.numbers[column]
            is_level = ~np.isnan(space.level(column, rows[column]))
            values = rows[column, is_level]
            ends = _common_ends(values, identities and identities.select(np.flatnonzero(is_level)))
            if len(ends):  # A small class may lie far out, and its source rows show how far.
                ends = np.append(ends, _moved_ends(space, column, moved[column], codec))
            self._bounds[column] = self._find_bounds(column, codec, ends, len(values))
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
        for rule in (rule for rule in layout.rules if insist and not rule.is_equation):
            self._repair(rule, self._by_freedom(rule, given), cells)
        for rule, columns in self._solving_order(given):
            self._repair(rule, columns, cells)
        for column in [] if insist else drawn:
            valid &= (self._clipped(column, cells[column]) == cells[column]) | np.isnan(
                cells[column]
            )
        for rule in layout.all_rules:
            valid &= rule.holds(cells[rule.columns])
        if len(self._profiles) and set(given) <= {self._space.label} and not insist:
            valid &= ~np.isin(_hashes(cells[self._states]), self._profiles, kind="sort")
        # Without a continuous value, a row may well equal a real one by chance.
        telling = [
            ~np.isnan(self._space.level(c, cells[c])) for c in self._continuous if c in drawn
        ]
        return valid & ~(
            np.any(telling, axis=0) & np.isin(_hashes(cells), self._hashes, kind="sort")
        )

    def _find_bounds(self, column: int, codec: NumberCodec, values: Floats, n_rows: int) -> Floats:
        """The source's range holds on each side where the representative rows stay within it."""
        ends = np.append(codec.lows, codec.highs)
        ends = ends[~np.isnan(self._space.level(column, ends))]
        ends = ends if len(ends) else np.append(values, codec.highs[-1])
        low, high = float(ends.min()), float(ends.max())
        if len(values):
            least, most = values.min(), values.max()
            # Few rows see little of the tails.
            reach = max(most - least, high - low) * _REACH / np.sqrt(n_rows)
            floor = 0 if min(low, least) >= 0 else -np.inf
            low = min(low, max(least - min(_REACH * (low - least), reach), floor))
            high = max(high, most + min(_REACH * (most - high), reach))
        return self._layout.round(
            column, np.clip([low, high], *self._layout.columns[column].format.limits())
        )

    def _clipped(self, column: int, cells: Floats) -> Floats:
        is_state = np.isnan(self._space.level(column, cells))
        return np.where(is_state, cells, cells.clip(*self._bounds[column]))

    def _by_freedom(self, rule: Rule, given: Collection[int]) -> list[int]:
        """The rule's columns that may change, with its last column and free numbers first."""
        unknown = [column for column in rule.columns[::-1] if column not in given]
        return sorted(unknown, key=lambda c: c not in self._bounds and c != rule.columns[-1])

    def _solving_order(self, given: Collection[int]) -> list[tuple[Rule, list[int]]]:
        """The equations, each with the columns to solve it for, so that none undoes an earlier one.

        It is built from the end: an equation can come last if it has a column that no other has.
        """
        left, order = [rule for rule in self._layout.rules if rule.is_equation], []
        while left:
            uses = Counter(column for rule in left for column in rule.columns)
            options = [
                (c != rule.columns[-1], number, c)
                for number, rule in enumerate(left)
                for c in self._by_freedom(rule, given)
                if uses[c] == 1 and (c == rule.columns[-1] or rule.can_solve(c))
            ]
            rule = left.pop(min(options)[1] if options else -1)
            order.append((rule, sorted(self._by_freedom(rule, given), key=lambda c: uses[c] > 1)))
        return order[::-1]

    def _repair(self, rule: Rule, columns: list[int], cells: Floats) -> None:
        """A total with few decimals cannot take up every sum, so each column gets its turn."""
        for column in columns:
            own = cells[rule.columns]
            if (holds := rule.holds(own)).all():
                return
            cells[column] = np.where(holds, cells[column], self._layout.repair(rule, column, own))


def _common_ends(values: Floats, identities: Identities | None) -> Floats:
    """The lowest and the highest value that enough identities reach, if there are that many."""
    if identities is None:
        return values
    ends = []
    for order in (np.argsort(values), np.argsort(-values)):
        order = order[identities.originals[order]]
        for owner in identities.owners:
            order = order[~pd.Index(owner[order]).duplicated()]
        ends += values[order[MIN_IDENTITIES - 1 : MIN_IDENTITIES]].tolist()
    return np.array(ends)


def _moved_ends(space: Space, column: int, moved: Floats, codec: NumberCodec) -> Floats:
    """The outer percentiles of the moved source rows, if they lie beyond the source's range."""
    moved = moved[~np.isnan(space.level(column, moved))]
    ends = np.percentile(moved, [1, 99]) if len(moved) else moved
    return ends[(ends < codec.lows[0]) | (ends > codec.highs[-1])]


def _telling_profiles(states: Floats, source: Floats) -> np.ndarray:
    """The hashes of the rows' states, where those single rows out as a continuous value does."""
    if not states.size:
        return np.empty(0, dtype=np.uint64)
    profiles, counts = np.unique(_hashes(states), return_counts=True)
    own = profiles[(counts < MIN_IDENTITIES) & ~np.isin(profiles, _hashes(source), kind="sort")]
    return own if len(own) > _CONTINUOUS_SHARE * states.shape[1] else own[:0]


def _hashes(cells: Floats) -> np.ndarray:
    """numpy 2.0's ``isin`` overflows on these, unless it is told to sort."""
    # NaN and zero each have several bit patterns.
    plain = np.nan_to_num(cells, nan=np.inf) + 0.0
    return pd.util.hash_pandas_object(pd.DataFrame(plain.T), index=False).to_numpy()
