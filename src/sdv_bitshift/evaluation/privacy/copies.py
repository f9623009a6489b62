"""Near copies: synthetic rows that point to one real identity, and to no other."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Ints
from sdv_bitshift.evaluation.privacy.linkage import Matches
from sdv_bitshift.evaluation.privacy.population import Population
from sdv_bitshift.evaluation.privacy.risks import Rate, Risk
from sdv_bitshift.evaluation.privacy.values import Exposure

_LIMIT = 0.005
"""A quarter of the 2% that must always be found."""
_NEAR_SHARES = (0.02, 0.001)
"""A near copy has a lead, over the next identity, that only this share of real rows have."""
_LEAST_LEAD = 1.0
"""In nats. Where real rows all tie, a smaller lead would point to nobody."""
_COMPARED_ROWS = 1_000
"""Enough to see which columns the copies keep."""


def near_copies(
    people: Population, synthetic: pd.DataFrame, matches: Matches, neighbours: Matches
) -> list[Exposure]:
    """``neighbours`` are the matches of the first real rows among the other identities."""
    exact, exact_real = _equal_but_for_one(people, synthetic)
    attacks = {"Equal in all columns but one": (exact, exact_real[: len(neighbours.rows)])}
    for share in _NEAR_SHARES:
        lead = max(float(np.quantile(neighbours.leads, 1 - share, method="higher")), _LEAST_LEAD)
        made, real = (np.where(m.leads > lead, m.rows, -1) for m in (matches, neighbours))
        # New rows exceed the k-th largest lead as often as k real rows do, so that row counts too.
        marks = np.flatnonzero(neighbours.leads == lead)[:1]
        real[marks] = neighbours.rows[marks]
        attacks[f"Nearer than {1 - share:.1%} of real rows"] = made, real
    found = []
    for attack, (made, real) in attacks.items():
        risk = Risk.of_rates(attack, *_rates(people, made, real), _LIMIT, len(attacks))
        rows = np.flatnonzero((made >= 0) & people.sides[0][people.owners[made]])
        some = rows[:_COMPARED_ROWS]
        copies, originals = synthetic.take(some), people.cells.take(made[some])
        is_equal = copies.fillna(np.inf).to_numpy() == originals.fillna(np.inf).to_numpy()
        kept = tuple(synthetic.columns[is_equal.sum(axis=0) > len(some) / 2])
        risk = replace(risk, columns=kept, needs_like_rows=False)
        found.append(Exposure(risk, np.zeros(0), np.stack([rows, made[rows]])))
    return found


def _rates(people: Population, made: Ints, real: Ints) -> tuple[Rate, Rate]:
    """The share of training identities that are copied, or of the sample if that is shorter.

    ``made`` and ``real`` give the real row that each synthetic or real row points to, or -1. The
    control pools how often held-out identities are pointed to, and how often real rows point.
    """
    members, controls = people.sides
    is_copied = np.bincount(people.owners[made[made >= 0]], minlength=len(members)) > 0
    n_trials, near = min(len(made), int(members.sum())), np.flatnonzero(real >= 0)
    # An identity counts once in each stretch of real rows that is as long as the sample.
    n_near = len(set(zip(near // len(made), people.owners[real[near]], strict=True)))
    counts = np.array([is_copied[controls].sum(), n_near])
    sizes = np.array([controls.sum(), len(members) * len(real) / len(made)])
    sizes *= n_trials / members.sum()
    # A sample may crowd round all real rows alike, which only the held-out ones show.
    if counts[0] - 1.5 * counts[0] ** 0.5 > counts[1] * sizes[0] / sizes[1]:
        counts, sizes = counts[:1], sizes[:1]
    control = Rate(min(counts.sum() / sizes.sum(), 1), sizes.sum())
    return Rate(is_copied[members].sum() / n_trials, n_trials), control


def _equal_but_for_one(people: Population, synthetic: pd.DataFrame) -> tuple[Ints, Ints]:
    """For synthetic and real rows, a row of the only other identity that they equal, or -1."""
    n_real, names = len(people.cells), list(synthetic)

    def hashes(index: int) -> np.ndarray:
        codes = pd.factorize(np.append(people.cells[names[index]], synthetic[names[index]]))[0]
        return pd.util.hash_array(codes * len(names) + index)

    whole = sum(map(hashes, range(len(names))))
    made, real = np.full(len(synthetic), -1), np.full(n_real, -1)
    for index in range(len(names)):
        codes, keys = pd.factorize(whole - hashes(index))
        rows = np.flatnonzero(people.first_holdings(codes[:n_real]))
        n_holders = np.bincount(codes[rows], minlength=len(keys))
        # The sum of the holders' rows is the row of one holder, or gives the other of two.
        sums = np.bincount(codes[rows], rows, len(keys)).astype(np.int64)
        made = np.where(n_holders[codes[n_real:]] == 1, sums[codes[n_real:]], made)
        paired = rows[n_holders[codes[rows]] == 2]
        real[paired] = sums[codes[paired]] - paired
    return made, real
