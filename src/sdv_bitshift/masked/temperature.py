"""Temperature scaling (Guo et al., 2017): how far to trust each head, by the held-out rows.

The weight decay that keeps a network from memorising also leaves it too unsure of what it does
know. A class's probability ``p`` becomes proportional to ``share * (p / share) ** power``.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals, class_probabilities
from sdv_bitshift.table.counts import RealRows

_POWERS = np.geomspace(0.5, 2, 7)
_PRIOR_SPREAD = 0.3
"""Of the log power, about 0. A few dozen rows then move it only part of the way."""
_MAX_ROWS = 1_024
"""Enough to fix one number for each field."""


def fit_powers(conditionals: Conditionals, table: RealRows, held_out: Ints) -> Floats:
    """For each field, the posterior mean of its power, given the real fields before it."""
    plan, rows = conditionals.plan, held_out[:_MAX_ROWS]
    layout, hidden = plan.layout, conditionals.blank(len(rows))
    cells = table.cells(range(len(layout.fields)), rows)
    solved = layout.solved_rows(cells.__getitem__)
    powers = np.ones(len(layout.fields))
    for field in layout.context:
        conditionals.reveal(hidden, field, cells[field])
    for field in plan.order:
        codec, classes = layout.codecs[field], layout.codecs[field].classes(cells[field])
        drawn = np.flatnonzero((classes >= 0) & ~solved.get(field, np.False_))
        # A column that is often solved is drawn with other shares than its own.
        if field not in layout.combinations and len(drawn) == (classes >= 0).sum():
            probabilities = class_probabilities(conditionals.distributions(hidden, field)).cpu()
            prior = np.log(codec.class_shares, dtype=np.float32)
            lifts = np.log(probabilities.numpy()[drawn] + 1e-9) - prior
            logs = log_softmax(prior + lifts * _POWERS[:, None, None].astype(np.float32), axis=2)
            evidence = logs[:, np.arange(len(drawn)), classes[drawn]].sum(axis=1)
            posterior = softmax(evidence - (np.log(_POWERS) / _PRIOR_SPREAD) ** 2 / 2)
            powers[field] = np.exp(posterior @ np.log(_POWERS))
        for revealed in plan.revealed_with(field):
            conditionals.reveal(hidden, revealed, cells[revealed])
    return powers
