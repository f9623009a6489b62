"""What ``adapt`` learns of a new domain. It holds that domain's rows, so it is never saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sdv_bitshift.adaptation.acceptance import Acceptance
from sdv_bitshift.adaptation.cross_validation import Validation
from sdv_bitshift.adaptation.mixing import LatentMixer, NeighbourMixer
from sdv_bitshift.adaptation.relabelling import Relabelling
from sdv_bitshift.adaptation.source_rows import draw_given
from sdv_bitshift.adaptation.space import Space
from sdv_bitshift.adaptation.transfer import Transfer
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import pick_by_label
from sdv_bitshift.sgn.model import SGNModel
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.layout import Layout

_TYPICAL_ROWS, _FREE_ROWS = 4_000, 20_000
"""Enough to fix the labels' odds, and the shares of several states together."""


@dataclass(eq=False)
class Adaptation:
    """Each sampled row is a source row that is carried over, or a mix of representative rows."""

    model: SGNModel
    layout: Layout
    """Widened for the ``rows``."""
    rows: Floats
    """The representative rows, which may be none."""
    source: Floats
    """Free rows of the source model."""
    space: Space
    transfer: Transfer
    relabelling: Relabelling | None
    mixer: LatentMixer | NeighbourMixer
    acceptance: Acceptance
    validation: Validation
    shares: Floats
    """Of the labels, up to a factor."""
    natural_shares: Floats
    """What those are unless the user has asked for others."""
    mixed_shares: Floats
    """Of each label's rows."""
    hardware: Hardware
    seed: int
    """Of what is worked out on first use, so that it does not matter when that is."""
    _label_odds: dict[float, Floats] = field(default_factory=dict)

    @cached_property
    def labels(self) -> Ints:
        return self.space.labels(self.rows)

    @cached_property
    def carried_shares(self) -> Floats:
        """Of all rows, those that have each label and are carried over."""
        return self.shares / self.shares.sum() * (1 - self.mixed_shares)

    @cached_property
    def source_shares(self) -> Floats:
        """Of all rows, those that are carried over from a source row with each label."""
        if not self.relabelling:
            return self.carried_shares
        return self.relabelling.source_shares(
            self.carried_shares, self.natural_shares, self._rng(3)
        )

    @cached_property
    def typical(self) -> tuple[Floats, Floats]:
        """Rows of the pool in those shares, before and after they are carried over."""
        rng, shares = self._rng(0), self.source_shares
        source = self.transfer.pick(repeat_by(shares, _TYPICAL_ROWS * bool(shares.any()), rng), rng)
        return source, self.carry(source, rng)

    @cached_property
    def finished(self) -> tuple[Floats, Flags]:
        """What ``finish`` makes of the typical rows."""
        return self.finish(self.typical[1].copy(), self._rng(1))

    @cached_property
    def odds(self) -> Callable[[Floats], Floats]:
        """Up to a factor, how much likelier each source row is to be carried over than drawn."""
        return self.transfer.odds(self.source_shares, self._free_source)

    @cached_property
    def overlap(self) -> float:
        """The share of the source's free rows that is effective under ``odds``."""
        odds = self.odds(self._free_source)
        return float(odds.mean() ** 2 / (odds**2).mean()) if odds.any() else 1.0

    def carry(self, source: Floats, rng: np.random.Generator) -> Floats:
        return self.transfer.carry(source, self.pick_rows(self.space.labels(source), rng))

    def finish(self, carried: Floats, rng: np.random.Generator) -> tuple[Floats, Flags]:
        """The rows, relabelled and settled in place, and which are fit to keep."""
        self.relabel(carried, rng)
        return carried, self.acceptance.settle(carried, (), insist=False)

    def relabel(self, cells: Floats, rng: np.random.Generator, sharpness: float = 1.0) -> None:
        """In place. Labels get their ``carried_shares`` on average, in a batch of any size."""
        if self.relabelling:
            if sharpness not in self._label_odds:
                self._label_odds[sharpness] = self.relabelling.odds(
                    self.typical[1], self.carried_shares, sharpness
                )
            cells[self.space.label] = self.relabelling.label(
                cells, self._label_odds[sharpness], rng, sharpness
            )

    def pick_rows(self, labels: Ints, rng: np.random.Generator) -> Ints:
        """For each label a representative row, with that label if one has it. There may be none."""
        if not len(self.labels):
            return self.labels
        stand_ins = rng.choice(self.labels, len(labels))
        return pick_by_label(
            self.labels, np.where(np.isin(labels, self.labels), labels, stand_ins), rng
        )

    @cached_property
    def _free_source(self) -> Floats:
        if not self.transfer.reweighted:
            return self.source
        return draw_given(self.model.source, _FREE_ROWS, {}, self.hardware, self._rng(2))

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])
