"""Move the source's numbers to where the representative rows have them.

A shift usually starts in a few columns. So the column that differs most is moved, the others
follow it if the representative rows bear that out, and the search goes on among what is left
unexplained, until that looks like chance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES

FALSE_SHIFT_CHANCE = 0.05
"""Over all columns together, the usual level of significance."""
# A quantile of fewer rows is mostly noise, and more knots change nothing.
_ROWS_PER_KNOT = 15
_MAX_KNOTS = 30


@dataclass(frozen=True)
class _Step:
    index: int
    slopes: Floats
    """How far each free column follows this one."""
    knots: Floats
    """``(2, n_knots)``: residuals in the source, and those of the same rank in the target."""
    stretch: float

    def change(self, residuals: Floats) -> Floats:
        inside = residuals.clip(self.knots[0, 0], self.knots[0, -1])
        return np.interp(inside, *self.knots) + (residuals - inside) * self.stretch - residuals


@dataclass(frozen=True)
class Movement:
    means: Floats
    steps: list[_Step]

    @classmethod
    def learn(cls, source: Floats, target: Floats, centres: tuple[Floats, Floats]) -> Self:
        """Both are levels, ``(n_rows, n_free)``, and ``centres`` their labels' in the source.

        About those centres, a small shift stands out, and columns follow as within one label.
        """
        means = _means(source)
        plain, centred = (
            (source - means, target - means),
            (source - centres[0], target - centres[1]),
        )
        steps: list[_Step] = []
        is_open = np.ones(len(means), dtype=bool)
        while is_open.any():
            evidence, stretches = _compare(*plain)
            evidence = np.maximum(evidence, _compare(*centred)[0]) * is_open
            if evidence[index := int(evidence.argmax())] <= 1:
                break
            is_open[index] = False
            slopes = _slopes(*centred, index) * is_open
            slopes[index] = 1
            knots = _knots(plain[0][:, index], plain[1][:, index])
            steps.append(_Step(index, slopes, knots, stretches[index]))
            plain, centred = (_left_by(steps[-1], *pair) for pair in (plain, centred))
        return cls(means, steps)

    def changes(self, levels: Floats) -> Floats:
        """What to add to these rows' levels."""
        residuals, changes = levels - self.means, np.zeros_like(levels)
        for step in self.steps:
            cause = np.nan_to_num(residuals[:, step.index], nan=step.knots[0].mean())
            changes += np.outer(step.change(cause), step.slopes)
            residuals -= np.outer(cause, step.slopes)
        return changes

    def reversed(self) -> Self:
        """The way back, from the target to the source."""
        steps = [replace(s, knots=s.knots[::-1], stretch=1 / s.stretch) for s in self.steps]
        return replace(self, steps=steps)


def _causes(source: Floats, target: Floats, index: int) -> tuple[Floats, Floats]:
    """One column of each, with its mean in the gaps."""
    theirs = target[:, index]
    return np.nan_to_num(source[:, index]), np.nan_to_num(theirs, nan=float(np.nanmean(theirs)))


def _slopes(source: Floats, target: Floats, index: int) -> Floats:
    own, theirs = _causes(source, target, index)
    slopes: Floats = own @ np.nan_to_num(source) / (own**2 @ ~np.isnan(source) + 1e-9)
    # A long move would blow up a slope that is only noise.
    slopes *= np.abs(slopes) * own.std() > 3 * _noise(source, source)
    # A column follows unless the target's mean says that it stayed.
    shifts, noise = _means(target), _noise(source, target)
    return slopes * (np.abs(shifts - slopes * theirs.mean()) <= np.abs(shifts) + noise / 2)


def _left_by(step: _Step, source: Floats, target: Floats) -> tuple[Floats, Floats]:
    own, theirs = _causes(source, target, step.index)
    return source - np.outer(own, step.slopes), target - np.outer(theirs, step.slopes)


def _counts(levels: Floats) -> Floats:
    return (~np.isnan(levels)).sum(axis=0, dtype=np.float64).clip(min=1)


def _means(levels: Floats) -> Floats:
    return np.nansum(levels, axis=0) / _counts(levels)


def _noise(source: Floats, target: Floats) -> Floats:
    """The standard error of the difference in means, if nothing has changed."""
    return np.sqrt((_means(source**2) + 1e-9) * (1 / _counts(target) + 1 / _counts(source)))


def _compare(source: Floats, target: Floats) -> tuple[Floats, Floats]:
    """For each column: evidence, which is 1 at the limit of chance, and its stretch."""
    shifts, n_spare, variance = _means(target), _counts(target) - 1, _means(source**2) + 1e-9
    # Four rows' worth of the source's variance steadies the estimate from few rows.
    ratios = (np.nansum((target - shifts) ** 2, axis=0) / variance + 4) / (n_spare + 4)
    of_mean = (shifts / _noise(source, target)) ** 2 / ratios.clip(min=1)
    kurtosis = (_means(source**4) / variance**2).clip(min=3)
    of_spread = np.log(ratios) ** 2 * n_spare / (kurtosis - 1)
    limit = chdtri(1, FALSE_SHIFT_CHANCE / (2 * source.shape[1]))
    is_shared = ~np.isnan(source).all(axis=0) & ~np.isnan(target).all(axis=0)
    evidence = np.maximum(of_mean, of_spread) / limit * is_shared
    return evidence, ratios ** ((1 - 1 / of_spread.clip(min=1)) / 2)


def _knots(source: Floats, target: Floats) -> Floats:
    parts = [part[~np.isnan(part)] for part in (source, target)]
    n_rows = min(map(len, parts))
    if n_rows < 3 * _ROWS_PER_KNOT:
        return np.array([[part.mean()] for part in parts])
    tail = MIN_IDENTITIES / n_rows  # A knot further out would follow single rows.
    ranks = np.linspace(tail, 1 - tail, min(n_rows // _ROWS_PER_KNOT, _MAX_KNOTS) + 1)
    return np.stack([np.quantile(part, ranks, method="hazen") for part in parts])
