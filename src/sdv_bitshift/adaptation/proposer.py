"""Propose rows of a new domain. One that breaks a rule or bound, or copies a row, is invalid."""

from typing import cast

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from sdv_bitshift.adaptation.conditions import Filter
from sdv_bitshift.adaptation.domain import Adaptation
from sdv_bitshift.adaptation.source_rows import draw_given
from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.sampling.loop import Given, Leniency, Report, sample_cells
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.table.codes import deal, find_indices, sorted_codes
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
        ranges: Ranges,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self._domain, self._sharpness, self._rng, self._report = adaptation, sharpness, rng, report
        self._space, self._layout = adaptation.space, adaptation.layout
        self._transfer, self._rows = adaptation.transfer, adaptation.rows
        self._has_rows = np.bincount(adaptation.labels, minlength=len(adaptation.shares)) > 0
        self._labels = rng.permutation(repeat_by(adaptation.shares, n_rows, rng))
        self._ranges, self._filter = (
            ranges,
            Filter(adaptation, self._draw_free, ranges, rng, report),
        )

    def __call__(self, rows: Ints, given: Given, leniency: Leniency) -> tuple[Floats, Flags]:
        domain = self._domain
        is_relabelled = bool(given and domain.relabelling and domain.mixed_shares.min() < 1)
        if leniency > Leniency.STRICT or (
            self._is_free(given) and not (self._ranges or is_relabelled)
        ):
            return self._propose_directly(rows, given, leniency)
        cells, valid = self._filter(len(rows), given)
        # Rows with ranges are left to the sampling loop, which draws values for them in the end.
        if not self._ranges and len(left := np.flatnonzero(~valid)):
            known = {column: own[left] for column, own in given.items()}
            cells[:, left], valid[left] = self._propose_directly(rows[left], known, leniency)
        return cells, valid

    def _draw_free(self, n_rows: int) -> Floats:
        proposer = Proposer(self._domain, n_rows, 1.0, {}, self._rng, float)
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
        shares = self._domain.mixed_shares[labels] / (2 if insist else 1)
        is_mixed = (even_uniforms(len(labels), rng) < shares) & is_close
        is_mixed |= ~self._transfer.knows[labels]
        cells, valid = np.empty((len(self._rows), len(labels))), np.ones(len(labels), dtype=bool)
        if is_mixed.any():
            cells[:, is_mixed] = self._domain.mixer.mix(parents[is_mixed], rng, given)
        if len(carried := np.flatnonzero(~is_mixed)):
            known = {column: values[carried] for column, values in given.items()}
            if given or insist:
                donors = parents[carried] if len(parents) else parents
                cells[:, carried] = self._carry_given(labels[carried], known, donors, insist=insist)
            else:
                cells[:, carried], valid[carried] = self._carry_free(labels[carried])
        for column, values in given.items():
            cells[column] = values
        return cells, valid & self._domain.acceptance.settle(cells, given, insist=insist)

    def _carry_free(self, wanted: Ints) -> tuple[Floats, Flags]:
        """Rows for places that want these labels, and which places are filled."""
        domain, labels = self._domain, wanted.copy()
        # A row may get its label from a source row of any other, whichever are wanted now.
        if domain.relabelling and (trades := np.isin(wanted, domain.relabelling.classes)).any():
            classes = domain.relabelling.classes
            labels[trades] = classes[
                repeat_by(domain.source_shares[classes], int(trades.sum()), self._rng)
            ]
        cells = domain.carry(self._draw_source(labels, {}, insist=False), self._rng)
        domain.relabel(cells, self._rng, self._sharpness)
        indices = deal(wanted, self._space.labels(cells))
        return cells[:, indices], indices >= 0

    def _carry_given(self, labels: Ints, given: Given, donors: Ints, *, insist: bool) -> Floats:
        domain, label = self._domain, self._space.label
        cells = self._transfer.carry(self._draw_source(labels, given, insist=insist), donors)
        for column, values in given.items():
            cells[column] = values
        if label not in given and not insist:
            domain.relabel(cells, self._rng)
        return cells

    def _choose_parents(self, labels: Ints, given: Given) -> tuple[Ints, Flags]:
        """A representative row for each row, and whether that has its label and given states."""
        space, rows = self._space, self._rows
        if not rows.shape[1]:
            return np.empty(0, dtype=np.int64), np.zeros(len(labels), dtype=bool)
        if self._is_free(given):
            return self._domain.pick_rows(labels, self._rng), self._has_rows[labels]
        shares = self._domain.shares + 1e-9 if space.label not in given else self._has_rows
        wanted = repeat_by(shares * self._has_rows, _TEMPLATES, self._rng)
        candidates = self._domain.pick_rows(wanted, self._rng)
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
