"""Remove the small errors that training leaves in each field's marginal distribution."""

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.conditionals import Conditionals, class_probabilities
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.table.raking import class_factors

_MAX_ROWS = 8_192
"""Probabilities are averaged, not draws, so this many rows fix a share to well under 1%."""
_MAX_FACTOR = 30.0
"""Beyond this, a class would be forced on rows in which the network rules it out."""


def calibrate(conditionals: Conditionals, rng: np.random.Generator) -> list[Floats]:
    """For each field, factors on its classes' probabilities that give them their real shares."""
    layout = conditionals.plan.layout
    n_rows = min(_MAX_ROWS, 4 * layout.n_rows + 1_000)
    factors = [np.ones(len(codec.class_shares)) for codec in layout.codecs]
    proposal = Proposal(conditionals, factors, {}, n_rows, rng)
    for field in proposal.turns():
        distributions = None
        if field not in layout.combinations:
            distributions = list(conditionals.distributions(proposal.hidden, field))
            probabilities = class_probabilities(distributions).cpu().numpy()
            totals = layout.codecs[field].class_shares * n_rows
            factors[field] = class_factors(probabilities, totals, prior=0.5, limit=_MAX_FACTOR)
        proposal.unmask(field, distributions)
    return factors
