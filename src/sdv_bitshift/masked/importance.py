"""Make rows that were drawn for given values follow the model's own free rows, filtered.

The network is told the given values from the start, but it knows a late field from the earlier
ones far better than the other way round. So such rows are only proposals ``q``, and are accepted
by their importance weight: ``p(earlier fields) * p(given | earlier fields) / q(earlier fields)``.
"""

from collections.abc import Collection

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.exclusions import Corrections
from sdv_bitshift.table.codes import join_all

_MAX_WEIGHT = 2.5
"""Relative to the mean. A row takes about this many tries, and greater weights are capped."""
_MIN_GROUP_ROWS = 20
"""Of rows with the same given classes, to estimate their mean weight."""


def accept(
    conditionals: Conditionals,
    corrections: Corrections,
    cells: Floats,
    given: Collection[int],
    rng: np.random.Generator,
) -> Flags:
    """Which of these finished rows to keep. One whose mean weight is unknown always stays."""
    layout, order = conditionals.plan.layout, conditionals.plan.order
    everything = np.ones(cells.shape[1], dtype=bool)
    # A link or an equation takes the given value of its own column into account by itself.
    solved = {equation.columns[-1] for equation in layout.equations if not equation.moves}
    if not set(given) <= layout.unlinked - solved or set(given) == set(order[: len(given)]):
        return everything
    classes = np.array([layout.codecs[field].classes(cells[field]) for field in given])
    groups = join_all(list(classes + 1))
    sizes = np.bincount(groups)
    is_large = (sizes >= _MIN_GROUP_ROWS)[groups]
    is_judged = (classes >= 0).all(axis=0) & (is_large | (len(given) == 1))
    if not is_judged.any():
        return everything
    weights = _weights(conditionals, corrections, cells, given)
    # The mean weight of one field's class is its share.
    shares = layout.codecs[next(iter(given))].class_shares[classes[0]]
    means = np.where(is_large, (np.bincount(groups, weights) / sizes)[groups], shares)
    return ~is_judged | (rng.random(len(weights)) * _MAX_WEIGHT * means <= weights)


def _weights(
    conditionals: Conditionals, corrections: Corrections, cells: Floats, given: Collection[int]
) -> Floats:
    """By classes, and only up to the last given field: from there on, ``p`` and ``q`` agree."""
    plan, layout, n_rows = conditionals.plan, conditionals.plan.layout, cells.shape[1]
    told, free, logs = conditionals.blank(n_rows), conditionals.blank(n_rows), np.zeros(n_rows)
    ahead = {field: layout.codecs[field].classes(cells[field]) for field in given}
    for field in given:
        conditionals.reveal(told, field, cells[field])
    solved, known = layout.solved_rows(cells.__getitem__), dict[int, Ints]()
    for field in plan.order[: max(map(plan.order.index, given)) + 1]:
        classes = layout.codecs[field].classes(cells[field])
        is_drawn = ~solved.get(field, np.zeros(n_rows, dtype=bool))
        states = [(free, known, 1), (told, known | ahead, -1)][: 1 if field in given else 2]
        for hidden, seen, sign in states if is_drawn.any() else []:
            if field in layout.combinations:
                factors = layout.combinations[field].class_weights(cells, seen)
            else:
                factors = corrections.factors(field, seen)
            distributions, power = (
                conditionals.distributions(hidden, field),
                corrections.powers[field],
            )
            own = conditionals.probability_of(distributions, classes, factors, float(power))
            logs += np.where(is_drawn, sign * np.log(np.nan_to_num(own) + 1e-12), 0)
        for revealed in [f for f in plan.revealed_with(field) if f not in known]:
            known[revealed] = layout.codecs[revealed].classes(cells[revealed])
            for hidden in (free, told)[: 1 if revealed in given else 2]:
                conditionals.reveal(hidden, revealed, cells[revealed])
    return np.exp(logs.clip(max=50))
