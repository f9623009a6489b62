"""The paper's way to generate: mix the latents of two representative rows with one label."""

import numpy as np

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import mixing_weights, pick_partners
from sdv_bitshift.sgn.model import SGNModel, similarity_labels

_NOISE = 0.6
"""A mix has about 0.6 of its parents' variance, and this share of the scatter restores it."""


class Mixer:
    """The network decodes the numbers. States bypass it, and are those of the heavier parent.

    Given ``scatter``, the levels of source rows about their label's mean, it departs from the
    paper twice. What the network loses of the parents is added back, and so is some scatter, since
    mixes lie closer together than their parents do.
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
        if scatter is None:
            self._labels = similarity_labels(model.layout, model.label, rows)
        else:
            self._lost = features - model.decode(self._latents, hardware)

    def mix(self, parents: Ints, rng: np.random.Generator) -> Floats:
        """A row for each of these representative rows, ``(n_columns, n_rows)``."""
        space, inputs = self._space, self._model.inputs
        partners = pick_partners(self._labels, parents, rng)
        weights = mixing_weights(len(parents), rng)

        def mixed(values: np.ndarray) -> np.ndarray:
            return values[parents] + weights * (values[partners] - values[parents])

        decoded = self._model.decode(mixed(self._latents), self._hardware) + mixed(self._lost)
        cells = self._rows[:, parents]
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
