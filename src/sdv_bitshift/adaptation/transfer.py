"""Source rows, carried over to the new domain: reweighted, moved, and given its new values."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sdv_bitshift.adaptation.movement import Movement
from sdv_bitshift.adaptation.reweighting import reweigh
from sdv_bitshift.adaptation.space import Space, label_means
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.draws import GroupedChoice, even_uniforms_within, repeat_by

_MOVEMENT_ROWS = 2_500
"""Many times the representative rows, so that their noise dominates."""
_NEW_SHARE = 0.1
"""Fewer rows with a new value are what the source's own long tails give."""


class Transfer:
    """From the space's pool to ``rows``: the representative rows, or some of them."""

    def __init__(self, space: Space, rows: Floats, rng: np.random.Generator) -> None:
        self._space, self._rows = space, rows
        pool_labels, labels = space.labels(space.pool), space.labels(rows)
        self.knows = np.bincount(pool_labels, minlength=len(space.classes)) > 0
        """Whether the source has each label."""
        source = space.pool_states
        target = {column: space.states(column, rows[column]) for column in source}
        self.is_new = self._find_new(source, target)
        """Which cells of the representative rows hold what the source has not got."""
        known = self.knows[labels]
        self._has_new_labels = not known.all()
        target = {c: np.where(self.is_new[c], -1, states)[known] for c, states in target.items()}
        weights, self.reweighted = reweigh(source, pool_labels, target, labels[known])
        self._choice = GroupedChoice(pool_labels, weights)
        self._weights = weights / np.bincount(pool_labels, weights)[pool_labels]
        counts = np.bincount(labels[known], minlength=len(self.knows)) + 1e-6 * self.knows
        self.likely = self.pick(repeat_by(counts, _MOVEMENT_ROWS, rng), rng)
        """Rows of the pool, in the shares of the new domain."""
        levels, own = space.levels(self.likely), space.labels(self.likely)
        means = label_means(levels, own, len(self.knows))
        centres = means[own], means[labels[known]]
        self.movement = Movement.learn(levels, space.levels(rows)[known], centres)

    @property
    def is_shifted(self) -> bool:
        """Whether a label is new, or any other column differs beyond chance."""
        is_new = self.is_new.any(axis=0)
        has_new = self._has_new_labels or is_new.sum() > _NEW_SHARE * len(is_new)
        return bool(self.movement.steps or self.reweighted or has_new)

    def pick(self, labels: Ints, rng: np.random.Generator) -> Floats:
        """Rows of the pool with these labels, each as often as its weight says."""
        return self._space.pool[:, self._choice.draw(labels, even_uniforms_within(labels, rng))]

    def odds(self, shares: Floats, free: Floats) -> Callable[[Floats], Floats]:
        """Gives how much likelier each source row is here, where labels have these ``shares``.

        ``free`` are many more source rows, since the pool's own shares are partly chance.
        """
        space, n_pool = self._space, len(self._weights)

        def keys_of(cells: Floats) -> pd.MultiIndex:
            states = (space.states(column, cells[column]) for column in self.reweighted)
            return pd.MultiIndex.from_arrays([space.labels(cells).clip(min=0), *states])

        rows = np.hstack([space.pool, free])
        labels, (codes, keys) = space.labels(rows).clip(min=0), keys_of(rows).factorize()
        here = np.bincount(codes[:n_pool], self._weights * shares[labels[:n_pool]], len(keys))
        # The pool has rows for every label, but not in its share.
        counts = np.bincount(labels[n_pool:], minlength=len(shares)).clip(min=0.5)
        per_row = counts / np.bincount(labels, minlength=len(shares)).clip(min=1)
        ratios = np.append(here / np.bincount(codes, per_row[labels]), 0)
        return lambda cells: ratios[keys.get_indexer(keys_of(cells))]

    def move(self, cells: Floats) -> Floats:
        return self._space.shifted(cells, self.movement.changes(self._space.levels(cells)))

    def move_back(self, cells: Floats) -> Floats:
        changes = self.movement.reversed().changes(self._space.levels(cells))
        return self._space.shifted(cells, changes)

    def carry(self, cells: Floats, donors: Ints) -> Floats:
        """Move source rows, and give each whatever is new in one of the representative rows."""
        cells = self.move(cells)
        for column in np.flatnonzero(self.is_new.any(axis=1)):
            is_new = self.is_new[column, donors]
            cells[column, is_new] = self._rows[column, donors[is_new]]
        return cells

    def _find_new(self, source: dict[int, Ints], target: dict[int, Ints]) -> Flags:
        space, rows = self._space, self._rows
        is_new = np.zeros(rows.shape, dtype=bool)
        for column, states in target.items():
            counts, codec = np.bincount(states), space.layout.codecs[column]
            in_pool = np.bincount(source[column], minlength=len(counts))[: len(counts)]
            is_scarce = (in_pool < counts / 4) & (counts >= MIN_IDENTITIES)
            is_new[column] = is_scarce[states] | (codec.classes(rows[column]) < 0)
            if column in space.free:
                is_new[column] &= np.isnan(space.level(column, rows[column]))
            elif numbers := space.layout.numbers.get(column):
                is_new[column] |= ~numbers.covers(rows[column]) & ~np.isnan(rows[column])
        for link in space.links:
            is_new[link.columns] |= ~link.holds(rows[link.columns])
        for bundle in space.bundles:
            is_new[bundle] = is_new[bundle].any(axis=0)
        return is_new
