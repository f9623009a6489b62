"""Remove the small errors that training leaves in the distributions of fields and of pairs."""

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.distribution import Distributions, class_probabilities
from sdv_bitshift.masked.effects import fit_effects
from sdv_bitshift.masked.exclusions import AbsentPairs
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.raking import class_factors
from sdv_bitshift.table.rules.dependence import is_surprising

_MAX_ROWS = 8_192
"""Probabilities are averaged, not draws, so this many rows fix a share to well under 1%."""
_MAX_CELLS, _LEAST_ROWS = 1_000_000, 2_000
"""A table of hundreds of columns takes fewer, or calibrating would be a sixth of its fit."""
_MAX_FACTOR = 30.0
"""Beyond this, a class would be forced on rows in which the network rules it out."""
_LEAST_WITHIN = 1e-4
"""So that a row keeps some class where the orders leave it none."""
_TRIALS, _PRIOR_ROWS = 3, 5
"""Rare classes are hardly moved by what a trial happens to draw."""


def calibrate(
    conditionals: Conditionals,
    table: RealRows,
    powers: Floats,
    drawn: dict[int, Ints],
    rng: np.random.Generator,
) -> Corrections:
    """Factors that give classes their real shares, restore effects, and keep absent pairs apart.

    ``drawn`` counts the classes of the real rows in which a field is not solved.
    """
    layout = conditionals.plan.layout
    n_affordable = max(_MAX_CELLS // len(layout.fields), _LEAST_ROWS)
    n_rows = min(_MAX_ROWS, n_affordable, 4 * layout.n_rows + 1_000)
    absent = AbsentPairs(layout, table, rng)
    ones = [np.ones(len(codec.class_shares)) for codec in layout.codecs]
    corrections = Corrections(powers, ones, [], fit_effects(conditionals, table, powers, rng))
    seats = repeat_by(np.ones(len(table)), n_rows, rng) if layout.context else slice(0)
    context = {field: table.cells([field], seats)[0] for field in layout.context}
    proposal = Proposal(conditionals, corrections, context, n_rows, rng)
    for field in proposal.turns():
        distributions, rows = None, proposal.open_rows(field)
        if field not in layout.combinations and len(rows) and drawn[field].any():
            distributions = proposal.distributions(field, rows).kept(conditionals.hardware)
            probabilities = class_probabilities(distributions).cpu().numpy()
            rebalance = layout.codecs[field].class_shares ** (1 - powers[field])
            probabilities = probabilities ** np.float32(powers[field]) * rebalance.astype(
                np.float32
            )
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            partners = (absent.partners(field) | corrections.partners(field)) & proposal.known
            known = {other: proposal.classes(other)[rows] for other in sorted(partners)}
            corrections.exclusions += absent.exclusions(field, probabilities, known, n_rows)
            probabilities *= corrections.factors(field, known)
            if (bounds := proposal.bounds(field, rows, proposal.known)) is not None:
                # What breaks an order is drawn again, which would bend the shares.
                within = conditionals.shares_within(distributions, field, bounds)
                probabilities *= within.clip(_LEAST_WITHIN, 1)
            is_whole = len(rows) == n_rows
            shares = (
                layout.codecs[field].class_shares if is_whole else drawn[field] / drawn[field].sum()
            )
            corrections.class_factors[field] = rebalance * class_factors(
                probabilities, shares * len(rows), prior=0.5, limit=_MAX_FACTOR
            )
            if field in layout.derived:
                _allow_for_rules(proposal, corrections, field, distributions, shares)
        proposal.unmask(field, distributions)
    return corrections


def _allow_for_rules(
    proposal: Proposal,
    corrections: Corrections,
    field: int,
    distributions: Distributions,
    shares: Floats,
) -> None:
    """A tie or a residual whose column breaks a rule is drawn again, which bends its shares."""
    rows = proposal.open_rows(field)
    wanted = shares * len(rows) + _PRIOR_ROWS
    for _ in range(_TRIALS):
        classes = proposal.try_out(field, distributions)[rows].clip(min=0)
        found = np.bincount(classes, minlength=len(shares)) + _PRIOR_ROWS
        if not is_surprising(found, wanted):
            return
        corrections.class_factors[field] *= (wanted / found).clip(0.5, 2)
