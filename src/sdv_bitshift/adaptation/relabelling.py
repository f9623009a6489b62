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
_PROBING_ROWS = 1_000
_EM_ROUNDS = 4
"""So few settle the shares where the other columns tell the label, and hardly move them where they
do not. There, the odds make up the difference."""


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

    def source_shares(self, shares: Floats, natural: Floats, rng: np.random.Generator) -> Floats:
        """Those of the source's labels, for rows that are to be given labels in these ``shares``.

        A move changes labels too. So source rows in the domain's ``natural`` shares would overshoot
        those, and odds that undid it would make every label untrue.
        """
        wanted, natural = shares[self.classes], natural[self.classes] + 1e-9
        if not wanted.any():
            return shares
        labels = self.classes.repeat(max(_PROBING_ROWS // len(wanted), 1))
        chances = self._chances(self._transfer.move(self._transfer.pick(labels, rng)), 1.0)
        transitions = chances.reshape(len(wanted), -1, len(wanted)).mean(axis=1)
        factors, shares = np.ones(len(wanted)), shares.copy()
        for _ in range(_EM_ROUNDS):
            factors *= transitions @ (natural / (factors * natural @ transitions))
        shares[self.classes] *= factors / np.average(factors, weights=wanted)
        return shares

    def odds(self, cells: Floats, shares: Floats, sharpness: float = 1.0) -> Floats:
        """Those under which rows like these are given the ``classes`` in these ``shares``."""
        if not (cells := cells[:, np.isin(self._space.labels(cells), self.classes)]).size:
            return np.ones(len(self.classes))
        totals = shares[self.classes] / shares[self.classes].sum() * cells.shape[1]
        return class_factors(self._chances(cells, sharpness), totals)

    def label(
        self, cells: Floats, odds: Floats, rng: np.random.Generator, sharpness: float = 1.0
    ) -> Floats:
        """New label cells. Probabilities are raised to ``sharpness``, and weighed by ``odds``."""
        space, labels = self._space, cells[self._label].copy()
        if not space.has_classes:
            noise = np.quantile(self._residuals, even_uniforms(len(labels), rng))
            levels = self._correction(*self._read(cells))[:, 0] + noise
            is_state = np.isnan(space.level(self._label, labels))
            return np.where(is_state, labels, space.value(self._label, levels))
        if len(rows := np.flatnonzero(np.isin(space.labels(cells), self.classes))):
            above = (self._chances(cells[:, rows], sharpness) * odds).cumsum(axis=1)
            wanted = even_uniforms(len(rows), rng)[:, None] * above[:, -1:]
            labels[rows] = space.classes[self.classes[(above[:, :-1] < wanted).sum(axis=1)]]
        return labels

    def _chances(self, cells: Floats, sharpness: float) -> Floats:
        return softmax(self._correction(*self._read(cells)) * sharpness, axis=1) + 1e-12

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
