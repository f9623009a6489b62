"""Show the network the rows of a rare class more often, without bending what it learns.

Each class has a *stress*, 1 unless it is rare. A row is drawn in proportion to its greatest
stress, and its loss is scaled back, except in two cases where the stress does no harm:

- The class is among the known fields. The others' distribution given it stays the same.
- The class is being predicted. Adding its log stress to its logit in training undoes the stress.
"""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.plan import Plan

_MAX_LABEL_CLASSES = 12
_MIN_ROWS = 20
_TARGET_SHARE = 0.03
_MAX_STRESS = 15
_MAX_ADDED_SHARE = 0.15


def class_stresses(plan: Plan) -> Floats:
    """The stress of every class, in the order of the logits. Only few-valued fields get any."""
    shares, stresses = [], []
    for field in plan.heads:
        share = plan.layout.codecs[field].class_shares
        is_label = len(share) <= _MAX_LABEL_CLASSES and field not in plan.layout.link_of_field
        is_learnable = is_label & (share * plan.layout.n_rows >= _MIN_ROWS)
        shares.append(share)
        stresses.append(np.where(is_learnable, (_TARGET_SHARE / share).clip(1, _MAX_STRESS), 1))
    extra = np.concatenate(stresses) - 1
    return 1 + extra / max(extra @ np.concatenate(shares) / _MAX_ADDED_SHARE, 1)
