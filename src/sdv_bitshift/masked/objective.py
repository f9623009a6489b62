"""The masked diffusion loss: hide some fields of a row, and predict them from the rest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Ints
from sdv_bitshift.masked.emphasis import class_stresses
from sdv_bitshift.masked.heads import BUMP_OUTPUTS, Bumps, TargetChances
from sdv_bitshift.masked.link_priors import LinkPriors
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.table.fields.codec import Tally
from sdv_bitshift.table.fields.number_codec import NumberCodec

_CONDITIONED_SHARE = 0.5
_NEXT_FIELD_WEIGHT = 0.3


class Batch(NamedTuple):
    """Rows, their masks, and all of their loss that does not depend on the network."""

    rows: Tensor
    known: Tensor
    """``(n_rows, n_fields)``, 1 where the network sees the field."""
    link_entries: Tensor
    """``(n_rows, n_links)``, for ``LinkPriors.logits``."""
    targets: Tensor
    """``(n_rows, n_heads)``, places among all the classes."""
    weights: Tensor
    """``(n_rows, n_heads)``, each prediction's part in the row's loss."""
    windows: Tensor
    """``(n_rows, 3, n_numbers)``."""

    def split(self, n_rows: int) -> list["Batch"]:
        return [Batch(*parts) for parts in zip(*(part.split(n_rows) for part in self), strict=True)]


class Objective:
    """Holds the training rows on the device. Nothing in a step loops over columns or waits."""

    def __init__(self, plan: Plan, tallies: list[Tally], rows: Ints, hardware: Hardware) -> None:
        self._hardware = hardware
        codecs, tensor = plan.layout.codecs, hardware.tensor
        features = torch.empty(
            len(rows), plan.feature_starts[-1], dtype=hardware.dtype, device="cpu"
        )
        classes = np.empty((len(rows), len(plan.heads)), dtype=np.int16)
        windows = np.empty((len(rows), 3, len(plan.numbers)), dtype=np.float32)
        for field, (codec, tally) in enumerate(zip(codecs, tallies, strict=True)):
            used, codes = (
                np.unique(tally.codes[rows], return_inverse=True)
                if len(rows) < len(tally.values)
                else (slice(None), tally.codes[rows])
            )
            values = tally.values[used]
            start, stop = plan.feature_starts[field : field + 2]
            features[:, start:stop] = torch.from_numpy(
                plan.features(field, values).take(codes, axis=0)
            )
            if field in plan.outputs:
                head = plan.heads.index(field)
                classes[:, head] = codec.classes(values)[codes]
                if isinstance(codec, NumberCodec):
                    windows[:, :, head] = codec.windows(values).take(codes, axis=0)
        self._features = features.to(hardware.device)
        self._classes, self._windows = tensor(classes), tensor(windows)
        stresses = class_stresses(plan).astype(np.float32)
        self._stresses = tensor(stresses)
        self.row_stresses = np.ones(len(rows), dtype=np.float32)
        """How often to draw each row in training."""
        for head, start in enumerate(plan.class_starts[:-1]):
            stress = stresses[start + classes[:, head].clip(min=0)]
            np.maximum(self.row_stresses, stress, out=self.row_stresses)
        self._link_priors = LinkPriors(plan, tallies, rows, hardware)

        reveals = np.zeros((len(plan.order), len(codecs)), dtype=np.float32)
        for turn, field in enumerate(plan.order):
            reveals[turn, plan.revealed_with(field)] = 1
        self._turn_of_field = tensor(reveals.argmax(axis=0))
        self._link_reveals = tensor(reveals[: len(plan.layout.links)])
        self._n_columns, self._n_turns = len(plan.layout.names), len(plan.order)
        self._heads = tensor(np.array(plan.heads))
        self._class_starts = tensor(plan.class_starts[:-1])
        self._head_of_class = tensor(np.repeat(range(len(plan.heads)), np.diff(plan.class_starts)))
        self._field_of_feature = tensor(np.repeat(range(len(codecs)), np.diff(plan.feature_starts)))

    def batch(self, rows: Tensor, generator: torch.Generator, *, stressed: bool = False) -> Batch:
        """``stressed`` says that the rows were drawn in proportion to ``row_stresses``."""
        known = self._draw_known(len(rows), generator)
        link_keys = self._link_priors.known_keys(known)
        masked = ~known[:, self._heads]
        masked[:, len(self._heads) - len(self._link_reveals) :] &= link_keys.any(dim=2)
        turns = torch.where(masked, self._turn_of_field[self._heads], self._n_turns).float()
        is_next = masked & (turns == turns.amin(dim=1, keepdim=True))
        spread = masked.float() / masked.sum(dim=1, keepdim=True).clamp(min=1)
        classes = self._classes.index_select(0, rows)
        targets = classes.clamp(min=0) + self._class_starts
        weights = spread.lerp(is_next.float(), _NEXT_FIELD_WEIGHT) * (classes >= 0)
        if stressed:
            stresses = self._stresses.take(targets)
            known_stress = torch.where(known[:, self._heads], stresses, 1).amax(dim=1)
            weights *= stresses * (known_stress / stresses.amax(dim=1))[:, None]
        entries, windows = self._link_priors.entries(rows, link_keys), self._windows[rows]
        return Batch(rows, known.to(self._features.dtype), entries, targets, weights, windows)

    def loss(self, network: Network, batch: Batch, *, stressed: bool = False) -> Tensor:
        """The mean negative log likelihood of a masked field, in nats."""
        features = self._features.index_select(0, batch.rows)
        outputs = network(features.mul_(batch.known.index_select(1, self._field_of_feature)))
        n_classes, n_numbers = len(self._head_of_class), self._windows.shape[2]
        priors = self._link_priors.logits(batch.link_entries)
        with torch.no_grad():  # A constant shift leaves the gradient as it is.
            outputs[n_classes - len(priors) : n_classes] += priors
            if stressed:
                outputs[:n_classes] += self._stresses.log()[:, None]
        logits, bump_outputs = outputs.split([n_classes, n_numbers * BUMP_OUTPUTS])
        chances = TargetChances.apply(logits, self._head_of_class, batch.targets.T.contiguous())
        of_numbers, of_categories = chances.split([n_numbers, len(chances) - n_numbers])
        bumps = Bumps.read(bump_outputs.view(n_numbers, BUMP_OUTPUTS, len(features)))
        windows = batch.windows.permute(1, 2, 0).contiguous().unsqueeze(2)
        low, high = bumps.below(windows[:2])
        of_numbers = bumps.mix(of_numbers, (high - low) * windows[2])
        log_chances = torch.cat([of_numbers, of_categories]).add(1e-20).log()
        return (log_chances * batch.weights.T).sum() / -len(features)

    def _draw_known(self, n_rows: int, generator: torch.Generator) -> Tensor:
        """What a sampler sees at some turn: the fields before it, and at times given ones too."""

        def uniform(n_columns: int) -> Tensor:
            shape, device = (n_rows, n_columns), self._hardware.device
            return torch.rand(shape, generator=generator, dtype=torch.float32, device=device)

        turn, is_conditioned, density = uniform(3).split(1, dim=1)
        is_conditioned = is_conditioned < _CONDITIONED_SHARE
        # Given columns matter most at the first turns, when nothing else is known.
        turn = torch.where(is_conditioned, turn**2 * self._n_turns, 1 + turn * (self._n_turns - 1))
        turn = turn.long().clamp(max=self._n_turns - 1)
        density = (density**4 + 1 / (self._n_columns + 1)) * is_conditioned
        known = self._turn_of_field < turn
        known[:, : self._n_columns] |= uniform(self._n_columns) < density
        known |= (uniform(len(self._link_reveals)) < density / 2).float() @ self._link_reveals > 0
        return known
