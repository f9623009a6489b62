"""Label the rows that were carried over, as the new domain would."""

import numpy as np
from scipy.special import softmax

from sdv_bitshift.adaptation.averaging import AveragedCorrection
from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.adaptation.transfer import Transfer
from sdv_bitshift.arrays import Floats, Ints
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
        classes: Ints,
        hardware: Hardware,
    ) -> None:
        """Only rows of these ``classes`` trade labels. The ``rows`` all have one, or a level."""
        self._predictor, self._space, self._transfer = predictor, space, transfer
        self._hardware, self._label = hardware, predictor.label
        self.classes = classes
        inputs, targets = self._read(rows), self._targets(rows)
        moved = [space.free[step.index] for step in transfer.movement.steps]
        is_moved = np.isin(space.predictor_columns, moved)
        self._correction = AveragedCorrection(
            *inputs, targets, is_moved, is_shifted=transfer.is_shifted
        )
        if space.has_classes:
            return
        errors = targets - self._correction(*inputs)
        n_spare = max(len(errors) - self._correction.freedom - len(inputs[0]) / 2, 1)
        # The source has the residuals' shape, and the representative rows their size.
        likely = transfer.likely[:, ~np.isnan(self._targets(transfer.likely)[:, 0])]
        shape = np.append(
            space.level(self._label, likely[self._label]) - self._ask(likely)[:, 0], 0
        )
        self._residuals = (
            (shape - shape.mean()) / (shape.std() or 1) * np.sqrt((errors**2).sum() / n_spare)
        )

    def label(
        self, cells: Floats, odds: Floats | None, rng: np.random.Generator, sharpness: float = 1.0
    ) -> Floats:
        """New label cells. The classes' probabilities are raised to ``sharpness``.

        ``odds`` then weigh them. Without those, the classes keep their shares in these rows.
        """
        space, labels = self._space, cells[self._label].copy()
        if not space.has_classes:
            noise = np.quantile(self._residuals, even_uniforms(len(labels), rng))
            levels = self._correction(*self._read(cells))[:, 0] + noise
            is_state = np.isnan(space.level(self._label, labels))
            return np.where(is_state, labels, space.value(self._label, levels))
        if len(rows := np.flatnonzero(np.isin(space.labels(cells), self.classes))):
            chances = self._chances(cells[:, rows], sharpness)
            chances *= (
                self._odds(cells[:, rows], chances) if odds is None else odds[self.classes] + 1e-300
            )
            above, uniforms = chances.cumsum(axis=1), even_uniforms(len(rows), rng)
            chosen = (above[:, :-1] < uniforms[:, None] * above[:, -1:]).sum(axis=1)
            labels[rows] = space.classes[self.classes[chosen]]
        return labels

    def odds(self, cells: Floats, sharpness: float) -> Floats:
        """Those under which the classes' shares stay in rows like these."""
        odds = np.ones(len(self._space.classes))
        if (cells := cells[:, np.isin(self._space.labels(cells), self.classes)]).size:
            odds[self.classes] = self._odds(cells, self._chances(cells, sharpness))
        return odds

    def _chances(self, cells: Floats, sharpness: float) -> Floats:
        return softmax(self._correction(*self._read(cells)) * sharpness, axis=1) + 1e-12

    def _odds(self, cells: Floats, chances: Floats) -> Floats:
        return class_factors(chances, self._targets(cells).sum(axis=0))

    def _targets(self, cells: Floats) -> Floats:
        if self._space.has_classes:
            return (self._space.labels(cells)[:, None] == self.classes).astype(float)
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
        chosen = np.searchsorted(codec.values, space.classes[self.classes])
        return outputs[:, chosen].clip(min=_LEAST_LOG_PROBABILITY)
