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
from sdv_bitshift.nn.training import Schedule, split_rows, train_on_rows
from sdv_bitshift.nn.weights import Weights
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.correction import Correction
from sdv_bitshift.sgn.trees import Trees
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import find_places
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout

BATCH_SIZE = 256
_WIDTH, _DEPTH = 48, 2
_STEPS_PER_TREE = 3
_BLENDING_ROWS = 1_500


@dataclass(eq=False)
class Labeller(Saved, kind="labeller"):
    """The network is good at smooth relations, and the trees at thresholds."""

    label: int
    weights: Weights
    trees: Trees
    blend: Correction
    """Of the two, as fitted on held-out rows."""

    @classmethod
    def fit(
        cls,
        layout: Layout,
        label: int,
        cells: Floats,
        groups: Ints,
        schedule: Schedule,
        hardware: Hardware,
        rng: np.random.Generator,
        *,
        verbose: bool,
    ) -> Self:
        codec = layout.codecs[label]
        if isinstance(codec, NumberCodec):
            present = ~np.isnan(cells[label])
            cells, groups = cells[:, present], groups[present]
            targets, prior = codec.scale.levels(cells[label])[:, None], np.zeros(1)
        else:
            assert isinstance(codec, CategoryCodec)
            places = find_places(codec.values, cells[label])
            targets = np.eye(len(codec.values))[places]
            prior = np.log(codec.weights / codec.weights.sum())
        features = _features(layout, label, cells)
        inputs = hardware.tensor(features, hardware.dtype)
        wanted = hardware.tensor(targets, torch.float32)
        measure = functional.mse_loss if len(prior) == 1 else functional.cross_entropy

        def loss_of(network: Network, rows: Tensor) -> Tensor:
            return measure(network(inputs[rows]).T, wanted[rows])

        held_out, training = split = split_rows(groups, len(groups), rng)
        with hardware.isolated(training=True):
            network = Network.untrained(features.shape[1], prior, _WIDTH, _DEPTH, hardware, rng)
            options = schedule, BATCH_SIZE, hardware, rng
            train_on_rows(network, loss_of, split, *options, verbose=verbose)
        n_trees = -(-schedule.steps // _STEPS_PER_TREE)
        trees = Trees.fit(
            features[training], targets[training], prior, n_trees, schedule.deadline, rng
        )
        held_out = held_out[:_BLENDING_ROWS]
        opinions = _opinions(network.weights(), trees, features[held_out], hardware)
        blend = Correction.learn(opinions, np.empty((len(held_out), 0)), targets[held_out])
        return cls(label, network.weights(), trees, blend)

    def predict(self, layout: Layout, cells: Floats, hardware: Hardware) -> Floats:
        """``(n_rows, n_outputs)``: the log chance of each of the label's values, or its level."""
        features = _features(layout, self.label, cells)
        opinions = _opinions(self.weights, self.trees, features, hardware)
        outputs = self.blend(opinions, np.empty((len(features), 0)))
        return outputs if outputs.shape[1] == 1 else log_softmax(outputs, axis=1)


def _opinions(weights: Weights, trees: Trees, features: Features, hardware: Hardware) -> Floats:
    with hardware.isolated(training=False):
        outputs = Network(weights, hardware)(hardware.tensor(features, hardware.dtype))
    return np.stack([outputs.T.cpu().numpy(), trees.predict(features)], dtype=np.float64)


def _features(layout: Layout, label: int, cells: Floats) -> Features:
    codecs = enumerate(layout.codecs[: len(cells)])
    return np.hstack([codec.features(cells[column]) for column, codec in codecs if column != label])
