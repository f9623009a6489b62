"""A batch of partly revealed rows, and draws of their masked fields from the network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.heads import BUMP_OUTPUTS, Bumps, odds
from sdv_bitshift.masked.network import run_blocks
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.weights import Weights
from sdv_bitshift.table.fields.number_codec import NumberCodec, to_score


@dataclass(frozen=True)
class Forecast:
    """One field's distribution in a chunk of rows."""

    softmax: Tensor
    """``(n_classes, n_rows)``."""
    bumps: Bumps | None = None
    below: Tensor | None = None
    """Each bump's share below each class edge, ``(n_classes + 1, n_bumps, n_rows)``."""

    def chances(self) -> Tensor:
        if self.bumps is None or self.below is None:
            return self.softmax
        return self.bumps.mix(self.softmax, self.below.diff(dim=0))

    def positions(self, classes: Tensor, class_ranks: Tensor, uniforms: Tensor) -> Tensor:
        """Where in its class each row falls: evenly for the softmax's part, or as a bump has it."""
        assert self.bumps is not None
        assert self.below is not None
        index = classes.expand(1, *self.below.shape[1:])
        low, high = self.below.gather(0, index)[0], self.below.gather(0, index + 1)[0]
        parts = torch.cat(
            [self.softmax.gather(0, classes[None]), self.bumps.weights * (high - low)]
        )
        part, along = _pick(parts, uniforms)
        ranks = torch.special.ndtr(self.bumps.score_at(low.lerp(high, along)))
        first, last = class_ranks[classes], class_ranks[classes + 1]
        by_part = torch.cat([along[None], (ranks - first) / (last - first).clamp(min=1e-9)])
        return by_part.gather(0, part[None])[0].clamp(0, 1)


def class_chances(forecasts: Iterable[Forecast]) -> Tensor:
    """Each class's probability, ``(n_rows, n_classes)``."""
    return torch.cat([forecast.chances().T for forecast in forecasts])


def _pick(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Invert each row's distribution: the option that is hit, and how far into it."""
    above = weights.cumsum(0)
    wanted = uniforms.clamp(1e-7, 1 - 1e-7) * above[-1]
    option = (above[:-1] < wanted).sum(0, keepdim=True, dtype=torch.int16).long()
    overshoot = (above.gather(0, option) - wanted) / weights.gather(0, option).clamp(min=1e-30)
    return option[0], (1 - overshoot[0]).clamp(0, 1)


class Denoiser:
    """The trained network, with what it needs for each field ready on the device."""

    def __init__(self, plan: Plan, weights: Weights, hardware: Hardware) -> None:
        self.plan = plan
        self.hardware = hardware
        self._start, self._embedding = map(self._floats, (weights["start"], weights["embedding"]))
        self._matrices = hardware.tensor(weights["blocks"], hardware.dtype).unbind()
        self._biases = hardware.tensor(weights["block_biases"], hardware.dtype)
        # A field has few outputs, so the last projection is far cheaper folded into its read-out.
        direct = weights["read_out"]
        folded = direct @ weights["blocks"][-1].T
        self._read_outs = {
            field: (
                hardware.tensor(direct[outputs], hardware.dtype),
                hardware.tensor(folded[outputs], hardware.dtype),
                self._floats(weights["read_out_bias"][outputs, None]),
            )
            for field, outputs in plan.outputs.items()
        }
        self._class_ranks, self._class_scores = {}, {}
        for field in plan.numbers:
            codec = plan.layout.codecs[field]
            assert isinstance(codec, NumberCodec)
            self._class_ranks[field] = self._floats(codec.class_ranks)
            self._class_scores[field] = self._floats(to_score(codec.class_ranks))[:, None, None]

    def blank(self, n_rows: int) -> Tensor:
        """The embedding ``(n_rows, width)`` of rows in which every field is masked."""
        return self._start.repeat(n_rows, 1)

    def reveal(self, hidden: Tensor, field: int, cells: Floats, sign: int = 1) -> None:
        """With a ``sign`` of -1, mask the field again."""
        start, stop = self.plan.feature_starts[field : field + 2]
        features = self.hardware.tensor(self.plan.features(field, cells))
        hidden.addmm_(features, self._embedding[start:stop], alpha=sign)

    def draw(
        self,
        forecasts: Iterable[Forecast],
        field: int,
        uniforms: Floats,
        boosts: np.ndarray,
        keys: Ints | None = None,
    ) -> tuple[Ints, Floats]:
        """Each row's class, and its position in that class.

        Args:
            forecasts: The field's distribution, chunk by chunk.
            field: What to draw.
            uniforms: A number in [0, 1) for each row.
            boosts: ``(n_keys, n_classes)``, factors on the chance of each class.
            keys: Which of ``boosts`` each row gets, if there are several.
        """
        all_uniforms, all_boosts = self._floats(uniforms), self._floats(boosts)
        all_keys = None if keys is None else self.hardware.tensor(keys)
        drawn = []
        for place, forecast in enumerate(forecasts):
            rows = slice(place * self.hardware.chunk_rows, (place + 1) * self.hardware.chunk_rows)
            boost = all_boosts if all_keys is None else all_boosts[all_keys[rows]]
            classes, positions = _pick(forecast.chances() * boost.T, all_uniforms[rows])
            if forecast.bumps is not None:
                positions = forecast.positions(classes, self._class_ranks[field], positions)
            drawn.append((classes, positions))
        classes, positions = (torch.cat(part).cpu() for part in zip(*drawn, strict=True))
        return classes.numpy(), positions.double().numpy()

    def chance_of(self, hidden: Tensor, field: int, cells: Floats) -> np.ndarray:
        """The chance of each row's class in a known field, judged by all its other known fields."""
        self.reveal(hidden := hidden.clone(), field, cells, -1)
        chances = class_chances(self.forecasts(hidden, field))
        classes = self.hardware.tensor(self.plan.layout.codecs[field].classes(cells))
        return chances.gather(1, classes[:, None])[:, 0].cpu().numpy()

    def forecasts(self, hidden: Tensor, field: int) -> Iterator[Forecast]:
        direct, folded, bias = self._read_outs[field]
        for chunk in hidden.split(self.hardware.chunk_rows):
            chunk, inner = run_blocks(chunk.to(direct.dtype), self._matrices, self._biases)
            outputs = (direct @ chunk.T).addmm_(folded, inner.T).float().add_(bias)
            is_number = field in self._class_scores
            class_odds = odds(outputs[:-BUMP_OUTPUTS] if is_number else outputs)
            softmax = class_odds / class_odds.sum(0)
            if is_number:
                bumps = Bumps.read(outputs[-BUMP_OUTPUTS:])
                yield Forecast(softmax, bumps, bumps.below(self._class_scores[field]))
            else:
                yield Forecast(softmax)

    def _floats(self, array: np.ndarray) -> Tensor:
        return self.hardware.tensor(array, torch.float32)
