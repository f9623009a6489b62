"""The likelihood of candidate rows: as they were drawn for a condition, and as free rows."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.combinations import combinations_within
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.distribution import Distributions, class_probabilities
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.sampling.conditions import find_unlawful
from sdv_bitshift.sampling.loop import Given
from sdv_bitshift.sampling.ranges import Marginal, Ranges, are_in_ranges
from sdv_bitshift.table.fields.field import Residual, Roundness
from sdv_bitshift.table.layout import Layout

N_BINS = 10
"""Enough to fix a mean rank."""
_PROBING_ROWS = 10_000
_LEAST_LIFT = 0.05
"""So that a head which knows little of the row rules no part of a range out."""
_FINEST_STEP = 0.01
"""Of a residual's spread. The chance of a narrower stretch is lost in float32."""
_LEAST_DENSITY = 1e-4
"""In each spread, falling off beyond the range. With none, a condition out there could not
rank its candidates."""


def class_bins(layout: Layout, field: int, n_bins: int) -> Ints:
    """For each class and last for none: a bin of its own, or a number's stretch of ranks."""
    bins = np.arange(len(layout.codecs[field].class_shares))
    if codec := layout.numbers.get(field):
        bins = (codec.class_ranks[:-1] * n_bins).astype(np.int64)
    return np.append(bins + 1, 0)


class Candidates(Proposal):
    """Rows that keep track of their probability ``q``, up to the last field of the condition.

    ``tilts`` are factors on fields' classes. With ``records``, ``odds`` keeps for each field the
    rows that drew it, and what each of its classes' probability was there, but for the tilt.
    """

    def __init__(
        self,
        conditionals: Conditionals,
        corrections: Corrections,
        given: Given,
        n_rows: int,
        rng: np.random.Generator,
        ranges: Ranges,
        tilts: dict[int, Floats],
        *,
        records: bool = False,
    ) -> None:
        super().__init__(conditionals, corrections, given, n_rows, rng)
        self._ranges, self._tilts = ranges, tilts
        self._turns, self._records = conditionals.plan.turns, records
        self._log_q, self._drawn = np.zeros(n_rows), dict[int, Flags]()
        self.odds: dict[int, tuple[Ints, np.ndarray]] = {}
        self._remaining = self.turns()

    def weigh(self, *, ranges_first: bool) -> Floats:
        """Draw until ``p`` and ``q`` agree on all that is left. Returns ``log(p / q)``.

        Without ``ranges_first``, a column with a range is drawn at its turn, and may miss it.
        """
        ranged = self._layout.unlinked.intersection(self._ranges if ranges_first else ())
        ahead = sorted(ranged, key=self._turns.__getitem__)
        for column in sorted(ahead, key=lambda column: not self._sources(column)):
            # Where its sources are held too, a column that they give will often fit as it comes.
            if self._sources(column).isdisjoint([*self._ranges, *self._given]):
                self._draw_ahead(column)
        while not self.known.issuperset(self._prefix()) and self.valid.any():
            self._unmask_scored(next(self._remaining))
        self.valid &= are_in_ranges(self.cells, self._ranges)
        if self._ranges:  # Values that were drawn ahead may break a rule between them.
            given = {field: self.cells[field] for field in self._given}
            self.valid &= ~find_unlawful(self._layout, given, len(self.valid))
        logs = self._log_p() - self._log_q if self._given and self.valid.any() else -self._log_q
        return np.where(self.valid & np.isfinite(logs), logs, -np.inf)

    def bins(self) -> Iterator[Ints]:
        """Of each field that is drawn so far."""
        for field in sorted(self.known):
            yield class_bins(self._layout, field, N_BINS)[self.classes(field)]

    def finish(self, rows: Ints) -> tuple[Floats, Flags]:
        """Go on with these rows alone, as free rows would."""
        self.cells = self._rows.cells = self.cells[:, rows]
        self.valid, self._classes, self._tilts = self.valid[rows], {}, {}
        self._states = self._states[self._conditionals.hardware.tensor(rows)]
        for field in self._remaining if self.valid.any() else ():
            self.unmask(field)
        return self.cells, self.valid

    def _prefix(self) -> list[int]:
        last = max(self._turns[field] for field in self.known.union(self._ranges))
        return self._conditionals.plan.order[: last + 1]

    def _sources(self, column: int) -> set[int]:
        own = (e for e in self._layout.equations_of[column] if e.columns[-1] == column)
        return {source for equation in own if not equation.moves for source in equation.sources}

    def _unmask_scored(self, field: int) -> None:
        rows, known, tilt = self.open_rows(field), set(self.known), self._tilts.get(field, 1.0)
        hardware = self._conditionals.hardware
        distributions = self.distributions(field, rows).kept(hardware) if len(rows) else None
        self.unmask(field, distributions)
        if distributions:
            self._drawn[field] = np.bincount(rows, minlength=len(self.valid)) > 0
            factors = self._weights(field, rows, known, self._ranges)
            if self._given or field in self._tilts or field in self._layout.combinations:
                self._log_q[rows] += self._score(distributions, field, rows, known, factors, tilt)
                if not self._given:  # A free row would have seen the same, so p needs no pass.
                    free = self._weights(field, rows, known, {})
                    self._log_q[rows] -= self._score(distributions, field, rows, known, free, 1.0)
            if self._records:
                power = np.float32(self._corrections.powers[field])
                odds = class_probabilities(distributions).cpu().numpy() ** power
                self.odds[field] = rows, factors * (1 if self._is_counted(field, known) else odds)

    def _draw_ahead(self, column: int) -> None:
        """A column with a range gets its value first, and then counts as given."""
        layout, rows = self._layout, self.open_rows(column)
        marginal, shares = (
            Marginal(layout, column, self._ranges[column]),
            layout.codecs[column].class_shares,
        )
        cells = self.cells[column].copy()
        odds: Floats = np.tile(marginal.class_shares, (len(rows), 1))
        if len(rows):
            # The head of a column that equations give has learned only from the other rows.
            if self.known and not self._sources(column):
                heads = class_probabilities(self.distributions(column, rows)).cpu().numpy()
                odds *= heads / shares + _LEAST_LIFT
            self.odds[column] = rows, odds
            odds = odds * self._tilts.get(column, 1.0)
            above: Floats = odds.cumsum(axis=1)
            wanted: Floats = self._rng.random((len(rows), 1)) * above[:, -1:]
            classes: Ints = (above[:, :-1] <= wanted).sum(axis=1)
            cells[rows] = marginal.decode(classes, self._rng)
            own: Floats = odds[np.arange(len(rows)), classes] / above[:, -1]
            self._log_q[rows] += np.log(own * shares[classes] / marginal.class_shares[classes])
            self._drawn[column] = np.bincount(rows, minlength=len(cells)) > 0
        self._give({column: cells})

    def _log_p(self) -> Floats:
        """Of the known fields, each given those that come before it in a free row."""
        conditionals, layout, n_rows = self._conditionals, self._layout, len(self.valid)
        states, logs = conditionals.blank(n_rows), np.zeros(n_rows)
        solved, known, differences = layout.solved_rows(self.cells.__getitem__), set[int](), {}
        fresh = [field for field in self.known if self._turns[field] < 0]
        for field in self._prefix():
            for earlier in sorted(set(fresh) - known):
                conditionals.reveal(states, earlier, self.cells[earlier])
            known.update(fresh)
            is_drawn = ~solved.get(field, np.zeros(n_rows, dtype=bool))
            if len(rows := np.flatnonzero(is_drawn & self._are_rounded(field))):
                logs[rows] += self._log_rounded(states, field, rows, known)
                logs[rows] += self._log_slopes(field)[rows]
                is_drawn[rows] = False
            if len(rows := np.flatnonzero(is_drawn)):
                own = states if is_drawn.all() else states[conditionals.hardware.tensor(rows)]
                distributions = conditionals.distributions(own, field)
                factors = self._weights(field, rows, known, {})
                logs[rows] += self._score(distributions, field, rows, known, factors, 1.0)
            logs += self._log_chance_ties(field)
            if (difference := is_drawn * 1 - self._drawn.get(field, False)).any():
                differences[field] = difference
            fresh = conditionals.plan.revealed_with(field)
        # Where only one of p and q draws a field, its density within its class does not cancel.
        for field, difference in differences.items():
            logs += difference * layout.codecs[field].log_densities(self.cells[field])
            if isinstance(layout.derived.get(field), Roundness):
                logs -= difference * np.log(self._chances_of_roundness(field))
            if field not in self._given and difference.max() > 0:
                logs += (difference > 0) * self._log_slopes(field)
        return logs

    def _chances_of_roundness(self, field: int) -> Floats:
        """That a number which was drawn ahead, in its class, is as round as it is."""
        layout, column = self._layout, self._layout.derived[field].column
        codec, cells = layout.numbers[column], np.full((len(self.cells), _PROBING_ROWS), np.nan)
        cells[column] = layout.round(column, codec.quantiles(self._rng.random(_PROBING_ROWS)))
        kinds = layout.codecs[field].classes(layout.derive(field, cells))
        counts = np.ones((len(codec.class_shares), len(layout.codecs[field].class_shares)))
        np.add.at(counts, (codec.classes(cells[column]), kinds), 1)
        return (counts / counts.sum(1, keepdims=True))[self.classes(column), self.classes(field)]

    def _log_chance_ties(self, field: int) -> Floats | float:
        """A given number that happens to be tied is certain: per unit, one over its step."""
        derived = self._layout.derived.get(field)
        if not (isinstance(derived, Residual) and derived.is_tie and derived.column in self._given):
            return 0.0
        if not (codec := self._layout.numbers.get(derived.column)):
            return 0.0
        is_hit = ~(np.isnan(self.cells[field]) | self._drawn.get(field, False))
        return -np.log(codec.resolution) * is_hit

    def _are_rounded(self, field: int) -> Flags:
        """The rows in which a residual was not drawn, but read off a column that is rounded."""
        layout, derived = self._layout, self._layout.derived.get(field)
        is_residual = isinstance(derived, Residual) and {field, derived.column} <= {*layout.numbers}
        return ~(np.isnan(self.cells[field]) | self._drawn.get(field, False)) & is_residual

    def _log_rounded(self, states: Tensor, field: int, rows: Ints, known: set[int]) -> Floats:
        """The log density of such a residual, over all that would round to the same value."""
        layout, conditionals, cells = self._layout, self._conditionals, self.cells[field, rows]
        derived, codec = layout.derived[field], layout.numbers[field]
        assert isinstance(derived, Residual)
        step = np.full(len(rows), layout.numbers[derived.column].resolution)
        if derived.equation.target.function == "log":
            step /= self.cells[derived.column, rows]
        step = step.clip(min=_FINEST_STEP * codec.spread)
        chances = conditionals.chances(
            conditionals.distributions(states[conditionals.hardware.tensor(rows)], field),
            field,
            codec.ranks_of(cells - step / 2, cells + step / 2),
            self._weights(field, rows, known, {}),
            float(self._corrections.powers[field]),
        )
        beyond = np.abs(cells - cells.clip(codec.lows[0], codec.highs[-1])) / codec.spread
        least = _LEAST_DENSITY / codec.spread * np.exp(-beyond.clip(max=100))
        return np.log(np.maximum(chances / step, least))

    def _log_slopes(self, field: int) -> Floats:
        """The Jacobian of a number that was solved from what it helps to give. A gap has none."""
        return np.nan_to_num(np.log(self._slopes(field))) * ~np.isnan(self.cells[field])

    def _slopes(self, field: int) -> Floats:
        """By the chain rule, down to a column that was given or drawn. NaN where there is none."""
        layout, slopes = self._layout, np.full(len(self.valid), np.nan)
        for equation in layout.equations_of[field] if field in layout.numbers else []:
            if (target := equation.columns[-1]) != field and target in layout.numbers:
                cells, index = self.cells[equation.columns], equation.columns.index(field)
                before, step = equation.solve(cells, index), layout.numbers[target].resolution
                cells[-1] += step
                own = np.abs(equation.solve(cells, index) - before) / step
                if equation.columns[0] not in layout.derived:
                    # No value of an exact formula stands for less than one step of its source.
                    own = own.clip(min=layout.numbers[field].resolution / step)
                if target not in self._given:
                    own *= np.where(self._drawn.get(target, False), 1, self._slopes(target))
                slopes = np.where(np.isnan(slopes) & (own > 0), own, slopes)
        return slopes

    def _weights(self, field: int, rows: Ints, known: set[int], ranges: Ranges) -> np.ndarray:
        """What the network's probabilities of the classes are multiplied by."""
        if not (combination := self._layout.combinations.get(field)):
            factors, keys = self._factors(field, rows, known)
            return factors[keys] if len(factors) > 1 else factors
        options = np.flatnonzero(combinations_within(combination.link, ranges))
        return combination.class_weights(self.cells, known, options) + 1e-12

    def _score(
        self,
        distributions: Distributions,
        field: int,
        rows: Ints,
        known: set[int],
        factors: np.ndarray,
        tilt: Floats | float,
    ) -> Floats:
        """The log likelihood. That of a combination leaves out its count, which cancels."""
        layout, cells = self._layout, self.cells[field, rows]
        score = self._conditionals.log_likelihoods
        if not (combination := layout.combinations.get(field)):
            power, bounds = float(self._corrections.powers[field]), self.bounds(field, rows, known)
            return score(distributions, field, cells, factors * tilt, power, bounds)
        own = factors[rows, classes := combination.codec.classes(cells)]
        if self._is_counted(field, known):
            tilted: Floats = factors * tilt
            return np.log(tilted[rows, classes] / own / tilted.sum(axis=1))
        return score(distributions, field, cells, factors * tilt) - np.log(own)
