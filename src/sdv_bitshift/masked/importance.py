"""Make rows that are drawn for a condition follow the model's own free rows, filtered.

The network is told the given values from the start, but it knows a late field from the earlier
ones far better than the other way round. So such rows are only candidates, from a distribution
``q``. A few are drawn for each wanted row, up to the last given field, and weighed by the free
model ``p``. Priority sampling (Duffield, Lund and Thorup, 2007) then keeps each with a probability
in proportion to ``p / q``, and none twice. For a condition that many rows share, pilot runs first
move ``q`` towards ``p``, by the cross-entropy method (Rubinstein, 1997), and the choice is balanced
on every column, so that few candidates will do.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.matching import Matcher
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.weights import Candidates, class_bins
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Given, Report
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.raking import class_factors

_PASSES, _LEFT_BY_PILOTS = 4.4, 0.8
"""A row can afford candidates that cost this many whole rows, or this share after pilot runs."""
_SURPLUS, _MAX_CANDIDATES = 1.4, 12
"""Within that, a row gets this many effective ones, from no more than so many."""
_LEAST_EFFECTIVE, _POOR_EFFECTIVE = 0.5, 0.45
"""For a row, whatever they cost: with fewer than the second, the rows would be wrong."""
_PILOT_ROWS, _LEAST_PILOTED = 2_000, 300
"""Fewer rows than the second of these get plenty of candidates for the price of a pilot run."""
_PILOT_CONDITIONS, _MAX_STRATA, _NUMBER_STRATA = 100, 12, 3
"""Small groups that are alike share pilot runs, in which so many have twenty candidates each."""
_MAX_PILOTS, _GOOD_SHARE = 3, 0.6
"""Pilot runs go on until this share of their rows is effective."""
_TILT_PRIOR = 10
"""Effective rows. A class that is expected in fewer is hardly tilted."""
_BALANCING_ROUNDS = 6
"""More would rank candidates by their bins alone."""
_EXACT_COST = 1.4
"""As a share of what can be afforded: about five whole rows."""
_CHEAP_YIELD, _LOWEST_YIELD = 0.3, 0.03
"""Matching costs less than weights where this share of the free rows is of use. Down to the
second, it is still better than poor weights."""
_MAX_HELD_ROWS = 60_000
"""Bounds the memory that the candidates' distributions take, to about 100 MB."""


def needs_weights(plan: Plan, given: Collection[int]) -> bool:
    """Not if the given fields come first anyway, or lie in the link that does."""
    turns = set(map(plan.turns.__getitem__, given)) - {-1}
    return not (turns <= {0} or set(plan.order[: max(turns) + 1]) <= set(given))


def balance(logs: Floats, bins: Iterable[Ints], n_wanted: int) -> Floats:
    """Log weights under which the rows that are kept have each bin's weighted share.

    No candidate is kept twice, so like ones must stand in for one that is worth several.
    """
    if not np.isfinite(logs).any():
        return logs
    weights = n_wanted * softmax(logs)
    margins = [(own, np.bincount(own, weights)) for own in bins]
    for own, totals in margins * _BALANCING_ROUNDS:
        weights *= ((totals + 1) / (np.bincount(own, weights.clip(max=1)) + 1))[own].clip(max=2)
    return np.where(np.isfinite(logs), np.log(weights + 1e-300), logs)


class _Steering(NamedTuple):
    tilts: dict[int, Floats]
    ranges_first: bool
    per_row: float
    """The candidates for each wanted row."""
    effective_rows: float = np.inf
    """What those are worth, where a pilot run has measured it."""
    cost: float = 1.0
    """As a share of what can be afforded."""


@dataclass(frozen=True)
class ImportanceSampler:
    conditionals: Conditionals
    corrections: Corrections
    ranges: Ranges
    rng: np.random.Generator

    def propose(
        self, given: Given, n_rows: int, report: Report, matcher: Matcher | None = None
    ) -> tuple[Floats, Flags]:
        """The ``matcher`` serves first where weights would rest on few effective candidates."""
        codes = [pd.factorize(own)[0] + 1 for own in given.values()]
        groups = join_all([np.zeros(n_rows, dtype=np.int64), *codes])
        cells = np.empty((len(self.conditionals.plan.layout.fields), n_rows))
        valid = np.empty(n_rows, dtype=bool)

        def unmatched(rows: Ints, least_yield: float) -> Ints:
            if not (matcher and given and len(rows)):
                return rows
            own = {field: values[rows] for field, values in given.items()}
            cells[:, rows], valid[rows] = matcher(own, least_yield)
            report(int(valid[rows].sum()))
            return rows[~valid[rows]]

        for all_rows, steering in self._parts(
            given, groups, unmatched(np.arange(n_rows), _CHEAP_YIELD)
        ):
            if steering.effective_rows < (1 if self._are_solved(given) else _POOR_EFFECTIVE):
                all_rows = unmatched(all_rows, _LOWEST_YIELD)
            n_parts = int(len(all_rows) * steering.per_row) // _MAX_HELD_ROWS + 1
            for rows in filter(len, np.array_split(all_rows, n_parts)):
                repeated = np.resize(rows, max(int(steering.per_row * len(rows)), MIN_RETRY_ROWS))
                candidates = self._candidates(given, repeated, steering.tilts)
                logs = candidates.weigh(ranges_first=steering.ranges_first)
                if groups[rows[0]] == groups[rows[-1]]:
                    logs = balance(logs, candidates.bins(), len(rows))
                priorities = logs + self.rng.exponential(size=len(repeated))
                chosen = self._choose(priorities, groups[repeated], groups[rows])
                cells[:, rows], valid[rows] = candidates.finish(chosen)
                report(len(rows))
        return cells, valid

    def _parts(self, given: Given, groups: Ints, left: Ints) -> Iterator[tuple[Ints, _Steering]]:
        """The rows that are ``left``, in the order of their groups."""
        # More groups than this would spend longer on pilot runs than on their rows.
        least = max(_LEAST_PILOTED, min(len(left) / 20, _PILOT_ROWS))
        is_piloted = np.bincount(groups[left]) >= least
        for group in np.flatnonzero(is_piloted):
            rows = left[groups[left] == group]
            tried = [self._pilot(given, rows[:1], ranges_first=True)]
            if self._are_solved(self.ranges) or (self.ranges and tried[0].effective_rows < 1):
                tried.append(self._pilot(given, rows[:1], ranges_first=False))
                # A solved column's weights are approximate. Drawn in turn, it needs none.
                tried = tried[1:] if tried[1].cost <= _EXACT_COST else tried
            yield rows, min(tried, key=lambda own: (own.cost, -own.effective_rows))
        left = left[~is_piloted[groups[left]]]
        left = left[np.argsort(groups[left], kind="stable")]
        per_row, strata = self._affordable(given, ranges_first=True), self._strata(given, left)
        is_large = np.bincount(strata) >= max(least, len(left) / _MAX_STRATA)
        for stratum in np.flatnonzero(is_large):
            examples = self.rng.choice(rows := left[strata == stratum], _PILOT_CONDITIONS)
            pilot = self._pilot(given, examples, ranges_first=True)
            yield (
                rows,
                _Steering(
                    pilot.tilts, True, per_row, pilot.effective_rows * per_row / pilot.per_row
                ),
            )
        if len(rows := left[~is_large[strata]]):
            yield rows, _Steering({}, True, per_row)

    def _strata(self, given: Given, rows: Ints) -> Ints:
        """Conditions that are alike in their latest field, which the network heeds the least."""
        if not given:
            return rows * 0
        plan = self.conditionals.plan
        last = max(given, key=plan.turns.__getitem__)
        return class_bins(plan.layout, last, _NUMBER_STRATA)[
            plan.layout.codecs[last].classes(given[last][rows])
        ]

    def _affordable(self, given: Given, *, ranges_first: bool) -> float:
        """Candidates for each row. With nothing given, one pass both draws and weighs them."""
        plan, n_passes = self.conditionals.plan, 1 + bool(given or ranges_first)
        n_turns = 1 + max(map(plan.turns.__getitem__, [*given, *self.ranges]))
        costs = 1 + np.isin(plan.order, plan.numbers)  # A number's Gaussians double its cost.
        return min(_PASSES * costs.sum() / (n_passes * costs[:n_turns].sum()), _MAX_CANDIDATES)

    def _pilot(self, given: Given, rows: Ints, *, ranges_first: bool) -> _Steering:
        """With tilts that give each class its weighted share. These rows all weigh the same."""
        tilts, share, hit_rate = dict[int, Floats](), 1e-9, 1e-9
        for _ in range(_MAX_PILOTS):
            pilot = self._candidates(given, np.resize(rows, _PILOT_ROWS), tilts, records=True)
            if not np.isfinite(logs := pilot.weigh(ranges_first=ranges_first)).any():
                break
            weights = softmax(logs.clip(min=-1e30).reshape(-1, len(rows)), axis=0).ravel()
            weights *= np.isfinite(logs)
            weights /= weights.sum()
            share, hit_rate = 1 / (weights @ weights) / _PILOT_ROWS, np.isfinite(logs).mean()
            # Drawn in turn, such a column just hits or misses. Tilts would lose the rare hits.
            if not ranges_first and self._are_solved(self.ranges):
                break
            # A few huge weights say which way to go, but not how far.
            weights = weights.clip(max=1 / _PILOT_ROWS**0.5)
            tilts = {
                field: self._tilt(pilot.classes(field)[drawn], odds, weights[drawn], share)
                for field, (drawn, odds) in pilot.odds.items()
                if weights[drawn].any()
            }
            tilts = {field: tilt for field, tilt in tilts.items() if np.ptp(tilt)}
            if share >= _GOOD_SHARE or not tilts:
                break
        affordable = _LEFT_BY_PILOTS * self._affordable(given, ranges_first=ranges_first)
        per_row = self._n_candidates(affordable, share, hit_rate)
        return _Steering(tilts, ranges_first, per_row, per_row * share, per_row / affordable)

    def _n_candidates(self, affordable: float, share: float, hit_rate: float) -> float:
        """For each row, where these shares of them are effective, and meet the condition."""
        needed = max(_SURPLUS / hit_rate, _LEAST_EFFECTIVE / share)
        return min(max(min(_SURPLUS / share, affordable), needed), _MAX_CANDIDATES)

    def _are_solved(self, columns: Collection[int]) -> bool:
        """Whether an equation gives any of them."""
        layout = self.conditionals.plan.layout
        return any(e.columns[-1] in columns and not e.moves for e in layout.equations)

    def _tilt(self, classes: Ints, odds: np.ndarray, weights: Floats, share: float) -> Floats:
        rows = repeat_by(weights, len(weights), self.rng)
        totals = np.bincount(classes[rows].clip(min=0), minlength=odds.shape[1]).astype(np.float64)
        odds = odds[rows] + 1e-20
        odds /= odds.sum(axis=1, keepdims=True)
        # As James and Stein would shrink it: tilts that are only noise spoil the weights.
        expected = odds.sum(axis=0) + 1 / share
        chi_square = share * ((totals + 1 / share - expected) ** 2 / expected).sum()
        kept = max(1 - (1 - 1 / (share * expected)).sum() / (chi_square + 1e-9), 0)
        return class_factors(odds, totals, prior=_TILT_PRIOR / share**0.5, limit=30) ** kept

    def _candidates(
        self, given: Given, rows: Ints, tilts: dict[int, Floats], *, records: bool = False
    ) -> Candidates:
        own = {field: cells[rows] for field, cells in given.items()}
        network = self.conditionals, self.corrections
        return self._kind()(*network, own, len(rows), self.rng, self.ranges, tilts, records=records)

    def _kind(self) -> Callable[..., Candidates]:
        return Candidates

    def _choose(self, priorities: Floats, groups: Ints, wanted: Ints) -> Ints:
        """For the sorted groups that are ``wanted``, their foremost candidates, in random order."""
        ranked: Ints = np.lexsort([-priorities, groups])
        ordered: Ints = groups[ranked]
        starts: Ints = np.searchsorted(ordered, ordered)
        ends: Ints = starts + np.bincount(wanted)[ordered]
        chosen: Ints = self.rng.permutation(ranked[np.arange(len(ranked)) < ends])
        order: Ints = groups[chosen].argsort(kind="stable")
        return chosen[order]
