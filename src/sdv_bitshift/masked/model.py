"""A fitted default model, and rows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.exclusions import Corrections
from sdv_bitshift.masked.heads import MixtureHead
from sdv_bitshift.masked.importance import accept
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.sampling.loop import Given, Leniency, Propose, Report
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.layout import Layout


@dataclass(eq=False)
class MaskedModel(Saved, kind="masked model"):
    layout: Layout
    order: list[int]
    weights: Weights
    activation: str
    mixture: MixtureHead
    corrections: Corrections
    losses: Floats
    """A row for each check: the epoch, the training loss and the held-out loss."""

    def proposer(
        self, hardware: Hardware, rng: np.random.Generator, report: Report = float
    ) -> Propose:
        def propose(rows: Ints, given: Given, leniency: Leniency) -> tuple[Floats, Flags]:
            with hardware.isolated(training=False):
                conditionals = self.conditionals(hardware)
                made = Proposal(conditionals, self.corrections, given, len(rows), rng, leniency)
                for field in made.turns():
                    made.unmask(field)
                    if leniency != Leniency.FORCED and not made.valid.any():
                        break
                    report(len(rows) / len(self.order))
                if given and leniency == Leniency.STRICT and made.valid.any():
                    made.valid &= accept(conditionals, self.corrections, made.cells, given, rng)
            return made.cells, made.valid

        return propose

    def conditionals(self, hardware: Hardware) -> Conditionals:
        if hardware not in self._conditionals:
            plan = Plan(self.layout, self.order, self.mixture)
            network = Network(self.weights, self.activation, hardware)
            self._conditionals[hardware] = Conditionals(plan, network, hardware)
        return self._conditionals[hardware]

    @cached_property
    def _conditionals(self) -> dict[Hardware, Conditionals]:
        return {}
