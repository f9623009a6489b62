"""Systematic sampling: draws that are spread evenly, so that a sample keeps its long tail."""

import numpy as np

from sdv_bitshift.arrays import Floats, Ints


class GroupedChoice:
    """Weighted items, each in one of several groups that are numbered from 0."""

    def __init__(self, group_of_item: Ints, weights: Floats) -> None:
        self._items = np.argsort(group_of_item, kind="stable")
        self._weight_below = np.append(0, weights[self._items].cumsum())
        self._starts = np.append(0, np.bincount(group_of_item).cumsum())

    def draw(self, groups: Ints, positions: Floats) -> Ints:
        """The item at each position, in [0, 1), of each group's weight."""
        first, end = self._starts[groups], self._starts[groups + 1]
        if (end - first == 1).all():
            return self._items[first]
        low, high = self._weight_below[first], self._weight_below[end]
        found = np.searchsorted(self._weight_below, low + positions * (high - low), side="right")
        return self._items[(found - 1).clip(first, end - 1)]


def even_uniforms(n_rows: int, rng: np.random.Generator) -> Floats:
    """Uniform numbers, one in each of ``n_rows`` equal steps, in random order."""
    return (rng.permutation(n_rows) + rng.random()) / max(n_rows, 1)


def repeat_by(weights: np.ndarray, n_rows: int, rng: np.random.Generator) -> Ints:
    """``n_rows`` indices, each in proportion to its weight."""
    return np.searchsorted(
        weights.cumsum()[:-1], even_uniforms(n_rows, rng) * weights.sum(), "right"
    )


def even_uniforms_within(groups: Ints, rng: np.random.Generator) -> Floats:
    """``even_uniforms`` for the rows of each group."""
    sizes = np.bincount(groups)
    shuffled = rng.permutation(len(groups))
    # Small integers sort by radix, many times faster.
    keys = groups[shuffled].astype(np.min_scalar_type(len(sizes)))
    ranks = np.empty(len(groups))
    ranks[shuffled[np.argsort(keys, kind="stable")]] = np.arange(len(groups))
    return (ranks + (rng.random(len(sizes)) - (sizes.cumsum() - sizes))[groups]) / sizes[groups]
