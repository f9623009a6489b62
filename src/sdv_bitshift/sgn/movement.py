"""Move the source's numbers to where the representative rows have them.

A shift usually starts in a few columns, which the others follow as they did in the source. So the
column that differs most is moved, the rest are regressed on it, and the search goes on among what
is left unexplained, until that looks like chance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from sdv_bitshift.table.formats import Floats, Ints

FALSE_SHIFT_CHANCE = 0.05
_ROWS_PER_KNOT = 15
_MAX_KNOTS = 30


@dataclass(frozen=True)
class _Step:
    place: int
    slopes: Floats
    """How far each free column follows this one."""
    shifts: Floats
    """By label."""
    knots: Floats
    """``(2, n_knots)``: residuals in the source, and those of the same rank in the target."""
    stretch: float

    def change(self, residuals: Floats, labels: Ints) -> Floats:
        inside = residuals.clip(self.knots[0, 0], self.knots[0, -1])
        moved = np.interp(inside, *self.knots) + (residuals - inside) * self.stretch
        return moved + self.shifts[labels] - residuals


@dataclass(frozen=True)
class Movement:
    means: Floats
    """``(n_labels, n_free)``, in the source."""
    steps: list[_Step]

    @classmethod
    def learn(
        cls, source: Floats, source_labels: Ints, target: Floats, labels: Ints, n_labels: int
    ) -> Self:
        """``source`` and ``target`` are levels. The source has each of the target's labels."""
        means = _label_means(source, source_labels, n_labels)[0]
        source, target = source - means[source_labels], target - means[labels]
        steps: list[_Step] = []
        is_open = np.ones(source.shape[1], dtype=bool)
        while is_open.any():
            evidence, shifts, stretches = _compare(source, target, labels, n_labels)
            place = int(np.argmax(evidence * is_open))
            if evidence[place] * is_open[place] <= 1:
                break
            is_open[place] = False
            own, theirs = source[:, place], target[:, place] - shifts[labels, place]
            cause = np.nan_to_num(own)
            slopes = cause @ np.nan_to_num(source) / (cause**2 @ ~np.isnan(source) + 1e-9) * is_open
            slopes[place] = 1
            steps.append(
                _Step(place, slopes, shifts[:, place], *_knots(own, theirs, stretches[place]))
            )
            source = source - np.outer(cause, slopes)
            target = target - np.outer(np.nan_to_num(theirs) + shifts[labels, place], slopes)
        return cls(means, steps)

    def changes(self, levels: Floats, labels: Ints) -> Floats:
        """What to add to these source rows' levels."""
        residuals, changes = levels - self.means[labels], np.zeros_like(levels)
        for step in self.steps:
            cause = np.nan_to_num(residuals[:, step.place])
            changes += np.outer(step.change(cause, labels), step.slopes)
            residuals -= np.outer(cause, step.slopes)
        return changes


def _label_means(levels: Floats, labels: Ints, n_labels: int) -> tuple[Floats, Floats]:
    """The means and counts of the cells that are present, each ``(n_labels, n_free)``."""
    members = (labels == np.arange(n_labels)[:, None]).astype(float)
    counts = members @ ~np.isnan(levels)
    return members @ np.nan_to_num(levels) / counts.clip(min=1), counts


def _compare(
    source: Floats, target: Floats, labels: Ints, n_labels: int
) -> tuple[Floats, Floats, Floats]:
    """For each column: evidence, which is 1 at the limit of chance; shifts by label; stretch."""
    means, counts = _label_means(target, labels, n_labels)
    n_source, n_target = (~np.isnan(source)).sum(0).clip(min=1), counts.sum(0).clip(min=1)
    n_held = (counts > 0).sum(0)
    n_spare = counts.sum(0) - n_held
    squares = np.nan_to_num(source) ** 2
    variance = squares.sum(0) / n_source + 1e-9
    own_variance = (np.nansum((target - means[labels]) ** 2, 0) + 4 * variance) / (n_spare + 4)
    noise = np.maximum(variance, own_variance) * (1 + n_target / n_source)
    overall = (counts * means).sum(0) / n_target
    of_overall = n_target * overall**2 / noise
    of_labels = (counts * (means - overall) ** 2).sum(0) / noise
    kurtosis = ((squares**2).sum(0) / n_source / variance**2).clip(min=3)
    of_spread = np.log(own_variance / variance) ** 2 * n_spare / (kurtosis - 1)
    chance, freedom = FALSE_SHIFT_CHANCE / (3 * source.shape[1]), (n_held - 1).clip(min=1)
    evidence = np.maximum(
        np.maximum(of_overall, of_spread) / chdtri(1, chance), of_labels / chdtri(freedom, chance)
    )
    # Each difference is shrunk as far as it looks like noise. Between labels, that is the variance
    # of their true shifts, in units of the noise in one row.
    between = (of_labels - freedom).clip(min=0) * n_held / (n_target * freedom)
    trust = counts * between / (counts * between + 1)
    centre = overall * (1 - 1 / of_overall.clip(min=1))
    stretches = (own_variance / variance) ** ((1 - 1 / of_spread.clip(min=1)) / 2)
    return evidence * (counts.sum(0) > 0), centre + trust * (means - overall), stretches


def _knots(source: Floats, target: Floats, stretch: float) -> tuple[Floats, float]:
    source, target = source[~np.isnan(source)], target[~np.isnan(target)]
    n_knots = min(len(target) // _ROWS_PER_KNOT, _MAX_KNOTS)
    if n_knots < 3 or len(source) < len(target):
        return np.zeros((2, 1)), stretch
    edge = 1.5 / len(target)
    ranks = np.linspace(edge, 1 - edge, n_knots + 1)
    return np.stack(
        [np.quantile(part, ranks, method="hazen") for part in (source, target)]
    ), stretch
