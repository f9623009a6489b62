"""Give back the effects of one field on another that weight decay has shrunk.

Each head gets a few terms of a log-linear model, with the network as its offset. They are chosen
one by one, by the score test. So few numbers tell little of any row.
"""

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Features, Flags, Floats
from sdv_bitshift.masked.agreement import Agreements
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import PairFactors
from sdv_bitshift.masked.teacher_forcing import Prediction, predictions
from sdv_bitshift.table.counts import MIN_IDENTITIES, RealRows
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.raking import class_factors

_MAX_ROWS, _MAX_WORK = 8_192, 1e10
"""With more rows, the decay is too weak to matter. Rows times contrasts squared take a second."""
_LEAST_ROWS = 200
"""With fewer, even one term would say too much of them."""
_MAX_INDICATORS, _MAX_STEPS = 12, 6
_LEAST_SCORE = 2.5
"""In standard errors. Among many terms it is what the largest would reach by chance."""
_MAX_STEP = 1.0
"""Newton's step overshoots where a class is rare."""


def fit_effects(
    conditionals: Conditionals, table: RealRows, powers: Floats, rng: np.random.Generator
) -> list[PairFactors]:
    layout, rows = conditionals.plan.layout, rng.permutation(len(table))
    contrasts = [_contrasts(layout, field) for field in range(len(layout.fields))]
    starts = np.cumsum([0, *(own.shape[1] for own in contrasts)])
    is_first = ~pd.Index(table.identities.groups[rows]).duplicated()
    # The rows of one identity are independent only if their context tells of the earlier ones.
    kept = np.flatnonzero(is_first | bool(layout.context))
    n_drawn = sum(contrasts[field].shape[1] for field in conditionals.plan.order)
    kept = kept[: int(min(_MAX_ROWS, _MAX_WORK / max(starts[-1] * n_drawn, 1)))]
    rows, is_first = rows[kept], is_first[kept]
    inputs, owners = np.empty((starts[-1], len(rows)), dtype=np.float32), list[tuple[int, int]]()
    effects, n_known, agreements = list[PairFactors](), 0, Agreements(layout)
    for own in predictions(conditionals, table, rows) if is_first.sum() >= _LEAST_ROWS else ():
        for field in own.known[n_known:]:
            values = np.pad(contrasts[field], ((0, 1), (0, 0)))[own.classes[field]].T
            inputs[len(owners) : len(owners) + len(values)] = values
            owners += [(field, index) for index in range(len(values))]
        n_known, found = len(own.known), dict[int, Features]()
        if (
            not owners
            or not contrasts[own.field].size
            or is_first[own.is_drawn].sum() < _LEAST_ROWS
        ):
            continue
        known = inputs[: len(owners)] if own.is_drawn.all() else inputs[: len(owners), own.is_drawn]
        odds, firsts = own.probabilities ** float(powers[own.field]) + 1e-12, is_first[own.is_drawn]
        effects += agreements.fit(own, odds, firsts)
        for term, logs in _terms(own, known, contrasts[own.field], odds, firsts):
            field, index = owners[term]
            contrast = contrasts[field][:, index] - known[term].mean()
            found[field] = found.get(field, 0) + np.outer(contrast, logs)
        effects += [PairFactors([field, own.field], np.exp(logs)) for field, logs in found.items()]
    return effects


def _contrasts(layout: Layout, field: int) -> Features:
    """``(n_classes, n_contrasts)``: a number's normal score, and its commonest classes."""
    shares = layout.codecs[field].class_shares
    indicators = np.eye(len(shares), dtype=np.float32)
    if (codec := layout.numbers.get(field)) and len(shares) > 2:
        ranks = codec.class_ranks
        scores = codec.scores((ranks[:-1] + ranks[1:]) / 2) * (np.diff(ranks) > 0)
        gaps = indicators[:, len(shares) - bool(codec.n_missing) :]
        return np.hstack([scores[:, None], gaps], dtype=np.float32)
    return indicators[:, np.argsort(-shares)[: _MAX_INDICATORS if len(shares) > 2 else 1]]


def _terms(
    own: Prediction, inputs: Features, contrasts: Features, odds: Features, is_first: Flags
) -> list[tuple[int, Features]]:
    """Each is an input's index, and the log factors on the field's classes for a unit of it.

    ``is_first`` marks one row of each identity.
    """
    classes = own.classes[own.field, own.is_drawn]
    real, totals = contrasts[classes], np.bincount(classes, minlength=odds.shape[1]) * 1.0
    is_supported = _is_supported(inputs[:, is_first], real[is_first])
    least = max(_LEAST_SCORE, np.sqrt(2 * np.log(is_supported.sum() + 1)))
    inputs, terms = inputs - inputs.mean(axis=1, keepdims=True), []
    for _ in range(_MAX_STEPS):
        odds *= class_factors(odds, totals, prior=0.5, limit=1e4)
        odds /= odds.sum(axis=1, keepdims=True)
        means = odds @ contrasts
        scores = inputs @ (real - means)
        information = inputs**2 @ (odds @ contrasts**2 - means**2).clip(min=0) + 1
        sizes = np.abs(scores) / np.sqrt(information) * is_supported
        term, index = best = np.unravel_index(sizes.argmax(), sizes.shape)
        if sizes[best] < least:
            break
        step = np.clip(scores[best] / information[best], -_MAX_STEP, _MAX_STEP)
        terms.append((int(term), step * (contrasts[:, index] - real[:, index].mean())))
        odds *= np.exp(np.outer(inputs[term], terms[-1][1]))
    return terms


def _is_supported(inputs: Features, real: Features) -> np.ndarray:
    """Whether enough rows lie in each of the four cells that two contrasts make."""
    first, second = (inputs > 0).astype(np.float32), (real > 0).astype(np.float32)
    both, of_first, of_second = first @ second, first.sum(axis=1)[:, None], second.sum(axis=0)
    cells = both, of_first - both, of_second - both, len(real) - of_first - of_second + both
    return np.min(cells, axis=0) >= 2 * MIN_IDENTITIES
