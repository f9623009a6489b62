"""Draft rows, and draft again those that break a rule, until every row is there."""

from collections.abc import Callable, Mapping

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.denoiser import Denoiser
from sdv_bitshift.masked.draft import Draft, Licence
from sdv_bitshift.sampling.conditions import accept_odd_rows, find_odd_rows

_MAX_DRAFT_ROWS = 400_000
_MAX_DRAFT_CELLS = 20_000_000
_MIN_RETRY_ROWS = 2_000
_STRICT_ROUNDS = 3
_MAX_IDLE_ROUNDS = 3


class Sampler:
    def __init__(
        self,
        denoiser: Denoiser,
        boosts: list[Floats],
        given: Mapping[int, Floats],
        n_rows: int,
        rng: np.random.Generator,
    ) -> None:
        self._denoiser, self._boosts, self._given, self._rng = denoiser, boosts, given, rng
        self._layout = denoiser.plan.layout
        self._cells = np.empty((len(self._layout.codecs), n_rows))

    def run(self, report: Callable[[float], object]) -> Floats:
        """Cells ``(n_fields, n_rows)``. ``report`` is told of each further number of rows done."""
        n_fields, n_rows = self._cells.shape
        odd = find_odd_rows(self._layout, self._given, n_rows)
        max_rows = min(_MAX_DRAFT_ROWS, _MAX_DRAFT_CELLS // n_fields)
        for batch in np.array_split(np.flatnonzero(~odd), n_rows // max_rows + 1):
            if len(batch):
                odd[self._retry(self._fill(batch, Licence.NONE, report=report), len(batch))] = True
        if odd.any():
            accept_odd_rows(self._layout, self._given, odd)
            self._fill(np.flatnonzero(odd), Licence.LOOSE_LINKS)
        return self._cells

    def _retry(self, pending: Ints, batch_rows: int) -> Ints:
        """Try each row several times at once, for as long as that completes any."""
        n_rounds = n_idle = 0
        while len(pending) and n_idle < _MAX_IDLE_ROUNDS:
            n_rounds += 1
            is_strict = not self._given or n_rounds <= _STRICT_ROUNDS
            copies = min(4**n_rounds, max(batch_rows, _MIN_RETRY_ROWS) // len(pending))
            left = self._fill(pending, Licence.NONE if is_strict else Licence.BEYOND_RANGE, copies)
            is_idle = len(left) == len(pending) and n_rounds > _STRICT_ROUNDS
            pending, n_idle = left, n_idle + 1 if is_idle else 0
        return pending

    def _fill(
        self,
        rows: Ints,
        licence: Licence,
        copies: int = 1,
        report: Callable[[float], object] | None = None,
    ) -> Ints:
        """Draft these rows, and return those that are still to do."""
        tried = np.tile(rows, copies)
        given = {field: cells[tried] for field, cells in self._given.items()}
        draft = Draft(self._denoiser, self._boosts, given, len(tried), self._rng, licence)
        for field in draft.turns():
            draft.unmask(field)
            if licence != Licence.LOOSE_LINKS and not draft.valid.any():
                break
            if report:
                report(len(rows) / len(self._denoiser.plan.order))
        if len(given) == 1 and licence == Licence.NONE:
            draft.reject_strays(*given)
        valid = draft.valid | (licence == Licence.LOOSE_LINKS)
        self._cells[:, tried[valid]] = draft.cells[:, valid]
        return rows[~valid.reshape(copies, -1).any(axis=0)]
