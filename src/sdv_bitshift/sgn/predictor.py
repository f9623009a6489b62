"""What the source knows of the label: a network and trees that predict it from the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.masked.network import Network
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.nn.training import Schedule, split_rows, train_on_rows
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.correction import Correction, fit_correction
from sdv_bitshift.sgn.trees import Trees
from sdv_bitshift.table.codes import find_indices
from sdv_bitshift.table.fields.scales import Scale
from sdv_bitshift.table.layout import Layout

# Sized so that the network, the trees and their blend each take about a second.
BATCH_SIZE = 256
_WIDTH, _DEPTH = 64, 2
_STEPS_PER_TREE = 8
_BLENDING_ROWS = 1_500


@dataclass(eq=False)
class LabelPredictor(Saved, kind="label predictor"):
    """The network is good at smooth relations, and the trees at thresholds."""

    label: int
    scale: Scale | None
    """What makes levels of a label that is a number."""
    weights: Weights
    activation: str
    trees: Trees
    blend: Correction
    """Of the two, as fitted on held-out rows."""

    @classmethod
    def fit(
        cls,
        layout: Layout,
        label: int,
        scale: Scale | None,
        cells: Floats,
        groups: Ints,
        schedule: Schedule,
        hardware: Hardware,
        rng: np.random.Generator,
        *,
        verbose: bool,
    ) -> Self:
        if scale:
            present = ~np.isnan(cells[label])
            cells, groups = cells[:, present], groups[present]
            targets, prior = scale.levels(cells[label])[:, None], np.zeros(1)
        else:
            codec = layout.categories[label]
            indices = find_indices(codec.values, cells[label])
            targets = np.eye(len(codec.values))[indices]
            prior = np.log(codec.weights / codec.weights.sum())
        features = _features(layout, label, cells)
        inputs = hardware.tensor(features, hardware.dtype)
        wanted = hardware.tensor(targets, torch.float32)
        measure = functional.mse_loss if scale else functional.cross_entropy

        def losses_of(network: Network, rows: Tensor) -> Tensor:
            return measure(network(inputs[rows]).T, wanted[rows], reduction="none").flatten()

        held_out, training = split = split_rows(groups, len(groups), rng)
        with hardware.isolated(training=True):
            network = Network.untrained(features.shape[1], prior, _WIDTH, _DEPTH, hardware, rng)
            train_on_rows(
                network, losses_of, split, schedule, BATCH_SIZE, hardware, rng, verbose=verbose
            )
        n_trees = -(-schedule.steps // _STEPS_PER_TREE)
        trees = Trees.fit(
            features[training], targets[training], prior, n_trees, schedule.deadline, rng
        )
        held_out = held_out[:_BLENDING_ROWS]
        predictions = _predictions(network, trees, features[held_out], hardware)
        nothing = np.empty((len(held_out), 0))
        blend = fit_correction(
            predictions, nothing, targets[held_out], np.empty(0), np.full(2, 0.5)
        ).correction
        return cls(label, scale, network.weights(), network.activation, trees, blend)

    def predict(self, layout: Layout, cells: Floats, hardware: Hardware) -> Floats:
        """``(n_rows, n_outputs)``: the log probability of each class, or the label's value."""
        features = _features(layout, self.label, cells)
        network = Network(self.weights, self.activation, hardware)
        predictions = _predictions(network, self.trees, features, hardware)
        outputs = self.blend(predictions, np.empty((len(features), 0)))
        return self.scale.cells(outputs) if self.scale else log_softmax(outputs, axis=1)


def _predictions(network: Network, trees: Trees, features: Features, hardware: Hardware) -> Floats:
    with hardware.isolated(training=False):
        outputs = network(hardware.tensor(features, hardware.dtype))
    return np.stack([outputs.T.cpu().numpy(), trees.predict(features)], dtype=np.float64)


def _features(layout: Layout, label: int, cells: Floats) -> Features:
    codecs = enumerate(layout.codecs[: len(cells)])
    return np.hstack([codec.features(cells[column]) for column, codec in codecs if column != label])
