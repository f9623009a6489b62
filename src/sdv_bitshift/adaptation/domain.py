"""What ``adapt`` learns of a new domain. It holds that domain's rows, so it is never saved."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from sdv_bitshift.adaptation.acceptance import Acceptance
from sdv_bitshift.adaptation.cross_validation import cross_validate
from sdv_bitshift.adaptation.mixing import LatentMixer, NeighbourMixer
from sdv_bitshift.adaptation.protection import find_loose_links, replace_rare
from sdv_bitshift.adaptation.relabelling import Relabelling
from sdv_bitshift.adaptation.reweighting import differ
from sdv_bitshift.adaptation.source_rows import draw_given
from sdv_bitshift.adaptation.space import Space, label_means
from sdv_bitshift.adaptation.transfer import Transfer
from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import pick_by_label
from sdv_bitshift.sgn.model import SGNModel
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities
from sdv_bitshift.table.draws import repeat_by
from sdv_bitshift.table.layout import Layout

# Many times the representative rows, so that their noise dominates, and few enough for a second.
_POOL_ROWS = 4_000
_POOL_ROWS_PER_LABEL = 50
_FREE_ROWS = 20_000
_VALIDATED_ROWS = 1_500
_MAX_VALIDATED_CELLS = 100_000
_MIN_LABELLED_ROWS, _MIN_CLASS_ROWS = 10, 5
"""Fewer say nothing of how the label, or one of its classes, has changed."""


class Adaptation:
    """Each sampled row is a source row that is carried over, or a mix of representative rows."""

    def __init__(
        self,
        model: SGNModel,
        layout: Layout,
        rows: Floats,
        identities: Identities,
        public: Collection[int],
        shares: dict[float, float] | None,
        hardware: Hardware,
        rng: np.random.Generator,
        *,
        as_published: bool,
        mixed_share: float | None,
    ) -> None:
        """``layout`` is widened for ``rows``, which may be none. ``shares`` are by label cell."""
        self.model, self.layout, self.rows, self.hardware = model, layout, rows, hardware
        self._rng = rng
        self.source = self._draw_source(_POOL_ROWS, {})
        pool = np.hstack([self.source, self._draw_every_label()])
        loose = find_loose_links(model.layout, layout, rows, identities, public, rng)
        space = Space(model.layout, model.label, pool, rows, loose)
        rows, self.withheld = replace_rare(space, rows, identities, public, rng)
        space = Space(model.layout, model.label, pool, rows, loose) if self.withheld else space
        self.rows, self.space, self.labels = rows, space, space.labels(rows)
        is_public = len(public) == len(rows)
        least = 1 if is_public or as_published else MIN_IDENTITIES
        self.can_mix = identities.count(self.labels, len(space.classes)) >= least
        """For each label: mixes of fewer rows would lie around those."""
        self.transfer = Transfer(space, rows, rng)
        self.shares = self._label_shares()
        if shares is not None:
            indices = np.searchsorted(space.classes, list(shares))
            self.shares = np.bincount(indices, list(shares.values()), len(space.classes))
        self.relabelling = self._learn_relabelling(self.transfer, rows)
        moved = self.transfer.move(self.transfer.likely)
        self._as_published, levels, own = as_published, space.levels(moved), space.labels(moved)
        self._scatter = levels - label_means(levels, own, len(space.classes))[own]
        self.mixer = self._mixer_of(rows)
        secret = [] if as_published else [c for c in range(len(rows)) if c not in public]
        self.acceptance = Acceptance(
            space, layout, rows, moved, None if is_public else identities, secret
        )
        tried = rows[:, rng.permutation(rows.shape[1])[:_VALIDATED_ROWS]]
        fixed_share = 1.0 if as_published else mixed_share
        # Without relabelling, only mixes can show how the label has changed.
        needs_proof = bool(self.relabelling) or not self.transfer.is_shifted
        self.validation = cross_validate(
            space, self.source, tried, self._try, fixed_share, rng, needs_proof=needs_proof
        )
        self.mixed_shares = np.where(
            self.transfer.knows, self.validation.mixed_share * self.can_mix, 1.0
        )
        """Of each label's rows."""
        self.carried_shares = self.shares / self.shares.sum() * (1 - self.mixed_shares)
        """Of all rows, those that have each label and are carried over."""
        wanted = repeat_by(self.carried_shares, _POOL_ROWS * bool(self.carried_shares.any()), rng)
        self.typical = self.transfer.pick(wanted, rng)
        """Rows of the pool, as they are carried over."""
        self._carried, self._odds = self.carry(self.typical, rng), dict[float, Floats]()

    def odds(self, source: Floats) -> Floats:
        """Up to a factor, how much likelier each source row is to be carried over than drawn."""
        return self.transfer.odds(source, self.carried_shares, self._free_source)

    def carry(self, source: Floats, rng: np.random.Generator) -> Floats:
        return self.transfer.carry(source, self.pick_rows(self.space.labels(source), rng))

    def relabel(self, cells: Floats, rng: np.random.Generator, sharpness: float = 1.0) -> None:
        """In place. Carried rows keep their labels' shares on average, in a batch of any size."""
        if self.relabelling:
            if sharpness not in self._odds:
                self._odds[sharpness] = self.relabelling.odds(self._carried, sharpness)
            cells[self.space.label] = self.relabelling.label(
                cells, self._odds[sharpness], rng, sharpness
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
    def overlap(self) -> float:
        """The share of the source's free rows that is effective under ``odds``."""
        odds = self.odds(self._free_source)
        return float(odds.mean() ** 2 / (odds**2).mean()) if odds.any() else 1.0

    @cached_property
    def _free_source(self) -> Floats:
        return self._draw_source(_FREE_ROWS, {}) if self.transfer.reweighted else self.source

    def _label_shares(self) -> Floats:
        """Those of the rows, but the source's where the rows could only add noise."""
        source, labels = self.space.labels(self.source), self.labels
        own, usual = (
            np.bincount(part, minlength=len(self.space.classes)) for part in (labels, source)
        )
        if not len(labels) or not self.transfer.knows[labels].all() or differ(source, labels):
            return own.astype(float)
        expected = usual * len(labels) / len(source)
        is_told = self.transfer.is_shifted & (np.maximum(own, expected) >= _MIN_CLASS_ROWS)
        return np.where(is_told, own, expected)

    def _draw_source(self, n_rows: int, given: dict[int, Floats]) -> Floats:
        return draw_given(self.model.source, n_rows, given, self.hardware, self._rng)

    def _draw_every_label(self) -> Floats:
        """More source rows: some of each label, and many of those that the target is rich in."""
        label = self.model.label
        if label is None or not (codec := self.model.layout.categories.get(label)):
            return self.source[:, :0]
        wanted = self.rows[label][codec.classes(self.rows[label]) >= 0]
        wanted = np.resize(wanted, _POOL_ROWS // 4 * bool(len(wanted)))
        cells = np.append(wanted, codec.values.repeat(_POOL_ROWS_PER_LABEL))
        return self._draw_source(len(cells), {label: cells})

    def _mixer_of(self, rows: Floats) -> LatentMixer | NeighbourMixer:
        if self._as_published:
            return LatentMixer(self.model, self.space, rows, self.hardware)
        return NeighbourMixer(self.space, rows, self._scatter)

    def _learn_relabelling(self, transfer: Transfer, rows: Floats) -> Relabelling | None:
        """None leaves the rows with the labels that the source model gave them."""
        space, predictor = self.space, self.model.predictor
        if predictor is None or space.has_classes != (predictor.scale is None):
            return None
        # Even if a link is dropped, the predictor has learned its combinations and little else.
        deciding = [*space.layout.links, *(rule for rule in self.layout.rules if rule.is_equation)]
        if any(space.label in rule.columns for rule in deciding):
            return None
        labels = space.labels(rows)
        if space.has_classes:
            counts = np.bincount(labels, minlength=len(space.classes))
            classes = np.flatnonzero(transfer.knows & (counts >= _MIN_CLASS_ROWS))
            usable = np.isin(labels, classes) & (len(classes) > 1)
        else:
            classes = np.empty(0, dtype=np.int64)
            usable = ~np.isnan(space.level(predictor.label, rows[predictor.label]))
        if usable.sum() < _MIN_LABELLED_ROWS:
            return None
        return Relabelling(predictor, space, transfer, rows[:, usable], classes, self.hardware)

    def _try(self, rows: Floats) -> tuple[Floats, Floats]:
        """Carried source rows and mixes, as they would be if these were all the rows."""
        space, rng, labels = self.space, self._rng, self.space.labels(rows)
        transfer = Transfer(space, rows, rng)
        n_rows = int(np.clip(_MAX_VALIDATED_CELLS // len(rows), 500, _VALIDATED_ROWS))
        parents = np.resize(np.arange(len(labels)), max(n_rows, len(labels)))
        mixes = self._mixer_of(rows).mix(parents, rng)
        carried, known = mixes.copy(), transfer.knows[labels[parents]]
        carried[:, known] = transfer.carry(
            transfer.pick(labels[parents[known]], rng), parents[known]
        )
        if relabelling := self._learn_relabelling(transfer, rows):
            carried[space.label, known] = relabelling.label(carried[:, known], None, rng)
        return carried, mixes
