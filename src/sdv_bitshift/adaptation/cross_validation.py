"""Cross-validate on the representative rows: how much to mix, and whether adapting helps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.stats import sem

from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.arrays import Floats

SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
# A hundred rows often favour their own mixes by chance, so a high share needs more evidence.
_SHARE_PRIOR = np.array([1, 1, 1, 0.7, 0.3, 0.1, 0.1])
_CLEAR = 2.33
"""Standard errors by which mixes must help: 1% by chance for a share, and about 5% for any."""

# A quick learner: five folds of it take a fraction of a second.
_FOLDS = 5
_MIN_ROWS = 10
_HIDDEN = 80
_RIDGE = 1e-2
_FLAG = 5.0
"""The domain's column is this large, so that the ridge does not shrink what so few rows say."""
_UNTRIED_SHARE = 0.25
"""Without a label to judge by: a low share, since high ones seldom win."""


@dataclass(frozen=True)
class Validation:
    mixed_share: float
    scores: dict[str, float]
    """R² on the representative rows by what was trained on. For classes, of their indicators."""
    standard_errors: dict[str, float]
    """Of each score's difference from that of the adapted rows."""


class Learner:
    """Ridge regression on random features. A blend of tables needs only each table's moments."""

    def __init__(self, space: Space, rows: Floats, rng: np.random.Generator) -> None:
        self._space, n_inputs = space, space.predictors(rows).shape[1] + 1
        self._hidden = rng.normal(0, n_inputs**-0.5, (n_inputs, _HIDDEN)).astype(np.float32)
        self._bias = rng.normal(0, 0.5, _HIDDEN).astype(np.float32)

    def read(self, cells: Floats, flag: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Features and targets of the rows that have a target. ``flag`` marks a domain."""
        space = self._space
        inputs = np.insert(space.predictors(cells), 0, flag, axis=1).astype(np.float32)
        hidden = np.maximum(inputs @ self._hidden + self._bias, 0)
        features = np.column_stack([np.full(len(inputs), 5, np.float32), inputs, hidden])
        if space.has_classes:
            return features, np.eye(len(space.classes), dtype=np.float32)[space.labels(cells)]
        targets = cells[space.label]
        return features[~np.isnan(targets)], targets[~np.isnan(targets), None]

    def moments(self, cells: Floats, flag: float = 0.0) -> Floats:
        features, targets = self.read(cells, flag)
        return np.hstack([features.T @ features, features.T @ targets]) / max(len(features), 1)

    def errors(self, moments: Floats, features: np.ndarray, targets: np.ndarray) -> Floats:
        gram, products = np.split(moments.astype(float), [len(moments)], axis=1)
        ridge = np.diag(np.append(1e-9, np.full(len(gram) - 1, _RIDGE)))
        guesses = features @ solve(gram + ridge, products, assume_a="pos", check_finite=False)
        if self._space.has_classes:
            guesses = guesses.clip(0, 1)
        return ((guesses - targets) ** 2).sum(axis=1)


def cross_validate(
    space: Space,
    source: Floats,
    rows: Floats,
    generate: Callable[[Floats], tuple[Floats, Floats]],
    fixed_share: float | None,
    rng: np.random.Generator,
    *,
    needs_proof: bool,
) -> Validation:
    """``generate`` adapts to some of the rows, and gives carried source rows and mixes.

    If their share ``needs_proof``, it is 0 unless they clearly help.
    """
    untried = Validation(_UNTRIED_SHARE if fixed_share is None else fixed_share, {}, {})
    if space.label is None or rows.shape[1] < _MIN_ROWS:
        return untried
    learner = Learner(space, rows, rng)
    targets = learner.read(rows)[1]
    if len(targets) < _MIN_ROWS or not np.ptp(targets, axis=0).any():
        return untried
    folds = np.empty(rows.shape[1], dtype=np.int64)
    folds[np.lexsort([rng.random(len(folds)), rows[space.label]])] = np.arange(len(folds)) % _FOLDS
    shares = SHARES if fixed_share is None else np.array([fixed_share])
    of_source, errors = learner.moments(source), []
    for fold in range(_FOLDS):
        seen, unseen = rows[:, folds != fold], rows[:, folds == fold]
        of_seen, of_carried, of_mixes = map(learner.moments, (seen, *generate(seen)))
        weight = 1 / (1 + space.layout.n_rows / seen.shape[1])
        pooled, flagged = (
            of_source + weight * (own - of_source)
            for own in (of_seen, learner.moments(seen, _FLAG))
        )
        blends = [of_carried + share * (of_mixes - of_carried) for share in shares]
        test = learner.read(unseen)
        found = [learner.errors(m, *test) for m in (of_source, of_seen, pooled, *blends)]
        found.insert(3, learner.errors(flagged, *learner.read(unseen, _FLAG)))
        errors.append(found)
    baselines, blended = np.split(np.hstack(errors) / targets.var(axis=0).sum(), [4])
    share = fixed_share
    if share is None:
        share = _choose(blended) if not needs_proof or _clearly_help(blended) else 0.0
    adapted = blended[np.abs(shares - share).argmin()]
    names = "Source", "Representative", "Pooled", "Flagged", "Adapted"
    by_name = dict(zip(names, (*baselines, adapted), strict=True))
    return Validation(
        share,
        {name: float(1 - own.mean()) for name, own in by_name.items()},
        {name: float(sem(own - adapted)) for name, own in by_name.items()},
    )


def _clearly_help(errors: Floats) -> bool:
    gains = errors[0] - errors[1:]
    return bool((gains.mean(axis=1) > _CLEAR * sem(gains, axis=1)).any())


def _choose(errors: Floats) -> float:
    """The mean of the shares, weighed by their likelihood. The best alone would chase noise.

    ``errors`` are ``(n_shares, n_rows)``.
    """
    means = errors.mean(axis=1) + 1e-12
    likelihoods = (means.min() / means) ** (errors.shape[1] / 2)
    return float(np.average(SHARES, weights=_SHARE_PRIOR * likelihoods))
