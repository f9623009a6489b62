"""Real rows on the device, dealt out in batches with some of their fields masked."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.link_priors import LinkPriors
from sdv_bitshift.masked.loss import Batch
from sdv_bitshift.masked.oversampling import class_rates
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import MAX_HELD_OUT_ROWS
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.draws import repeat_by

_CONDITIONED_SHARE, _IMPUTING_SHARE = 0.35, 0.15
"""Of the rows, those with random given columns, and those whose gaps are masked and never
predicted, as in imputation. The rest are masked as free rows are."""
_IMPUTING_POWER, _IMPUTING_WEIGHT = 0.7, 2.0
"""Such a row knows 60% of its fields, on average. It has few targets, so each weighs more."""
_MASKED_ROWS = 8_192
"""Masking many batches at once is quicker."""


class Batches:
    """Nothing in a step loops over columns, or waits for the device."""

    def __init__(
        self,
        plan: Plan,
        table: RealRows,
        training: Ints,
        held_out: Ints,
        hardware: Hardware,
        next_weight: float,
    ) -> None:
        self._next_weight = next_weight
        self._hardware, self._n_training, self._n_held_out = hardware, len(training), len(held_out)
        layout, tensor, rows = plan.layout, hardware.tensor, np.append(training, held_out)
        features = torch.ones((len(rows), plan.n_features), dtype=hardware.dtype, device="cpu")
        is_gap = np.zeros((len(rows), len(layout.fields) + 1), dtype=bool)
        classes = np.empty((len(rows), len(plan.heads)), dtype=np.int16)
        windows = np.empty((len(rows), 3, len(plan.numbers)), dtype=np.float32)
        for field, (codec, tally) in enumerate(zip(layout.codecs, table.tallies, strict=True)):
            used, codes = (
                np.unique(tally.codes[rows], return_inverse=True)
                if len(rows) < len(tally.values)
                else (slice(None), tally.codes[rows])
            )
            values = tally.values[used]
            start, stop = plan.feature_starts[field : field + 2]
            features[:, start:stop] = torch.from_numpy(plan.features(field, values).take(codes, 0))
            is_gap[:, field] = np.isnan(values)[codes]
            if field in plan.outputs:
                head = plan.heads.index(field)
                classes[:, head] = codec.classes(values)[codes]
                if field in layout.numbers:
                    windows[:, :, head] = layout.numbers[field].windows(values).take(codes, axis=0)
        for column, is_solved in layout.solved_rows(
            lambda fields: table.cells(fields, rows)
        ).items():
            if column in plan.outputs:
                classes[is_solved, plan.heads.index(column)] = -1
        self.class_counts = {
            field: np.bincount(own[own >= 0], minlength=len(layout.codecs[field].class_shares))
            for field, own in zip(plan.heads, classes.T, strict=True)
        }
        """Among the rows in which each field is drawn, and not solved."""
        for field, derived in layout.derived.items():
            is_gap[:, field] = is_gap[:, derived.inputs()].any(axis=1)
        for field, combination in layout.combinations.items():
            is_gap[:, field] = is_gap[:, combination.link.columns].any(axis=1)
        self._features, self._is_gap = features.to(hardware.device), tensor(is_gap)
        self._classes, self._windows = tensor(classes), tensor(windows)
        rates = class_rates(plan).astype(np.float32)
        self._rates, self._row_rates = tensor(rates), np.ones(len(training))
        for start, of_head in zip(plan.class_starts, classes[: len(training)].T, strict=False):
            np.maximum(self._row_rates, rates[start + of_head.clip(min=0)], out=self._row_rates)
        self._link_priors = LinkPriors(plan, table, rows, hardware)

        fields = range(len(layout.fields))
        reveals = np.zeros((len(plan.order), len(fields)), dtype=np.float32)
        for turn, field in enumerate(plan.order):
            reveals[turn, plan.revealed_with(field)] = 1
        self._turn_of_field, self._has_context = tensor(np.array(plan.turns)), bool(layout.context)
        self._link_reveals = tensor(reveals[: len(layout.combinations)])
        self._width = max(plan.n_features, len(plan.prior_outputs()))
        self._is_link = tensor(np.isin(fields, list(layout.combinations)))
        self._n_columns, self._n_turns = len(layout.columns), len(plan.order)
        self._turn_ends = tensor(self._turn_shares(plan, len(rows)).cumsum()[:-1], torch.float32)
        self._heads = tensor(np.array(plan.heads))
        self._class_starts = tensor(plan.class_starts[:-1])
        widths = np.diff(plan.feature_starts, append=plan.n_features)
        self._field_of_feature = tensor(np.arange(len(widths)).repeat(widths))

    def training(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Endless passes, with rare classes oversampled. Dealing is less noisy than drawing."""
        generator = self._hardware.generator(rng)
        masked_rows = batch_size * math.ceil(_MASKED_ROWS / batch_size)
        n_rows = max(int(self._row_rates.sum()) // batch_size * batch_size, masked_rows)
        while True:
            rows = self._hardware.tensor(repeat_by(self._row_rates, n_rows, rng))
            for part in rows.split(masked_rows):
                known = self._draw_known(len(part), generator)
                yield from self.masked(part, known, batch_size, oversampled=True)

    def validation(self, rng: np.random.Generator) -> list[list[Batch]]:
        """Training rows, and then held-out rows, under the same masks."""
        hardware, n_training = self._hardware, self._n_training
        seats = np.arange(min(MAX_HELD_OUT_ROWS, 4 * self._n_held_out * self._n_turns))
        known = self._draw_known(len(seats), hardware.generator(rng))
        seen = rng.permutation(n_training)[seats % n_training]
        return [
            list(self.masked(hardware.tensor(rows), known, hardware.chunk_rows(self._width)))
            for rows in (seen, n_training + seats % self._n_held_out)
        ]

    def masked(
        self, rows: Tensor, known: Tensor, batch_size: int, *, oversampled: bool = False
    ) -> Iterator[Batch]:
        """``known`` marks the fields that the network sees of each row, and last if it imputes."""
        is_hidden = self._is_gap.index_select(0, rows) & known[:, -1:]
        known = known & ~is_hidden
        link_keys = self._link_priors.known_keys(known[:, :-1])
        masked = ~(known | is_hidden)[:, self._heads]
        masked[:, len(self._heads) - len(self._link_reveals) :] &= link_keys.any(dim=2)
        turns = torch.where(masked, self._turn_of_field[self._heads], self._n_turns).float()
        is_next = masked & (turns == turns.amin(dim=1, keepdim=True))
        spread = masked.float() / masked.sum(dim=1, keepdim=True).clamp(min=1)
        classes = self._classes.index_select(0, rows)
        targets = classes.clamp(min=0) + self._class_starts
        in_order = spread.lerp(is_next.float(), self._next_weight)
        weights = torch.where(known[:, -1:], _IMPUTING_WEIGHT * spread, in_order) * (classes >= 0)
        if oversampled:
            rates = self._rates.take(targets)
            known_rate = torch.where(known[:, self._heads], rates, 1).amax(dim=1)
            weights *= rates * (known_rate / rates.amax(dim=1))[:, None]
        log_rates = self._rates.log()[:, None] * oversampled
        entries, windows = self._link_priors.entries(rows, link_keys), self._windows[rows]
        known = known.to(self._features.dtype)
        for start in range(0, len(rows), batch_size):
            part = slice(start, start + batch_size)
            features = self._features.index_select(0, rows[part])
            yield Batch(
                features.mul_(known[part].index_select(1, self._field_of_feature)),
                targets[part].T.contiguous(),
                weights[part].T,
                windows[part].permute(1, 2, 0).contiguous().unsqueeze(2),
                self._link_priors.logits(entries[part]),
                log_rates,
            )

    def _turn_shares(self, plan: Plan, n_rows: int) -> Floats:
        """Of the training rows. A field that is mostly solved has little to teach."""
        drawn = np.array([self.class_counts[field].sum() for field in plan.order]) / n_rows
        return (shares := np.sqrt(drawn) + 1e-3) / shares.sum()

    def _turn_at(self, uniforms: Tensor) -> Tensor:
        return torch.searchsorted(self._turn_ends, uniforms.contiguous(), right=True)

    def _draw_known(self, n_rows: int, generator: torch.Generator) -> Tensor:
        """What a sampler sees at some turn: the fields before it, and at times given ones too."""

        def uniform(n_columns: int) -> Tensor:
            shape, device = (n_rows, n_columns), self._hardware.device
            return torch.rand(shape, generator=generator, dtype=torch.float32, device=device)

        turn, kind, density = uniform(3).split(1, dim=1)
        if self._has_context:  # Nothing else is given to such a model.
            return torch.hstack([self._turn_of_field < self._turn_at(turn), kind < 0])
        is_conditioned, is_imputing = kind < _CONDITIONED_SHARE, kind > 1 - _IMPUTING_SHARE
        # Given columns matter most at the first turns, when nothing else is known.
        first = self._turn_ends[:1].sum()
        turn = self._turn_at(torch.where(is_conditioned, turn**2, first + turn * (1 - first)))
        sparse = (density**4 + 1 / (self._n_columns + 1)) * is_conditioned
        density = torch.where(is_imputing, density**_IMPUTING_POWER, sparse)
        known = self._turn_of_field < turn * ~is_imputing
        is_given = uniform(known.shape[1]) < density
        is_given[:, self._n_columns :] &= is_imputing
        has_link = uniform(len(self._link_reveals)) < density / 2
        known |= is_given & ~self._is_link
        known |= has_link.float() @ self._link_reveals > 0
        return torch.hstack([known, is_imputing])
