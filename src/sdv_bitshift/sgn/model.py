"""A fitted SGN model: a generator of source rows, a predictor of labels, and the autoencoder."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.masked.fitting import fit_model as fit_source
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.nn.training import Budget, Schedule
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.core import Loss, train_autoencoder
from sdv_bitshift.sgn.networks import TableAutoencoder
from sdv_bitshift.sgn.predictor import BATCH_SIZE, LabelPredictor
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.fields.scales import Scale
from sdv_bitshift.table.layout import Layout

_NUMBER_LABELS = 4
"""Quartiles leave a few dozen of a hundred representative rows to mix within each."""
# These keep each of the two small networks to a second or two.
_STEPS, _PREDICTOR_STEPS, _BATCH_SIZE = 300, 800, 128
_MAX_ROWS, _MAX_CELLS, _MAX_LATENT_FEATURES = 50_000, 2_000_000, 256


@dataclass(eq=False)
class Inputs(Saved, kind="autoencoder inputs"):
    """Rows as the autoencoder reads them: a number's level, and a category's ResBit code.

    What the source never had, such as a new category, reads as zeros.
    """

    scales: list[Scale | None]
    codes: list[Features | None]
    """For each column of categories, a row for each class and a last one of zeros."""

    @classmethod
    def learn(cls, layout: Layout, label: int | None) -> Self:
        inputs = cls([None] * len(layout.columns), [None] * len(layout.columns))
        for column, codec in enumerate(layout.codecs[: len(layout.columns)]):
            if numbers := layout.numbers.get(column):
                inputs.scales[column] = Scale.learn(numbers.quantiles(np.linspace(0, 1, 200)))
            else:
                n_classes = len(codec.class_shares)
                bits = resbit.encode(np.arange(n_classes), n_classes) - np.float32(0.5)
                is_hidden = column == label and len(layout.columns) > 1
                inputs.codes[column] = np.pad(bits[:, : 0 if is_hidden else None], ((0, 1), (0, 0)))
        return inputs

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum([0, *(1 if codes is None else codes.shape[1] for codes in self.codes)])

    def __call__(self, layout: Layout, cells: Floats) -> Features:
        """``(n_columns, n_rows)`` to ``(n_rows, n_features)``."""
        parts: list[np.ndarray] = []
        for own, codec, scale, codes in zip(
            cells, layout.codecs, self.scales, self.codes, strict=False
        ):
            if scale:
                parts.append(np.nan_to_num(scale.levels(own)).clip(-1e6, 1e6)[:, None])
            elif codes is not None:
                parts.append(codes[codec.classes(own)])
        return np.hstack(parts, dtype=np.float32)


@dataclass(eq=False)
class SGNModel(Saved, kind="sgn model"):
    source: MaskedModel
    label: int | None
    inputs: Inputs
    weights: Weights
    """The autoencoder's, if the recipe has one."""
    activation: str
    predictor: LabelPredictor | None
    """None where there is no label, or only one."""

    @property
    def layout(self) -> Layout:
        return self.source.layout

    @property
    def losses(self) -> Floats:
        return self.source.losses

    def encode(self, features: Features, hardware: Hardware) -> Features:
        with hardware.isolated(training=False):
            network = TableAutoencoder(self.weights, self.activation, hardware)
            return network.encode(hardware.tensor(features)).cpu().numpy()

    def decode(self, latents: Features, hardware: Hardware) -> Features:
        with hardware.isolated(training=False):
            network = TableAutoencoder(self.weights, self.activation, hardware)
            return network.decode(hardware.tensor(latents.astype(np.float32))).cpu().numpy()


def similarity_labels(layout: Layout, label: int | None, cells: Floats) -> Ints:
    """Which rows count as similar: those of one class, or of one quarter of a number's values."""
    if label is None:
        return np.zeros(cells.shape[1], dtype=np.int64)
    values = cells[label]
    if label in layout.numbers:
        values = np.searchsorted(np.sort(values), values) * _NUMBER_LABELS // len(values)
    return np.unique(values, return_inverse=True)[1]


def fit_model(
    layout: Layout,
    table: RealRows,
    label: int | None,
    loss: Loss | None,
    latent_size: int | None,
    budget: Budget,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> SGNModel:
    """Without a ``loss``, there is no autoencoder."""
    chosen = rng.permutation(layout.n_rows)[: min(_MAX_CELLS // len(layout.names), _MAX_ROWS)]
    cells = table.cells(range(len(layout.columns)), chosen)
    inputs = Inputs.learn(layout, label)
    labels = similarity_labels(layout, label, cells)

    def schedule_of(steps: int, batch_size: int, *, weight_decay: float, rate: float) -> Schedule:
        """``epochs`` can shorten the training of these small networks, but not lengthen it."""
        steps = min(steps, (budget.epochs or steps) * math.ceil(layout.n_rows / batch_size))
        return Schedule(steps, 50, False, weight_decay, deadline=budget.deadline, rate=rate)

    weights, activation = Weights(), ""
    if loss:
        rows = inputs(layout, cells)
        # A dimension for each label keeps them apart, and one for each feature loses nothing.
        usual_size = int(labels.max()) + 1 + min(rows.shape[1], _MAX_LATENT_FEATURES)
        latent_size = latent_size or usual_size
        schedule = schedule_of(_STEPS, _BATCH_SIZE, weight_decay=0.01, rate=0.012)
        with hardware.isolated(training=True):
            network = TableAutoencoder.untrained(rows.shape[1], latent_size, hardware, rng)
            loss = loss if labels.any() else replace(loss, eta=0)
            train_autoencoder(
                network, rows, labels, loss, schedule, _BATCH_SIZE, hardware, rng, verbose=verbose
            )
        weights, activation = network.weights(), network.activation
    predictor = None
    if label is not None and len(cells) > 1 and labels.any():
        schedule = schedule_of(_PREDICTOR_STEPS, BATCH_SIZE, weight_decay=0.3, rate=6e-3)
        groups, scale = table.identities.groups[chosen], inputs.scales[label]
        predictor = LabelPredictor.fit(
            layout, label, scale, cells, groups, schedule, hardware, rng, verbose=verbose
        )
    source = fit_source(layout, table, budget, hardware, rng, verbose=verbose)
    return SGNModel(source, label, inputs, weights, activation, predictor)
