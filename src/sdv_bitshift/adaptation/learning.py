"""Learn how a new domain differs from the source, from its representative rows."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from sdv_bitshift.adaptation.acceptance import Acceptance
from sdv_bitshift.adaptation.cross_validation import cross_validate
from sdv_bitshift.adaptation.domain import Adaptation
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
from sdv_bitshift.table.withholding import Withheld

# Many times the representative rows, so that their noise dominates, and few enough for a second.
_POOL_ROWS = 4_000
_POOL_ROWS_PER_LABEL = 50
_VALIDATED_ROWS = 1_500
_MAX_VALIDATED_CELLS = 100_000
_MIN_LABELLED_ROWS, _MIN_CLASS_ROWS = 10, 5
"""Fewer say nothing of how the label, or one of its classes, has changed."""


@dataclass(frozen=True)
class Adapter:
    model: SGNModel
    layout: Layout
    """Widened for the representative rows."""
    hardware: Hardware
    rng: np.random.Generator
    as_published: bool
    mixed_share: float | None

    def adapt(
        self,
        rows: Floats,
        identities: Identities,
        public: Collection[int],
        shares: dict[float, float] | None,
    ) -> tuple[Adaptation, list[Withheld]]:
        """There may be no ``rows``. ``shares`` are by label cell."""
        model, layout, rng = self.model, self.layout, self.rng
        source = draw_given(model.source, _POOL_ROWS, {}, self.hardware, rng)
        pool = np.hstack([source, self._draw_every_label(rows)])
        loose = find_loose_links(model.layout, layout, rows, identities, public, rng)
        space = Space(model.layout, model.label, pool, rows, loose)
        rows, withheld = replace_rare(space, rows, identities, public, rng)
        space = Space(model.layout, model.label, pool, rows, loose) if withheld else space

        transfer = Transfer(space, rows, rng)
        relabelling = self._learn_relabelling(space, transfer, rows)
        moved = transfer.move(transfer.likely)
        levels, labels = space.levels(moved), space.labels(moved)
        scatter = levels - label_means(levels, labels, len(space.classes))[labels]
        validation = cross_validate(
            space,
            source,
            rows[:, rng.permutation(rows.shape[1])[:_VALIDATED_ROWS]],
            partial(self._try, space, scatter),
            1.0 if self.as_published else self.mixed_share,
            rng,
            # Without relabelling, only mixes can show how the label has changed.
            needs_proof=bool(relabelling) or not transfer.is_shifted,
        )

        is_public, labels = len(public) == len(rows), space.labels(rows)
        secret = [] if self.as_published else [c for c in range(len(rows)) if c not in public]
        # Mixes of fewer rows would lie around those.
        can_mix = identities.count(labels, len(space.classes)) >= (MIN_IDENTITIES if secret else 1)
        natural = _natural_shares(transfer, space.labels(source), labels)
        adaptation = Adaptation(
            model,
            layout,
            rows,
            source,
            space,
            transfer,
            relabelling,
            self._mixer(space, rows, scatter),
            Acceptance(space, layout, rows, moved, None if is_public else identities, secret),
            validation,
            natural if shares is None else _asked_shares(space, shares),
            natural,
            np.where(transfer.knows, validation.mixed_share * can_mix, 1.0),
            self.hardware,
            int(rng.integers(2**63)),
        )
        return adaptation, withheld

    def _draw_every_label(self, rows: Floats) -> Floats:
        """More source rows: some of each label, and many of those that the target is rich in."""
        label = self.model.label
        if label is None or not (codec := self.model.layout.categories.get(label)):
            return rows[:, :0]
        wanted = rows[label][codec.classes(rows[label]) >= 0]
        wanted = np.resize(wanted, _POOL_ROWS // 4 * bool(len(wanted)))
        cells = np.append(wanted, codec.values.repeat(_POOL_ROWS_PER_LABEL))
        return draw_given(self.model.source, len(cells), {label: cells}, self.hardware, self.rng)

    def _mixer(self, space: Space, rows: Floats, scatter: Floats) -> LatentMixer | NeighbourMixer:
        if self.as_published:
            return LatentMixer(self.model, space, rows, self.hardware)
        return NeighbourMixer(space, rows, scatter)

    def _learn_relabelling(
        self, space: Space, transfer: Transfer, rows: Floats
    ) -> Relabelling | None:
        """None leaves the rows with the labels that the source model gave them."""
        predictor = self.model.predictor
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

    def _try(self, space: Space, scatter: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """Carried source rows and mixes, as they would be if these were all the rows."""
        rng, labels = self.rng, space.labels(rows)
        transfer = Transfer(space, rows, rng)
        n_rows = int(np.clip(_MAX_VALIDATED_CELLS // len(rows), 500, _VALIDATED_ROWS))
        parents = np.resize(np.arange(len(labels)), max(n_rows, len(labels)))
        mixes = self._mixer(space, rows, scatter).mix(parents, rng)
        carried, known = mixes.copy(), transfer.knows[labels[parents]]
        shares = np.bincount(labels[parents[known]], minlength=len(space.classes)).astype(float)
        relabelling = self._learn_relabelling(space, transfer, rows)
        of_source = relabelling.source_shares(shares, shares, rng) if relabelling else shares
        picked = repeat_by(of_source, int(known.sum()), rng)
        own = transfer.carry(transfer.pick(picked, rng), pick_by_label(labels, picked, rng))
        if relabelling:
            own[space.label] = relabelling.label(own, relabelling.odds(own, shares), rng)
        carried[:, known] = own
        return carried, mixes


def _asked_shares(space: Space, asked: dict[float, float]) -> Floats:
    labels = np.searchsorted(space.classes, list(asked))
    return np.bincount(labels, [*asked.values()], len(space.classes))


def _natural_shares(transfer: Transfer, source: Ints, labels: Ints) -> Floats:
    """The rows' own, but the source's where they could only add noise."""
    own, usual = (np.bincount(part, minlength=len(transfer.knows)) for part in (labels, source))
    if not len(labels) or not transfer.knows[labels].all() or differ(source, labels):
        return own.astype(float)
    expected = usual * len(labels) / len(source)
    is_told = transfer.is_shifted & (np.maximum(own, expected) >= _MIN_CLASS_ROWS)
    return np.where(is_told, own, expected)
