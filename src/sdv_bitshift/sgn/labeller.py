"""What the source knows of the label: a small network that predicts it from the other columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Schedule, train_on_rows
from sdv_bitshift.nn.weights import Weights
from sdv_bitshift.saved import Saved
from sdv_bitshift.table.category_codec import CategoryCodec
from sdv_bitshift.table.codec import Features, find_places
from sdv_bitshift.table.formats import Floats, Ints
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.number_codec import NumberCodec
from sdv_bitshift.trbd.network import Network

BATCH_SIZE = 256
_WIDTH, _DEPTH = 48, 2


@dataclass(eq=False)
class Labeller(Saved, kind="labeller"):
    label: int
    weights: Weights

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
            levels = codec.scale.levels(cells[label])
            targets, prior = hardware.tensor(levels[:, None], torch.float32), np.zeros(1)
        else:
            assert isinstance(codec, CategoryCodec)
            targets = hardware.tensor(find_places(codec.values, cells[label]))
            prior = np.log(codec.weights / codec.weights.sum())
        features = hardware.tensor(_features(layout, label, cells), hardware.dtype)
        measure = functional.mse_loss if targets.ndim == 2 else functional.cross_entropy

        def loss_of(network: Network, rows: Tensor) -> Tensor:
            return measure(network(features[rows]).T, targets[rows])

        with hardware.isolated(training=True):
            network = Network.untrained(features.shape[1], prior, _WIDTH, _DEPTH, hardware, rng)
            options = schedule, BATCH_SIZE, hardware, rng
            train_on_rows(network, loss_of, groups, *options, verbose=verbose)
        return cls(label, network.weights())

    def predict(self, layout: Layout, cells: Floats, hardware: Hardware) -> Floats:
        """``(n_rows, n_outputs)``: the log chance of each of the label's values, or its level."""
        features = hardware.tensor(_features(layout, self.label, cells), hardware.dtype)
        with hardware.isolated(training=False):
            outputs = Network(self.weights, hardware)(features).T
        if isinstance(layout.codecs[self.label], CategoryCodec):
            outputs = outputs.log_softmax(dim=1)
        return outputs.cpu().double().numpy()


def _features(layout: Layout, label: int, cells: Floats) -> Features:
    codecs = enumerate(layout.codecs[: len(cells)])
    return np.hstack([codec.features(cells[column]) for column, codec in codecs if column != label])
