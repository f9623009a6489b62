"""Label the rows that were carried over, as the new domain would."""

import numpy as np
from scipy.special import softmax

from sdv_bitshift.adaptation.averaging import AveragedCorrection
from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.adaptation.transfer import Transfer
from sdv_bitshift.arrays import Floats
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.predictor import LabelPredictor
from sdv_bitshift.table.draws import even_uniforms
from sdv_bitshift.table.raking import class_factors

_LEAST_LOG_PROBABILITY = -10.0
"""So that a few representative rows can overrule the source's certainty."""


class Relabelling:
    """The predictor is asked of each row as it is, and as it would be back in the source.

    The first is right where new rows just lie elsewhere, and the second where a scale has changed.
    The representative rows say how far to trust each, and what else to correct.
    """

    def __init__(
        self,
        predictor: LabelPredictor,
        space: Space,
        transfer: Transfer,
        rows: Floats,
        hardware: Hardware,
    ) -> None:
        self._predictor, self._space, self._transfer = predictor, space, transfer
        self._hardware, self._label = hardware, predictor.label
        self._classes = np.flatnonzero(transfer.knows)
        rows = self._labelled(rows)
        inputs, targets = self._read(rows), self._targets(rows)
        self._correction = AveragedCorrection(*inputs, targets, is_shifted=transfer.is_shifted)
        if space.has_classes:
            return
        errors = targets - self._correction(*inputs)
        n_spare = max(len(errors) - self._correction.freedom - len(inputs[0]) / 2, 1)
        # The source has the residuals' shape, and the representative rows their size.
        likely = self._labelled(transfer.likely)
        shape = np.append(
            space.level(self._label, likely[self._label]) - self._ask(likely)[:, 0], 0
        )
        self._residuals = (
            (shape - shape.mean()) / (shape.std() or 1) * np.sqrt((errors**2).sum() / n_spare)
        )

    def label(
        self, cells: Floats, odds: Floats | None, rng: np.random.Generator, sharpness: float = 1.0
    ) -> Floats:
        """New label cells. ``odds`` weigh the classes.

        Without them, the classes' shares stay, and their probabilities are raised to ``sharpness``.
        """
        space, old = self._space, cells[self._label]
        outputs, uniforms = self._correction(*self._read(cells)), even_uniforms(len(old), rng)
        if not space.has_classes:
            levels = outputs[:, 0] + np.quantile(self._residuals, uniforms)
            is_state = np.isnan(space.level(self._label, old))
            return np.where(is_state, old, space.value(self._label, levels))
        probabilities = softmax(outputs * (sharpness if odds is None else 1), axis=1) + 1e-12
        if odds is None:
            counts = np.bincount(space.labels(cells), minlength=len(space.classes))[self._classes]
            probabilities *= class_factors(probabilities, counts.astype(np.float64))
        else:
            probabilities *= odds[self._classes] + 1e-300
        above = probabilities.cumsum(axis=1)
        return space.classes[
            self._classes[(above[:, :-1] < uniforms[:, None] * above[:, -1:]).sum(axis=1)]
        ]

    def _labelled(self, cells: Floats) -> Floats:
        if self._space.has_classes:
            return cells[:, self._transfer.knows[self._space.labels(cells)]]
        return cells[:, ~np.isnan(self._targets(cells)[:, 0])]

    def _targets(self, cells: Floats) -> Floats:
        if self._space.has_classes:
            return (self._space.labels(cells)[:, None] == self._classes).astype(float)
        return self._space.level(self._label, cells[self._label])[:, None]

    def _read(self, cells: Floats) -> tuple[Floats, Floats]:
        views = (
            [cells, self._transfer.move_back(cells)] if self._transfer.movement.steps else [cells]
        )
        return np.stack(list(map(self._ask, views))), self._space.predictors(cells)

    def _ask(self, cells: Floats) -> Floats:
        space = self._space
        outputs = self._predictor.predict(space.layout, cells, self._hardware)
        if self._predictor.scale:
            return np.nan_to_num(space.level(self._label, outputs))
        codec = space.layout.categories[self._label]
        chosen = np.searchsorted(codec.values, space.classes[self._classes])
        return outputs[:, chosen].clip(min=_LEAST_LOG_PROBABILITY)
