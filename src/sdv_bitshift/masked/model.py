"""A fitted TRBD model, and rows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.masked.denoiser import Denoiser
from sdv_bitshift.masked.draft import Draft, Licence
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.sampler import Sampler
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.weights import Weights
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.layout import Layout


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
        with hardware.isolated(training=False):
            return Sampler(self._denoiser(hardware), self.boosts, given, n_rows, rng).run(report)

    def draft(
        self, n_rows: int, given: Mapping[int, Floats], hardware: Hardware, rng: np.random.Generator
    ) -> Floats:
        """As ``sample``, but in one pass and without errors, so a row may break a rule."""
        with hardware.isolated(training=False):
            denoiser = self._denoiser(hardware)
            draft = Draft(denoiser, self.boosts, given, n_rows, rng, Licence.LOOSE_LINKS)
            for field in draft.turns():
                draft.unmask(field)
        return draft.cells

    def _denoiser(self, hardware: Hardware) -> Denoiser:
        if hardware not in self._denoisers:
            plan = Plan(self.layout, self.order)
            self._denoisers[hardware] = Denoiser(plan, self.weights, hardware)
        return self._denoisers[hardware]

    @cached_property
    def _denoisers(self) -> dict[Hardware, Denoiser]:
        return {}
