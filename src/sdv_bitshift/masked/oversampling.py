"""Show the network the rows of a rare class more often, without bending what it learns.

Each class has an oversampling *rate*, 1 unless it is rare. A row is drawn in proportion to its
greatest rate, and its loss is weighted back, except in two cases where the rate does no harm:

- The class is among the known fields. The others' distribution given it stays the same.
- The class is being predicted. Adding its log rate to its logit in training undoes the rate,
  which is logit adjustment (Menon et al., 2021).
"""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.plan import Plan

_MAX_LABEL_CLASSES = 12
"""In a field with more, rare classes are a long tail, and no label."""
_MIN_ROWS = 20
"""Fewer rows would be memorised."""
_TARGET_SHARE = 0.03
"""Puts a class into every batch several times."""
_MAX_RATE, _MAX_ADDED_SHARE = 15, 0.15
"""These bound how often one row is seen, and how much of training is taken from the rest."""


def class_rates(plan: Plan) -> Floats:
    """The rate of every class, in the order of the logits."""
    shares, rates = [], []
    for field in plan.heads:
        share = plan.layout.codecs[field].class_shares
        is_label = len(share) <= _MAX_LABEL_CLASSES and field not in plan.layout.combinations
        is_learnable = is_label & (share * plan.layout.n_rows >= _MIN_ROWS)
        shares.append(share)
        rates.append(np.where(is_learnable, (_TARGET_SHARE / share).clip(1, _MAX_RATE), 1))
    extra = np.concatenate(rates) - 1
    return 1 + extra / max(extra @ np.concatenate(shares) / _MAX_ADDED_SHARE, 1)
