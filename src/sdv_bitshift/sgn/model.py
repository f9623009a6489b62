"""A fitted SGN model: the autoencoder, and a generator of source rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sdv_bitshift import resbit
from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.masked.fitting import fit_model as fit_source
from sdv_bitshift.masked.model import Model as Source
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import Budget, Schedule
from sdv_bitshift.nn.weights import Weights, as_arrays
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.core import Loss, train_autoencoder
from sdv_bitshift.sgn.networks import TableAutoencoder
from sdv_bitshift.sgn.predictor import BATCH_SIZE, Labeller
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.layout import Layout, TrainingRows

_NUMBER_LABELS = 4
_STEPS = 300
_LABELLER_STEPS = 300
_MAX_CELLS = 2_000_000
_BATCH_SIZE = 128
_MAX_LATENT_FEATURES = 256
_SOURCE_EFFORT = 0.4


class Inputs:
    """Rows as the autoencoder reads them: a number's level, and a category's ResBit code.

    What the source never had, such as a new category, reads as zeros.
    """

    def __init__(self, layout: Layout, label: int | None) -> None:
        self._codecs = layout.codecs[: len(layout.names)]
        self.scales = {
            column: codec.scale
            for column, codec in enumerate(self._codecs)
            if isinstance(codec, NumberCodec)
        }
        self._hidden = None if label in self.scales or len(self._codecs) == 1 else label
        widths = [
            self._of_column(column, np.empty(0)).shape[1] for column in range(len(self._codecs))
        ]
        self.starts = np.cumsum([0, *widths])

    def __call__(self, cells: Floats) -> Features:
        """``(n_columns, n_rows)`` to ``(n_rows, n_features)``."""
        return np.hstack([self._of_column(*pair) for pair in enumerate(cells)], dtype=np.float32)

    def _of_column(self, column: int, cells: Floats) -> np.ndarray:
        if column == self._hidden:
            return np.empty((len(cells), 0))
        if column in self.scales:
            return np.nan_to_num(self.scales[column].levels(cells)).clip(-1e6, 1e6)[:, None]
        codec = self._codecs[column]
        classes = codec.classes(cells)
        return (resbit.encode(classes.clip(min=0), len(codec.class_shares)) - 0.5) * (classes >= 0)[
            :, None
        ]


@dataclass(eq=False)
class Model(Saved, kind="sgn model"):
    source: Source
    label: int | None
    weights: Weights
    labeller: Labeller | None
    """None where there is no label, or where a link or sum decides it."""

    @property
    def layout(self) -> Layout:
        return self.source.layout

    @property
    def losses(self) -> Floats:
        return self.source.losses

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.layout, self.label)

    def encode(self, features: Features, hardware: Hardware) -> Features:
        with hardware.isolated(training=False):
            network = TableAutoencoder(self.weights, hardware)
            return network.encode(hardware.tensor(features)).cpu().numpy()

    def decode(self, latents: Features, hardware: Hardware) -> Features:
        with hardware.isolated(training=False):
            network = TableAutoencoder(self.weights, hardware)
            return network.decode(hardware.tensor(latents.astype(np.float32))).cpu().numpy()


def similarity_labels(layout: Layout, label: int | None, cells: Floats) -> Ints:
    """Which rows count as similar: those of one class, or of one quarter of a number's values."""
    if label is None:
        return np.zeros(cells.shape[1], dtype=np.int64)
    values = cells[label]
    if isinstance(layout.codecs[label], NumberCodec):
        values = np.searchsorted(np.sort(values), values) * _NUMBER_LABELS // len(values)
    return np.unique(values, return_inverse=True)[1]


def fit_model(
    layout: Layout,
    table: TrainingRows,
    label: int | None,
    loss: Loss,
    latent_size: int | None,
    budget: Budget,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
) -> Model:
    chosen = rng.permutation(layout.n_rows)[: min(_MAX_CELLS // len(layout.names), 50_000)]
    cells = np.stack([t.values[t.codes[chosen]] for t in table.tallies[: len(layout.names)]])
    rows, labels = Inputs(layout, label)(cells), similarity_labels(layout, label, cells)
    # A dimension for each label keeps them apart, and one for each feature loses nothing.
    latent_size = latent_size or labels.max() + 1 + min(rows.shape[1], _MAX_LATENT_FEATURES)

    def schedule_of(steps: int, batch_size: int, *, weight_decay: float, rate: float) -> Schedule:
        """``epochs`` can shorten the training of these small networks, but not lengthen it."""
        steps = min(steps, (budget.epochs or steps) * math.ceil(layout.n_rows / batch_size))
        return Schedule(steps, 50, False, weight_decay, deadline=budget.deadline, rate=rate)

    schedule = schedule_of(_STEPS, _BATCH_SIZE, weight_decay=0.01, rate=0.012)
    with hardware.isolated(training=True):
        network = TableAutoencoder.untrained(rows.shape[1], latent_size, hardware, rng)
        loss = loss if labels.any() else replace(loss, eta=0)
        train_autoencoder(
            network, rows, labels, loss, schedule, _BATCH_SIZE, hardware, rng, verbose=verbose
        )
    labeller = None
    deciding = layout.all_links + [rule for rule in layout.sums if rule not in layout.gaps]
    tied = {column for rule in deciding for column in rule.columns}
    if label is not None and label not in tied and len(cells) > 1 and labels.any():
        schedule = schedule_of(_LABELLER_STEPS, BATCH_SIZE, weight_decay=0.5, rate=6e-3)
        options = table.groups[chosen], schedule, hardware, rng
        labeller = Labeller.fit(layout, label, cells, *options, verbose=verbose)
    budget = replace(budget, effort=_SOURCE_EFFORT, depth=1)
    source = fit_source(layout, table, budget, hardware, rng, verbose=verbose)
    return Model(source, label, as_arrays(network.layers), labeller)
