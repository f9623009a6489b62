"""A risk is how much better an attack does on training identities than on held-out ones."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from sdv_bitshift.arrays import Flags, Floats

FALSE_ALARMS = 0.005
"""For each of the five risks, so that all five accuse innocent rows under once in 40 times."""


class Rate(NamedTuple):
    share: float
    n_trials: float
    """As many independent trials as would give the same variance."""

    @classmethod
    def of(cls, hits: Floats, trials: Floats) -> Self:
        """From each identity's counts. One identity's trials are not independent (Kish, 1965)."""
        n_trials, n_identities = float(trials.sum()), float(np.count_nonzero(trials))
        share = float(hits.sum() / n_trials) if n_trials else 0.0
        variance = ((hits - share * trials) ** 2).sum() / max(n_trials, 1) ** 2
        effective = share * (1 - share) / variance if variance else n_identities
        return cls(share, min(effective, n_trials))

    def margins(self, alpha: float) -> tuple[float, float]:
        """How far Jeffreys' interval reaches below and above, with ``alpha`` beyond each end."""
        hits = self.share * self.n_trials
        low, high = stats.beta.ppf([alpha, 1 - alpha], hits + 0.5, self.n_trials - hits + 0.5)
        return max(self.share - low, 0), max(high - self.share, 0)


@dataclass(frozen=True)
class Risk:
    attack: str
    training: float
    control: float
    low: float
    high: float
    limit: float
    """The largest risk that is tolerated."""
    columns: tuple[str, ...] = ()
    needs_like_rows: bool = True
    """Whether held-out rows from another time or place would raise a false alarm."""

    @classmethod
    def of_rates(
        cls, attack: str, training: Rate, control: Rate, limit: float, n_attacks: int
    ) -> Self:
        """The interval is Newcombe's (1998), with Bonferroni's correction for ``n_attacks``."""
        alpha, gap = FALSE_ALARMS / n_attacks, training.share - control.share
        (below, above), (under, over) = training.margins(alpha), control.margins(alpha)
        low, high = gap - np.hypot(below, over), gap + np.hypot(above, under)
        return cls(attack, training.share, control.share, low, high, limit)

    @classmethod
    def of_scores(
        cls, attack: str, members: Floats, others: Floats, limit: float, n_attacks: int
    ) -> Self:
        """The AUROC of the scores against 0.5, with the Mann-Whitney test's standard error."""
        n, m = len(members), len(others)
        ranks = stats.rankdata(np.append(members, others))
        auroc = (ranks[:n].mean() - (n + 1) / 2) / m
        error = np.sqrt(ranks.var() / (n * m * (n + m - 1)))
        margin = stats.norm.isf(FALSE_ALARMS / n_attacks) * error
        return cls(attack, auroc, 0.5, auroc - 0.5 - margin, auroc - 0.5 + margin, limit)

    @property
    def value(self) -> float:
        return self.training - self.control

    @property
    def is_found(self) -> bool:
        """Whether the risk is both beyond chance and over its limit."""
        return bool(self.low > 0 and self.value > self.limit)


def rates_by_side(
    hits: Floats, trials: Floats, members: Flags, controls: Flags
) -> tuple[Rate, Rate]:
    return Rate.of(hits[members], trials[members]), Rate.of(hits[controls], trials[controls])
