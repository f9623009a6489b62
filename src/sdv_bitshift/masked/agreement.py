"""Two columns often hold the same value, as a home and a billing country do.

The network has to learn that value by value, and weight decay forgets the rarer ones. One factor
on all the equal pairs gives it back.
"""

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Features, Flags, Ints
from sdv_bitshift.masked.corrections import PairFactors
from sdv_bitshift.masked.teacher_forcing import Prediction
from sdv_bitshift.table.counts import MIN_IDENTITIES
from sdv_bitshift.table.formats.format import LabelFormat
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.raking import class_factors

_LEAST_VALUES = 3
"""With two, the usual terms say the same."""
_LEAST_SCORE, _NEWTON_STEPS = 3.0, 5
"""The first is in standard errors."""


class Agreements:
    def __init__(self, layout: Layout) -> None:
        values = [_class_values(layout, column) for column in range(len(layout.columns))]
        codes = pd.factorize(np.concatenate(values))[0]
        split = np.split(codes, np.cumsum([*map(len, values)])[:-1])
        self._codes = {c: own for c, own in enumerate(split) if (own >= 0).sum() >= _LEAST_VALUES}
        """For each class, a number for its value that all columns share, or -1."""

    def fit(self, own: Prediction, odds: Features, is_first: Flags) -> list[PairFactors]:
        """For the known column that agrees most. It is applied to the ``odds``, in place."""
        others = [column for column in own.known if column in self._codes]
        if own.field not in self._codes or not others:
            return []
        classes = own.classes[own.field, own.is_drawn]
        codes = np.where(self._codes[own.field] < 0, -2, self._codes[own.field])
        theirs = np.array([self._of_rows(c, own.classes[c, own.is_drawn]) for c in others])
        beyond_chance = (theirs == codes[classes]).sum(1) - (
            theirs == np.roll(codes[classes], 1)
        ).sum(1)
        other, best = others[beyond_chance.argmax()], theirs[beyond_chance.argmax()]
        is_equal, real = best[:, None] == codes, best == codes[classes]
        if min(real[is_first].sum(), (~real)[is_first].sum()) < 2 * MIN_IDENTITIES:
            return []
        totals, log_factor = np.bincount(classes, minlength=len(codes)) * 1.0, 0.0
        for step in range(_NEWTON_STEPS):
            odds *= class_factors(odds, totals, prior=0.5, limit=1e4)
            chances = (odds * is_equal).sum(axis=1) / odds.sum(axis=1)
            score, information = (real - chances).sum(), chances @ (1 - chances) + 1
            if not step and score < _LEAST_SCORE * information**0.5:
                return []
            log_factor += (change := np.clip(score / information, -1, 1))
            odds[is_equal] *= np.exp(change)
        logs = log_factor * (self._codes[other][:, None] == codes)
        return [PairFactors([other, own.field], np.exp(logs, dtype=np.float32))]

    def _of_rows(self, column: int, classes: Ints) -> Ints:
        return np.append(self._codes[column], -1)[classes]


def _class_values(layout: Layout, column: int) -> np.ndarray:
    """The value of each class that has only one: a label, or a cell. Others have None."""
    codec, numbers = layout.codecs[column], layout.numbers.get(column)
    cells = numbers.points if numbers else layout.categories[column].values
    sizes = np.bincount(numbers.class_of_piece if numbers else codec.classes(cells))
    cells = cells[(sizes[codec.classes(cells)] == 1) & ~np.isnan(cells)]
    values = np.full(len(codec.class_shares), None, dtype=object)
    format_ = layout.columns[column].format
    is_label = isinstance(format_, LabelFormat)
    values[codec.classes(cells)] = format_.write(cells).to_numpy(object) if is_label else cells
    return values
