"""A fitted TRBD model, and rows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.saved import Saved
from sdv_bitshift.table.conditions import accept_odd_rows, find_odd_rows
from sdv_bitshift.table.formats import Floats
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.trbd.denoiser import Denoiser
from sdv_bitshift.trbd.draft import Draft, Licence
from sdv_bitshift.trbd.network import Weights
from sdv_bitshift.trbd.plan import Plan

_MAX_DRAFT_ROWS = 400_000
_MAX_DRAFT_CELLS = 20_000_000
_ROUNDS = (Licence.NONE,) * 4 + (Licence.BEYOND_RANGE,) * 4


@dataclass(eq=False)
class Model(Saved, kind="masked diffusion model"):
    layout: Layout
    order: list[int]
    weights: Weights
    boosts: list[Floats]
    losses: Floats
    """A row for each check: the epoch, the training loss and the held-out loss."""

    def sample(
        self,
        n_rows: int,
        given: Mapping[int, Floats],
        hardware: Hardware,
        rng: np.random.Generator,
        report: Callable[[float], object],
    ) -> Floats:
        """Cells ``(n_fields, n_rows)`` that have the ``given`` ones. ``report`` gets rows done."""
        if hardware not in self._denoisers:
            self._denoisers[hardware] = Denoiser(
                Plan(self.layout, self.order), self.weights, hardware
            )
        cells = np.empty((len(self.layout.codecs), n_rows))

        def fill(
            rows: np.ndarray, licence: Licence, copies: int = 1, *, first: bool = False
        ) -> np.ndarray:
            """Draft these rows, and return those that are still to do."""
            tried = np.tile(rows, copies)
            known = {field: column[tried] for field, column in given.items()}
            draft = Draft(self._denoisers[hardware], self.boosts, known, len(tried), rng, licence)
            for field in draft.turns():
                draft.unmask(field)
                if first:
                    report(len(rows) / len(self.order))
            valid = draft.valid | (licence == Licence.LOOSE_LINKS)
            cells[:, tried[valid]] = draft.cells[:, valid]
            return rows[~valid.reshape(copies, -1).any(axis=0)]

        odd = find_odd_rows(self.layout, given, n_rows)
        max_rows = min(_MAX_DRAFT_ROWS, _MAX_DRAFT_CELLS // len(cells))
        with hardware.isolated(training=False):
            for batch in np.array_split(np.flatnonzero(~odd), n_rows // max_rows + 1):
                pending = batch
                for attempt, licence in enumerate(_ROUNDS):
                    if len(pending):
                        copies = int(np.clip(max(len(batch), 2_000) // len(pending), 1, 3**attempt))
                        pending = fill(
                            pending, licence if given else Licence.NONE, copies, first=not attempt
                        )
                odd[pending] = True
            if odd.any():
                accept_odd_rows(self.layout, given, odd)
                fill(np.flatnonzero(odd), Licence.LOOSE_LINKS)
        return cells

    @cached_property
    def _denoisers(self) -> dict[Hardware, Denoiser]:
        return {}
