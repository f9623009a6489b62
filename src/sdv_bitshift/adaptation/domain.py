"""What ``adapt`` learns of a new domain. It holds that domain's rows, so it is never saved."""

from collections.abc import Collection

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
from sdv_bitshift.arrays import Floats
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.model import SGNModel
from sdv_bitshift.table.counts import MIN_IDENTITIES, Identities
from sdv_bitshift.table.layout import Layout

# Many times the representative rows, so that their noise dominates, and few enough for a second.
_POOL_ROWS = 4_000
_POOL_ROWS_PER_LABEL = 50
_VALIDATED_ROWS = 1_500
_MAX_VALIDATED_CELLS = 100_000
_MIN_LABELLED_ROWS = 10
"""Fewer say nothing of how the label has changed."""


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
        self.shares = np.bincount(self.labels, minlength=len(space.classes)).astype(float)
        of_source = space.labels(self.source)
        if len(self.labels) and not self.transfer.is_shifted and not differ(of_source, self.labels):
            # Where nothing has shifted, the few rows' own shares would only add noise.
            self.shares = np.bincount(of_source, minlength=len(self.shares)) * (
                len(self.labels) / len(of_source)
            )
        if shares is not None:
            indices = np.searchsorted(space.classes, list(shares))
            self.shares = np.bincount(indices, list(shares.values()), len(space.classes))
        self.relabelling = self._learn_relabelling(self.transfer, rows)
        moved = self.transfer.move(self.transfer.likely)
        self._as_published, levels = as_published, space.levels(moved)
        self._scatter = levels - label_means(levels, space.labels(moved))
        self.mixer = self._mixer_of(rows)
        secret = [] if as_published else [c for c in range(len(rows)) if c not in public]
        self.acceptance = Acceptance(
            space, layout, rows, moved, None if is_public else identities, secret
        )
        tried = rows[:, rng.permutation(rows.shape[1])[:_VALIDATED_ROWS]]
        fixed_share = 1.0 if as_published else mixed_share
        self.validation = cross_validate(space, self.source, tried, self._try, fixed_share, rng)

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
        if space.has_classes:
            usable = transfer.knows[space.labels(rows)]
        else:
            usable = ~np.isnan(space.level(predictor.label, rows[predictor.label]))
        if usable.sum() < _MIN_LABELLED_ROWS:
            return None
        return Relabelling(predictor, space, transfer, rows, self.hardware)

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
