"""Propose rows of a new domain. One that breaks a rule or bound, or copies a row, is invalid."""

from typing import cast

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from sdv_bitshift.adaptation.conditions import Filter
from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.adaptation.source_rows import deal, draw_given
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.loop import Given, Leniency, Report, sample_cells
from sdv_bitshift.sgn.core import pick_by_label
from sdv_bitshift.table.codes import find_indices, sorted_codes
from sdv_bitshift.table.draws import even_uniforms, repeat_by

_TEMPLATES = 2_000
"""Candidates for the row nearest to each condition. The search takes time in proportion."""


class Proposer:
    """Proposes ``n_rows`` rows, each of which keeps its label through all its tries."""

    def __init__(
        self,
        adaptation: Adaptation,
        n_rows: int,
        sharpness: float,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self._domain, self._sharpness, self._rng, self._report = adaptation, sharpness, rng, report
        self._space, self._layout = adaptation.space, adaptation.layout
        self._transfer, self._rows = adaptation.transfer, adaptation.rows
        self._has_rows = np.bincount(adaptation.labels, minlength=len(adaptation.shares)) > 0
        self._labels = rng.permutation(repeat_by(adaptation.shares, n_rows, rng))
        self._filter = Filter(self._draw_free, self._propose_directly, report)

    def __call__(self, rows: Ints, given: Given, leniency: Leniency) -> tuple[Floats, Flags]:
        propose = self._propose_directly if self._is_free(given) else self._filter
        return propose(rows, given, leniency)

    def _draw_free(self, n_rows: int) -> Floats:
        proposer = Proposer(self._domain, n_rows, 1.0, self._rng, float)
        return sample_cells(self._layout, proposer, n_rows, {})

    def _propose_directly(
        self, rows: Ints, given: Given, leniency: Leniency
    ) -> tuple[Floats, Flags]:
        labels = self._labels[rows]
        if (label := self._space.class_column) in given:
            labels = find_indices(self._space.classes, given[cast(int, label)])
        proposed = self._propose(labels, given, insist=leniency > Leniency.STRICT)
        self._report(len(rows))
        return proposed

    def _propose(self, labels: Ints, given: Given, *, insist: bool) -> tuple[Floats, Flags]:
        """Rows, and which are fit to keep. To ``insist`` is to repair rows rather than reject."""
        space, rng = self._space, self._rng
        parents, is_close = self._choose_parents(labels, given)
        is_label_open = space.has_classes and bool(given) and space.label not in given
        if is_label_open and len(parents):
            labels = self._domain.labels[parents]
        share = self._domain.validation.mixed_share / (2 if insist else 1)
        is_mixed = (
            (even_uniforms(len(labels), rng) < share) & is_close & self._domain.can_mix[labels]
        )
        is_mixed |= ~self._transfer.knows[labels]
        cells, valid = np.empty((len(self._rows), len(labels))), np.ones(len(labels), dtype=bool)
        if is_mixed.any():
            cells[:, is_mixed] = self._domain.mixer.mix(parents[is_mixed], rng, given)
        if len(carried := np.flatnonzero(~is_mixed)):
            known = {column: values[carried] for column, values in given.items()}
            source = self._draw_source(labels[carried], known, insist=insist)
            cells[:, carried] = self._transfer.carry(
                source, parents[carried] if len(parents) else parents
            )
        for column, values in given.items():
            cells[column] = values
        if len(carried) and not insist:
            cells[:, carried], valid[carried] = self._relabelled(cells[:, carried], given)
        return cells, valid & self._domain.acceptance.settle(cells, given, insist=insist)

    def _relabelled(self, cells: Floats, given: Given) -> tuple[Floats, Flags]:
        """The rows with new labels, and which of them fill their place."""
        space, relabelling = self._space, self._domain.relabelling
        valid = np.ones(cells.shape[1], dtype=bool)
        is_free = self._is_free(given)
        if relabelling is None or (space.label in given and not is_free):
            return cells, valid
        wanted, domain = space.labels(cells), self._domain
        odds = domain.shares / np.bincount(domain.labels, minlength=len(domain.shares)).clip(0.5)
        cells[space.label] = relabelling.label(
            cells, None if is_free else odds, self._rng, self._sharpness
        )
        if not (is_free and space.has_classes):
            return cells, valid
        # Each place wants a certain label, so the rows are dealt out again.
        indices = deal(wanted, space.labels(cells))
        return cells[:, indices], indices >= 0

    def _choose_parents(self, labels: Ints, given: Given) -> tuple[Ints, Flags]:
        """A representative row for each row, and whether that has its label and given states."""
        space, rows = self._space, self._rows
        if not rows.shape[1]:
            return np.empty(0, dtype=np.int64), np.zeros(len(labels), dtype=bool)
        is_close = self._has_rows[labels]
        stand_ins = np.where(is_close, labels, self._rng.choice(self._domain.labels, len(labels)))
        if self._is_free(given):
            return pick_by_label(self._domain.labels, stand_ins, self._rng), is_close
        shares = self._domain.shares + 1e-9 if space.label not in given else self._has_rows
        wanted = repeat_by(shares * self._has_rows, _TEMPLATES, self._rng)
        candidates = pick_by_label(self._domain.labels, wanted, self._rng)
        parents = candidates[self._nearest(rows[:, candidates], given)]
        states = [c for c in given if c not in space.free]
        pairs = (np.isclose(rows[c, parents], given[c], 0, 0, equal_nan=True) for c in states)
        return parents, np.all([np.ones(len(labels), dtype=bool), *pairs], axis=0)

    def _draw_source(self, labels: Ints, given: Given, *, insist: bool) -> Floats:
        """New source rows that, once moved, have about the given values."""
        space, transfer = self._space, self._transfer
        templates = transfer.pick(labels, self._rng)
        anchors = [] if insist and given else list(transfer.reweighted)
        # Among given columns, the label is the network's to choose, unless nothing will correct it.
        if space.class_column is not None and not (given and (insist or self._domain.relabelling)):
            anchors.append(space.class_column)
        asked = dict(given)
        if not self._is_free(given):
            shares = np.bincount(labels) if space.label in given else self._domain.shares + 1e-9
            wanted = repeat_by(shares * transfer.knows[: len(shares)], _TEMPLATES, self._rng)
            candidates = transfer.pick(wanted, self._rng)
            moved = transfer.move(candidates)
            nearest = self._nearest(moved, given)
            templates, moved = candidates[:, nearest], moved[:, nearest]
            moved[list(given)] = list(given.values())
            back = transfer.move_back(moved)
            asked = {column: self._layout.round(column, back[column]) for column in given}
        asked = {column: templates[column] for column in anchors} | asked
        source, hardware = self._domain.model.source, self._domain.hardware
        return draw_given(source, len(labels), asked, hardware, self._rng)

    def _is_free(self, given: Given) -> bool:
        """Whether nothing is given, or only the class, which every row has in any case."""
        return set(given) <= {self._space.class_column}

    def _nearest(self, candidates: Floats, given: Given) -> Ints:
        """For each row, a candidate that is near in the given columns. Ties fall at random."""
        space, n_candidates = self._space, candidates.shape[1]
        n_rows = len(next(iter(given.values())))
        points = [np.append(even_uniforms(n_candidates, self._rng), self._rng.random(n_rows))]
        for column, values in given.items():
            both = np.append(candidates[column], values)
            if column in space.free:
                points.append(np.nan_to_num(space.level(column, both)))
                both = space.states(column, both)
            codes = sorted_codes(both)[0]
            if codes.any():
                points += list(self._rng.normal(0, 3, (3, codes.max() + 1))[:, codes])
        known, asked = np.split(np.column_stack(points), [n_candidates])
        return pairwise_distances_argmin(asked, known)
