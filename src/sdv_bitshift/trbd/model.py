"""A fitted TRBD model, and rows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.saved import Saved
from sdv_bitshift.table.formats import Floats
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.trbd.denoiser import Denoiser
from sdv_bitshift.trbd.network import Weights
from sdv_bitshift.trbd.plan import Plan
from sdv_bitshift.trbd.sampler import Sampler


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
            plan = Plan(self.layout, self.order)
            self._denoisers[hardware] = Denoiser(plan, self.weights, hardware)
        with hardware.isolated(training=False):
            return Sampler(self._denoisers[hardware], self.boosts, given, n_rows, rng).run(report)

    @cached_property
    def _denoisers(self) -> dict[Hardware, Denoiser]:
        return {}
