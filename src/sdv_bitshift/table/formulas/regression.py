"""Least squares for formulas: choose a few terms, fit them despite typos, and round the factors."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.table.rounding import simplest
from sdv_bitshift.table.rules.terms import Term

_MAX_TERMS = 12
_MAX_EXACT_TERMS = 60
"""A total may have many parts, but a formula that is only near gains little from so many."""
_EXACT = 1e-13
"""The share of the variance that the rounding of floats leaves."""
_LEAST_TERM_GAIN = 0.02
"""Of the log variance. A term that narrows the scatter by under 1% is left to the network."""
_TRIMMED_SHARE, _TRIMMING_ROUNDS = 0.6, 5
"""Least trimmed squares (Rousseeuw, 1984) finds a formula that most rows keep."""
_STANDARD_ERRORS = 3.5
_MAX_GRAM_CELLS = 20_000_000
"""Bounds the memory of the Gram matrices that are kept."""


class Pool:
    """Terms to choose from, evaluated on the search's rows."""

    def __init__(self, terms: list[Term], cells: Floats) -> None:
        self.terms = terms
        self.values = np.array([term(cells) for term in terms]).reshape(len(terms), cells.shape[1])
        self._uses = np.zeros((len(terms), len(cells)), dtype=bool)
        for uses, term in zip(self._uses, terms, strict=True):
            uses[term.columns] = True
        self._is_defined = ~np.isnan(self.values)
        means = np.nansum(self.values, axis=1) / self._is_defined.sum(axis=1).clip(min=1)
        self._filled = np.nan_to_num(self.values - means[:, None])
        self._grams: dict[bytes, tuple[Floats, Flags]] = {}

    def select(self, target: Floats, rows: Flags, banned: set[int]) -> tuple[list[int], float]:
        """Forward selection. Returns terms without ``banned`` columns, and the variance left."""
        gram, is_usable = self._gram(rows)
        centred = np.where(rows, target - target[rows].mean(), 0)
        products, sizes = self._filled @ centred, gram.diagonal().copy()
        floor = np.where(is_usable & ~self._uses[:, list(banned)].any(1), _EXACT * sizes, np.inf)
        total = left = float(centred @ centred)
        n_rows, chosen, basis = int(rows.sum()), list[int](), np.empty((0, len(gram)))
        needed, left_at_limit = term_cost(n_rows, len(gram)) * 2 / n_rows, left
        while left > _EXACT * total and len(chosen) < min(_MAX_EXACT_TERMS, n_rows // 10):
            gains = np.divide(products**2, sizes, out=np.zeros_like(sizes), where=sizes > floor)
            best = int(gains.argmax())
            if gains[best] <= left * -np.expm1(-max(needed, _LEAST_TERM_GAIN / 2)):
                break
            direction = (gram[best] - basis[:, best] @ basis) / sizes[best] ** 0.5
            products = products - direction * products[best] / sizes[best] ** 0.5
            sizes, left, floor[best] = sizes - direction**2, left - gains[best], np.inf
            chosen.append(best)
            basis = np.vstack([basis, direction])
            left_at_limit = left if len(chosen) <= _MAX_TERMS else left_at_limit
        if left > 1e-4 * left_at_limit:
            chosen, left = chosen[:_MAX_TERMS], left_at_limit
        return chosen, max(left, 0) / total if total else 1.0

    def _gram(self, rows: Flags) -> tuple[Floats, Flags]:
        if (key := rows.tobytes()) not in self._grams:
            if len(self._grams) * len(self.terms) ** 2 > _MAX_GRAM_CELLS:
                self._grams.clear()
            part = self._filled[:, rows]
            part -= part.mean(axis=1, keepdims=True)
            # A term that is undefined in many rows would leave those without a formula.
            self._grams[key] = part @ part.T, self._is_defined[:, rows].mean(axis=1) > 0.6
        return self._grams[key]


def term_cost(n_rows: int, n_choices: int) -> float:
    """The nats that it takes to name a term and its factor."""
    return float(np.log(n_choices + 1) + np.log(n_rows) / 2 + 1)


@dataclass(frozen=True)
class Fit:
    kept: Ints
    """Which of the offered terms matter."""
    factors: Floats
    constant: float
    inliers: Flags


def fit(inputs: Floats, target: Floats, rows: Flags, period: float, cost: float) -> Fit | None:
    """``inputs`` are ``(n_terms, n_rows)``. A term must shorten the code by ``cost`` nats."""
    rows = rows & ~np.isnan(inputs).any(axis=0)
    if rows.sum() < 5 * len(inputs) + 10:
        return None
    means = inputs[:, rows].mean(axis=1)
    design = np.vstack([inputs[:, rows] - means[:, None], np.ones(rows.sum())]).T
    values, inliers = target[rows], np.ones(len(design), dtype=bool)
    for number in range(_TRIMMING_ROUNDS + 1):
        slopes, covariance, variance = _least_squares(design[inliers], values[inliers])
        residuals = values - design @ slopes
        if period:
            turns = (residuals / period).round()
            values, residuals = values - period * turns, residuals - period * turns
        sizes = np.abs(residuals - np.median(residuals))
        typical = np.quantile(sizes, _TRIMMED_SHARE) + 1e-9 * values.std()
        is_inside = sizes <= 6 * typical
        if number == _TRIMMING_ROUNDS or (not number and is_inside.all() and not period):
            break
        inliers = is_inside if number == _TRIMMING_ROUNDS - 1 else sizes <= typical
    # Back from centred terms, so that the constant can be rounded too.
    shift = np.eye(len(slopes))
    shift[-1, :-1] = -means
    slopes, covariance = shift @ slopes, shift @ covariance @ shift.T
    least = inliers.sum() * max(np.expm1(2 * cost / inliers.sum()), _LEAST_TERM_GAIN)
    _round(slopes, covariance * max(variance, _EXACT * values.var() / 100), least)
    kept, is_inlier = np.flatnonzero(slopes[:-1]), rows.copy()
    is_inlier[rows] = inliers
    return Fit(kept, slopes[kept], float(slopes[-1]), is_inlier) if len(kept) else None


def _least_squares(design: Floats, values: Floats) -> tuple[Floats, Floats, float]:
    """The slopes, their covariance for noise of variance 1, and the noise's variance."""
    n_slopes = design.shape[1]
    design = design * np.append(np.ptp(design[:, :-1], axis=0) > 0, True)  # Constants are one term.
    triangle = np.triu(lapack.dgeqrf(np.column_stack([design, values]))[0][: n_slopes + 1])
    sizes = np.linalg.norm(triangle[:, :-1], axis=0)
    sizes[sizes == 0] = 1
    inverse = np.linalg.pinv(triangle[:-1, :-1] / sizes, 1e-10) / sizes[:, None]
    variance = triangle[-1, -1] ** 2 / (len(values) - n_slopes)
    return inverse @ triangle[:-1, -1], inverse @ inverse.T, float(variance)


def _round(slopes: Floats, covariance: Floats, least: float) -> None:
    """In place: drop the terms whose squared t is under ``least``, then round the others.

    Each slope that is fixed corrects the rest, and narrows what they can be.
    """
    free, is_free = list(range(len(slopes) - 1)), np.ones(len(slopes), dtype=bool)

    def errors(index: int) -> float:
        return float(np.sqrt(max(covariance[index, index], 0)) + 1e-14 * abs(slopes[index]))

    def fix(index: int, value: float) -> None:
        is_free[index] = False
        if covariance[index, index] > 0:
            pull = covariance[index] / covariance[index, index]
            slopes[:] += pull * (value - slopes[index]) * is_free
            covariance[:] -= np.outer(pull, covariance[index])
        slopes[index] = value

    def rounded(index: int) -> float:
        reach = _STANDARD_ERRORS * errors(index)
        return simplest(slopes[index] - reach, slopes[index] + reach)

    while free:
        weakest = min(free, key=lambda i: abs(slopes[i]) / (errors(i) + 1e-300))
        if slopes[weakest] ** 2 > least * errors(weakest) ** 2:
            break
        free.remove(weakest)
        fix(weakest, 0.0)
    if not rounded(-1):
        fix(len(slopes) - 1, 0.0)
    while free:
        # A whole factor is the likeliest to be true.
        reach = np.sqrt(covariance.diagonal()[free].clip(min=0)) * _STANDARD_ERRORS
        is_odd = np.abs(slopes[free] - slopes[free].round()) > reach
        index = free[np.lexsort([reach / (np.abs(slopes[free]) + 1e-300), is_odd])[0]]
        free.remove(index)
        fix(index, rounded(index))
    slopes[-1] = rounded(-1)
