"""A fitted default model, and rows from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.heads import MixtureHead
from sdv_bitshift.masked.importance import ImportanceSampler, needs_weights
from sdv_bitshift.masked.imputation import Imputer
from sdv_bitshift.masked.matching import Matcher
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.outcomes import Outcome, OutcomeSampler
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Weights
from sdv_bitshift.sampling.loop import Given, Leniency, Propose, Report
from sdv_bitshift.sampling.ranges import Marginal, Ranges
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.layout import Layout

_WIDE_SHARE = 0.4
"""Filtering free rows to a range that holds more of them is exact, and costs less than steering."""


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
        self,
        hardware: Hardware,
        rng: np.random.Generator,
        report: Report = float,
        ranges: Ranges | None = None,
    ) -> Propose:
        """It steers rows into the ``ranges``, unless filtering free rows costs less."""
        shares = [Marginal(self.layout, *pair).share for pair in (ranges or {}).items()]
        is_narrow = np.prod(shares) < _WIDE_SHARE

        def propose(rows: Ints, given: Given, leniency: Leniency) -> tuple[Floats, Flags]:
            with hardware.isolated(training=False):
                conditionals = self.conditionals(hardware)
                is_weighed = is_narrow or needs_weights(conditionals.plan, given)
                network = conditionals, self.corrections
                if leniency == Leniency.STRICT and is_weighed:
                    sampler = ImportanceSampler(*network, ranges or {}, rng)
                    # There are no free rows of a model whose context must be given.
                    matcher = None if self.layout.context else Matcher(*network, ranges or {}, rng)
                    return sampler.propose(given, len(rows), report, matcher)
                return Proposal(*network, given, len(rows), rng, leniency).complete(report)

        return propose

    def propose_weighted(
        self,
        given: Given,
        ranges: Ranges,
        n_rows: int,
        outcome: Outcome,
        hardware: Hardware,
        rng: np.random.Generator,
    ) -> tuple[Floats, Flags]:
        """What becomes of rows that meet the condition, each as often as its outcome weighs it."""
        with hardware.isolated(training=False):
            network = self.conditionals(hardware), self.corrections
            return OutcomeSampler(*network, ranges, rng, outcome).propose(given, n_rows, float)

    @contextmanager
    def imputer(
        self, hardware: Hardware, cells: Floats, is_open: Flags, rng: np.random.Generator
    ) -> Iterator[Imputer]:
        with hardware.isolated(training=False):
            yield Imputer(self.conditionals(hardware), self.corrections, cells, is_open, rng)

    def conditionals(self, hardware: Hardware) -> Conditionals:
        if hardware not in self._conditionals:
            plan = Plan(self.layout, self.order, self.mixture)
            network = Network(self.weights, self.activation, hardware)
            self._conditionals[hardware] = Conditionals(plan, network, hardware)
        return self._conditionals[hardware]

    @cached_property
    def _conditionals(self) -> dict[Hardware, Conditionals]:
        return {}
