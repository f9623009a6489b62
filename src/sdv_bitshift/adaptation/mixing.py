"""The paper's way to generate: mix the latents of two representative rows with one label."""

from collections.abc import Collection

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import mixing_weights, pick_partners
from sdv_bitshift.sgn.model import SGNModel, similarity_labels
from sdv_bitshift.table.counts import MIN_IDENTITIES

_NOISE = 0.6
"""A mix has about 0.6 of its parents' variance, and this share of the scatter restores it."""


class Mixer:
    """The network decodes the numbers. States bypass it, and are those of the heavier parent.

    Given ``scatter``, the levels of source rows about their label's mean, it departs from the
    paper. What the network loses of the parents is added back, and so is some scatter, since
    mixes lie closer together than their parents do. Each state then also comes from its own
    neighbour of the parent, so that no mix has one row's whole profile.
    """

    def __init__(
        self,
        model: SGNModel,
        space: Space,
        rows: Floats,
        scatter: Floats | None,
        hardware: Hardware,
    ) -> None:
        self._model, self._space, self._hardware = model, space, hardware
        self._rows, self._scatter = rows, scatter
        self._levels, features = space.levels(rows), model.inputs(model.layout, rows)
        self._latents = model.encode(features, hardware)
        self._labels = space.labels(rows)
        self._lost = np.zeros_like(features)
        self._shuffled = [] if scatter is None else _state_bundles(space)
        if self._shuffled and rows.size:
            self._neighbours = _neighbours(self._latents, self._labels)
        if scatter is None:
            self._labels = similarity_labels(model.layout, model.label, rows)
        else:
            self._lost = features - model.decode(self._latents, hardware)

    def mix(self, parents: Ints, rng: np.random.Generator, given: Collection[int] = ()) -> Floats:
        """A row for each of these representative rows, ``(n_columns, n_rows)``."""
        space, inputs = self._space, self._model.inputs
        partners = pick_partners(self._labels, parents, rng)
        weights = mixing_weights(len(parents), rng)

        def mixed(values: np.ndarray) -> np.ndarray:
            return values[parents] + weights * (values[partners] - values[parents])

        decoded = self._model.decode(mixed(self._latents), self._hardware) + mixed(self._lost)
        cells = self._rows[:, parents]
        for bundle in filter(set(given).isdisjoint, self._shuffled):
            donors = self._neighbours[parents, rng.integers(MIN_IDENTITIES, size=len(parents))]
            cells[bundle] = self._rows[bundle][:, donors]
        are_levels = ~np.isnan(mixed(self._levels))
        for index, column in enumerate(space.free):
            scale = inputs.scales[column]
            assert scale
            numbers = scale.cells(decoded[:, inputs.starts[column]])
            cells[column] = np.where(are_levels[:, index], numbers, cells[column])
        if self._scatter is None:
            return cells
        noise = self._scatter[rng.integers(len(self._scatter), size=len(parents))]
        return space.shifted(cells, _NOISE * noise)


def _state_bundles(space: Space) -> list[list[int]]:
    """The groups of states that no rule ties to each other, to a number or to the label."""
    n_columns, rules = len(space.pool), space.rules
    pairs = [(rule.columns[0], column) for rule in rules for column in rule.columns]
    ends = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(n_columns, n_columns))
    n_groups, group_of = connected_components(graph, directed=False)
    groups = (np.flatnonzero(group_of == group).tolist() for group in range(n_groups))
    return [group for group in groups if {*space.free, space.label}.isdisjoint(group)]


def _neighbours(latents: np.ndarray, labels: Ints) -> Ints:
    """For each row, the nearest ones with its label, itself among them."""
    nearest = np.empty((len(labels), MIN_IDENTITIES), dtype=np.int64)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        search = NearestNeighbors(n_neighbors=min(MIN_IDENTITIES, len(own))).fit(latents[own])
        found = search.kneighbors(latents[own], return_distance=False)
        nearest[own] = own[found[:, np.arange(MIN_IDENTITIES) % found.shape[1]]]
    return nearest
