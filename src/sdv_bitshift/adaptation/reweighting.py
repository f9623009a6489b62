"""Weigh source rows so that labels and states have the shares of the representative rows."""

import numpy as np
from scipy.special import chdtri

from sdv_bitshift.adaptation.movement import FALSE_SHIFT_CHANCE
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.raking import Margin, rake

# More of either would pile the weight on a few rows of the pool.
_MAX_COLUMNS = 8
_RAKING_ROUNDS = 3


def reweigh(
    source: dict[int, Ints], source_labels: Ints, target: dict[int, Ints], labels: Ints
) -> tuple[Floats, list[int]]:
    """A weight for each source row, and the columns whose shares differ beyond chance.

    ``source`` and ``target`` are states by column. A target state of -1 is left out.
    """
    # The half row keeps every label in the source, for users who ask for one that the target lacks.
    shares = np.bincount(labels, minlength=source_labels.max() + 1).astype(float) + 0.5
    goals: list[Margin] = [(source_labels, shares)]
    weights = _rake(np.ones(len(source_labels)), goals)
    chosen: list[int] = []
    candidates = []
    for column, states in target.items():
        seen, n_states = states >= 0, max(source[column].max(), states.max(initial=0)) + 1
        candidates.append((column, source[column], states[seen]))
        if source_labels.any():
            by_label = source[column] + n_states * source_labels, (states + n_states * labels)[seen]
            candidates.append((column, *by_label))
    candidates = [
        (c, own, theirs) for c, own, theirs in candidates if np.ptp(source[c]) and len(theirs)
    ]
    chance = FALSE_SHIFT_CHANCE / max(len(candidates), 1)
    while candidates and len(chosen) < _MAX_COLUMNS:
        tests = [_compare(own, weights, theirs, chance) for _, own, theirs in candidates]
        best = int(np.argmax([evidence for evidence, _ in tests]))
        if tests[best][0] <= 1:
            break
        column, own, _ = candidates.pop(best)
        goals.insert(-1, (own, tests[best][1]))
        weights = _rake(weights, goals)
        chosen += [] if column in chosen else [column]
    return weights, chosen


def differ(source: Ints, target: Ints) -> bool:
    """Whether the shares of these states differ beyond chance."""
    return _compare(source, np.ones(len(source)), target, FALSE_SHIFT_CHANCE)[0] > 1


def _compare(source: Ints, weights: Floats, target: Ints, chance: float) -> tuple[float, Floats]:
    """Evidence, which is 1 at the limit of chance, and the target's shares with noise shrunk."""
    size = max(source.max(), target.max()) + 1
    counts = np.bincount(target, minlength=size)
    expected = np.bincount(source, weights, size) / weights.sum() * len(target)
    # States that are too rare to test count as one.
    groups = np.where((expected >= 2) | (counts >= 4), np.arange(size) + 1, 0)
    found, due = (np.bincount(groups, part) for part in (counts, expected))
    surprise = 2 * (found * np.log((found + 1e-9) / (due + 0.05))).sum()
    freedom = max(int((found + due > 0).sum()) - 1, 1)
    noise_share = freedom / max(surprise, freedom)
    return surprise / chdtri(freedom, chance), counts + noise_share**2 * (expected - counts)


def _rake(weights: Floats, goals: list[Margin]) -> Floats:
    weights = rake(weights, [(codes, shares + 1e-9) for codes, shares in goals], _RAKING_ROUNDS)
    return weights / weights.mean()
