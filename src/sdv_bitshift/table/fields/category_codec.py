"""Categories, however many, as at most ``MAX_CLASSES`` classes and their ResBit codes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.draws import GroupedChoice
from sdv_bitshift.table.fields.codec import MAX_CLASSES, Codec, class_codes

_ROWS_PER_CLASS = 60
"""Enough for the network to learn a class of alike categories, and not its single rows."""


@dataclass(eq=False)
class CategoryCodec(Codec, kind="category codec"):
    """A common category is a class of its own. Where there are many, alike ones share a class."""

    values: Floats
    weights: Floats
    class_of_value: Ints
    profiles: Features
    """Context that tells the categories of a class apart, ``(n_values, n_context)``."""

    @classmethod
    def learn(
        cls,
        values: Floats,
        weights: Floats | Ints,
        identities: Ints,
        profiles: Features | None = None,
        traits: Features | None = None,
    ) -> Self:
        """``profiles`` are needed beyond ``MAX_CLASSES`` values. ``traits`` only guide grouping."""
        weights = weights.astype(np.float64)
        if profiles is None:
            common = identities >= MIN_IDENTITIES
            # Rare categories share a class, so that the network cannot learn their few rows.
            classes = np.where(common, common.cumsum() - 1, common.sum())
            profiles = np.zeros((len(values), 0), dtype=np.float32)
        else:
            points = profiles if traits is None else np.hstack([profiles, traits])
            n_classes = int(np.clip(weights.sum() / _ROWS_PER_CLASS, 2, MAX_CLASSES))
            classes = group_alike(points, weights, n_classes)
        rows = np.bincount(classes, weights)
        # For a class of many alike categories, the profiles say what an indicator would.
        codes = class_codes(rows * (np.bincount(classes) == 1), rows.sum())
        return cls(codes, values, weights, classes, profiles)

    @cached_property
    def class_shares(self) -> Floats:
        return np.bincount(self.class_of_value, self.weights) / self.weights.sum()

    def class_weights(self, keys: Ints, indices: Ints, n_keys: int) -> Floats:
        """``(n_keys, n_classes)``: the weight of the values at ``indices``, by key and class."""
        n_classes = len(self.class_shares)
        slots = keys * n_classes + self.class_of_value[indices]
        totals = np.bincount(slots, self.weights[indices], n_keys * n_classes)
        return np.asarray(totals, dtype=np.float64).reshape(n_keys, n_classes)

    def classes(self, cells: Floats) -> Ints:
        return np.append(self.class_of_value, -1)[find_indices(self.values, cells)]

    def features(self, cells: Floats) -> Features:
        return self._features_of_state.take(find_indices(self.values, cells), axis=0)

    def decode(self, classes: Ints, positions: Floats) -> Floats:
        return self.values[self._choice.draw(classes, positions)]

    def log_densities(self, cells: Floats) -> Floats:
        shares = self.weights / np.bincount(self.class_of_value, self.weights)[self.class_of_value]
        return np.append(np.log(shares), 0)[find_indices(self.values, cells)]

    def admitting(self, cells: Floats) -> Self:
        values = np.union1d(self.values, cells)
        return self.learn(values, np.ones(len(values)), np.zeros(len(values), dtype=np.int64))

    @cached_property
    def _features_of_state(self) -> Features:
        return np.pad(np.hstack([self.codes[self.class_of_value], self.profiles]), ((0, 1), (0, 0)))

    @cached_property
    def _choice(self) -> GroupedChoice:
        return GroupedChoice(self.class_of_value, self.weights)


def group_alike(points: Features, weights: Floats, n_classes: int) -> Ints:
    """Halve the rows along the main axis, again and again: alike classes share leading bits."""
    groups = [np.arange(len(points))]
    for _ in range(n_classes.bit_length() - 1):
        groups = [half for group in groups for half in _halve(group, points, weights)]
    classes = np.empty(len(points), dtype=np.int64)
    for number, group in enumerate(groups):
        classes[group] = number
    return classes


def _halve(group: Ints, points: Features, weights: Floats) -> list[Ints]:
    mass = weights[group].astype(np.float32)
    centred = points[group] - mass @ points[group] / mass.sum()
    along = centred @ np.linalg.eigh((centred.T * mass) @ centred)[1][:, -1]
    order = np.argsort(along, kind="stable")
    # Categories in one place stay together: splitting them would learn who is in which half.
    cuts = np.flatnonzero(np.diff(along[order]) > 1e-4) + 1
    if not len(cuts):
        return [group]
    below = mass[order].cumsum()[cuts - 1]
    return np.split(group[order], [cuts[np.abs(below - mass.sum() / 2).argmin()]])
