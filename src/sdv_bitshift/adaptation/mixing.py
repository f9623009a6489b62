"""Mixes of representative rows with one label: as the paper makes them, and as the default does."""

from collections.abc import Collection

import numpy as np
from sklearn.neighbors import NearestNeighbors

from sdv_bitshift.adaptation.space import Space, connected_columns, label_means
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import mixing_weights, pick_partners
from sdv_bitshift.sgn.model import SGNModel, similarity_labels
from sdv_bitshift.table.counts import MIN_IDENTITIES

_WEIGHTS = -0.25, 0.5
"""Of the second donor. Mixes between their donors alone would lose a third of the variance."""
_NOISE = 0.1
"""In standard deviations, so that donors who agree do not hand their value on."""


class LatentMixer:
    """The paper's: it decodes a mix of two rows' latents. States are the heavier parent's."""

    def __init__(self, model: SGNModel, space: Space, rows: Floats, hardware: Hardware) -> None:
        self._model, self._space, self._rows, self._hardware = model, space, rows, hardware
        self._latents = model.encode(model.inputs(model.layout, rows), hardware)
        self._labels = similarity_labels(model.layout, model.label, rows)
        self._levels = space.levels(rows)

    def mix(self, parents: Ints, rng: np.random.Generator, given: Collection[int] = ()) -> Floats:
        """A row for each of these representative rows, ``(n_columns, n_rows)``."""
        inputs, cells = self._model.inputs, self._rows[:, parents]
        partners = pick_partners(self._labels, parents, rng)
        own, weights = self._latents[parents], mixing_weights(len(parents), rng)
        latents = own + weights * (self._latents[partners] - own)
        decoded = self._model.decode(latents, self._hardware)
        are_levels = ~np.isnan(self._levels[parents] + self._levels[partners])
        for index, column in enumerate(self._space.free):
            scale = inputs.scales[column]
            assert scale
            numbers = scale.cells(decoded[:, inputs.starts[column]].astype(float))
            cells[column] = np.where(are_levels[:, index], numbers, cells[column])
        return cells


class NeighbourMixer:
    """Each part of a row has its own donors, among the five rows nearest to its parent.

    Numbers are mixed after whitening, which keeps their correlations. ``scatter`` are the levels
    of source rows about their label's mean.
    """

    def __init__(self, space: Space, rows: Floats, scatter: Floats) -> None:
        self._space, self._rows, self._bundles = space, rows, _state_bundles(space)
        labels, levels = space.labels(rows), space.levels(rows)
        # With the label, even a table that has no other column gives a coordinate.
        self._neighbours = _neighbours(np.column_stack([space.predictors(rows), labels]), labels)
        # A donor that has a state in place of a level lends its label's mean.
        means = label_means(levels, labels, len(space.classes))[labels]
        levels = np.where(np.isnan(levels), means, levels)
        self._colouring, whitening = _roots(levels - means, np.nan_to_num(scatter))
        self._white = levels @ whitening

    def mix(self, parents: Ints, rng: np.random.Generator, given: Collection[int] = ()) -> Floats:
        """A row for each of these representative rows, ``(n_columns, n_rows)``."""
        cells, axes = self._rows[:, parents], np.arange(self._white.shape[1])
        for bundle in filter(set(given).isdisjoint, self._bundles):
            donors = self._neighbours[parents, rng.integers(MIN_IDENTITIES, size=len(parents))]
            cells[bundle] = self._rows[bundle][:, donors]
        shape = len(parents), len(axes)
        ranks = rng.integers(MIN_IDENTITIES, size=shape)
        first, second = (
            self._white[self._neighbours[parents[:, None], own % MIN_IDENTITIES], axes]
            for own in (ranks, ranks + rng.integers(1, MIN_IDENTITIES, shape))
        )
        white = first + rng.uniform(*_WEIGHTS, shape) * (second - first)
        levels = (white + rng.normal(0, _NOISE, shape)) @ self._colouring
        return self._space.shifted(cells, levels - self._space.levels(cells))


def _roots(own: Floats, source: Floats) -> tuple[Floats, Floats]:
    """The symmetric root of the covariance, and its inverse, whose axes stay nearest the columns.

    The source counts as one row for each column, since fewer rows leave a covariance singular.
    """
    n_columns = own.shape[1]
    sums = own.T @ own + n_columns * source.T @ source / len(source)
    covariance = sums / max(len(own) + n_columns, 1)
    sizes, vectors = np.linalg.eigh(covariance)
    spreads = np.sqrt(sizes.clip(min=1e-12))
    return (vectors * spreads) @ vectors.T, (vectors / spreads) @ vectors.T


def _state_bundles(space: Space) -> list[list[int]]:
    """The groups of states that no rule ties to each other, to a number or to the label."""
    groups = connected_columns(space.rules, len(space.pool))
    return [group for group in groups if {*space.free, space.label}.isdisjoint(group)]


def _neighbours(points: np.ndarray, labels: Ints) -> Ints:
    """For each row, the nearest ones with its label, itself among them."""
    nearest = np.empty((len(labels), MIN_IDENTITIES), dtype=np.int64)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        search = NearestNeighbors(n_neighbors=min(MIN_IDENTITIES, len(own))).fit(points[own])
        found = search.kneighbors(points[own], return_distance=False)
        nearest[own] = own[found[:, np.arange(MIN_IDENTITIES) % found.shape[1]]]
    return nearest
