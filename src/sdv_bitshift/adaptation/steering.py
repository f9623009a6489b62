"""Rows of a new domain for one rare condition.

The source model is asked for the rows that could come to meet it. Each is carried over as a free
row would be, and counts only if it then does. The model's importance sampler learns which do.
"""

import numpy as np

from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.arrays import Floats
from sdv_bitshift.sampling.ranges import Marginal, Range, Ranges, are_in_ranges
from sdv_bitshift.table.draws import repeat_by

_PROBING_ROWS = 4_000
_NEIGHBOURS, _MARGIN = 30, 0.1
"""The probing rows on each side of a range, and a share of their span, bound its source values."""
_MIXES_PER_ROW = 50
"""About what five free rows cost."""


class Steering:
    """``ranges`` hold the whole condition, single values too."""

    def __init__(self, domain: Adaptation, ranges: Ranges, rng: np.random.Generator) -> None:
        self._domain, self._ranges, self._rng, space = domain, ranges, rng, domain.space
        self._carried = domain.carried_shares
        self._mixed = domain.shares / domain.shares.sum() - self._carried
        if (label := space.class_column) is not None and label in ranges:
            self._mixed *= ranges[label].contains(space.classes)
        self._mixing_yield = self._mix(_PROBING_ROWS).shape[1] / _PROBING_ROWS
        self._asked, carrying_yield = dict[int, Range](), 0.0
        if (source := domain.typical[0]).size:
            carried, valid = domain.finished
            is_hit = valid & are_in_ranges(carried, ranges)
            # Half a row stands for those that are too rare to turn up.
            carrying_yield = max(float(is_hit.sum()), 0.5) / len(is_hit)
            sources = {c: self._source_range(c, source[c], carried[c]) for c in ranges}
            self._asked = {column: allowed for column, allowed in sources.items() if allowed}
        self._of_mixes = self._mixed.sum() * self._mixing_yield
        self.share = self._of_mixes + self._carried.sum() * carrying_yield
        """Of the free rows, about this many meet the condition."""

    def draw(self, n_rows: int) -> Floats:
        """Up to so many rows that meet the condition, in random order."""
        n_mixed = int(self._rng.binomial(n_rows, self._of_mixes / (self.share or 1)))
        mixes, n_affordable = self._mix(0), int(self._mixing_yield * _MIXES_PER_ROW * n_rows) + 1
        while (n_missing := min(n_mixed, n_affordable) - mixes.shape[1]) > 0:
            n_tried = np.clip(n_missing / self._mixing_yield, _PROBING_ROWS, 25 * _PROBING_ROWS)
            mixes = np.hstack([mixes, self._mix(int(n_tried))[:, :n_missing]])
        cells = np.hstack([mixes, self._draw_carried(n_rows - n_mixed)])
        return self._rng.permutation(cells, axis=1)

    def _mix(self, n_rows: int) -> Floats:
        """Those of so many mixes that meet the condition."""
        domain, rng = self._domain, self._rng
        if not (n_rows and self._mixed.any()):
            return domain.rows[:, :0]
        cells = domain.mixer.mix(domain.pick_rows(repeat_by(self._mixed, n_rows, rng), rng), rng)
        valid = domain.acceptance.settle(cells, (), insist=False)
        return cells[:, valid & are_in_ranges(cells, self._ranges)]

    def _draw_carried(self, n_rows: int) -> Floats:
        domain = self._domain
        if not (n_rows and self._carried.any()):
            return domain.rows[:, :0]
        values = {column: allowed.only_cell for column, allowed in self._asked.items()}
        given = {c: np.full(n_rows, value) for c, value in values.items() if value is not None}
        ranges = {c: own for c, own in self._asked.items() if c not in given}
        cells, valid = domain.model.source.propose_weighted(
            given, ranges, n_rows, self._weigh, domain.hardware, self._rng
        )
        return cells[: len(domain.rows), valid]

    def _weigh(self, source: Floats) -> tuple[Floats, Floats]:
        domain = self._domain
        cells, valid = domain.finish(domain.carry(source, self._rng), self._rng)
        return cells, (valid & are_in_ranges(cells, self._ranges)) * domain.odds(source)

    def _source_range(self, column: int, before: Floats, after: Floats) -> Range | None:
        """What the source must have in a column for the row to meet its range. None is anything."""
        layout, allowed = self._domain.model.layout, self._ranges[column]
        is_near, is_present = allowed.contains(after), ~np.isnan(after + before)
        if column in self._domain.space.free and len(allowed.lows) and is_present.any():
            order = np.flatnonzero(is_present)[np.argsort(after[is_present])]
            start = np.searchsorted(after[order], allowed.lows[0]) - _NEIGHBOURS
            stop = np.searchsorted(after[order], allowed.highs[-1], "right") + _NEIGHBOURS
            near = order[max(start, 0) : stop]
            if (before[near] != after[near]).any():
                margin = _MARGIN * np.ptp(before[near])
                low = before[near].min() - margin if start > 0 else -np.inf
                high = before[near].max() + margin if stop < len(order) else np.inf
                allowed = Range(np.array([low]), np.array([high]), allowed.allows_missing)
        if not allowed.contains(before[is_near]).all():
            return None
        return allowed if Marginal(layout, column, allowed).share else None
