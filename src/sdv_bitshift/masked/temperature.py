"""Temperature scaling (Guo et al., 2017): how far to trust each head, by the held-out rows.

The weight decay that keeps a network from memorising also leaves it too unsure of what it does
know. A class's probability ``p`` becomes proportional to ``share * (p / share) ** power``.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.teacher_forcing import predictions
from sdv_bitshift.table.counts import RealRows

_POWERS = np.geomspace(0.5, 2, 7)
_PRIOR_SPREAD = 0.3
"""Of the log power, about 0. A few dozen rows then move it only part of the way."""
_MAX_ROWS = 1_024
"""Enough to fix one number for each field."""


def fit_powers(conditionals: Conditionals, table: RealRows, held_out: Ints) -> Floats:
    """For each field, the posterior mean of its power, given the real fields before it."""
    layout = conditionals.plan.layout
    powers = np.ones(len(layout.fields))
    for field, is_drawn, probabilities, classes, _ in predictions(
        conditionals, table, held_out[:_MAX_ROWS]
    ):
        # A column that is often solved is drawn with other shares than its own.
        if is_drawn.sum() == (classes[field] >= 0).sum():
            prior = np.log(layout.codecs[field].class_shares, dtype=np.float32)
            lifts = np.log(probabilities + 1e-9) - prior
            logs = log_softmax(prior + lifts * _POWERS[:, None, None].astype(np.float32), axis=2)
            evidence = logs[:, np.arange(len(lifts)), classes[field, is_drawn]].sum(axis=1)
            posterior = softmax(evidence - (np.log(_POWERS) / _PRIOR_SPREAD) ** 2 / 2)
            powers[field] = np.exp(posterior @ np.log(_POWERS))
    return powers
