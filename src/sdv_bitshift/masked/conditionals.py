"""Each field's distribution given the known ones, by the trained network, and draws from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.heads import Gaussians, odds
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware

_LEAST_WITHIN = 0.1
"""A number whose bounds are harder to meet is not drawn until it fits, but repaired."""


@dataclass(frozen=True)
class Distribution:
    """One field's distribution in a chunk of rows."""

    softmax: Tensor
    """``(n_classes, n_rows)``."""
    gaussians: Gaussians | None = None
    below: Tensor | None = None
    """Each Gaussian's share below each class edge, ``(n_classes + 1, n_components, n_rows)``."""

    @cached_property
    def probabilities(self) -> Tensor:
        if self.gaussians is None or self.below is None:
            return self.softmax
        return self.gaussians.mix(self.softmax, self.below.diff(dim=0))

    def shares_within(self, ranks: Tensor, class_ranks: Tensor) -> Tensor:
        """Of each class, the part that lies between ``ranks``, ``(2, n_rows)``."""
        assert self.gaussians is not None
        assert self.below is not None
        starts, widths = class_ranks[:-1, None], class_ranks.diff()[:, None]
        low, high = ((ranks[:, None] - starts) / widths.clamp(min=1e-9)).clamp(0, 1)
        of_softmax = self.softmax * (high - low)
        low, high = self.gaussians.below(torch.special.ndtri(ranks.clamp(0, 1))[:, None])
        within = self.gaussians.mix(of_softmax, self.below.clamp(low, high).diff(dim=0))
        return within / self.probabilities.clamp(min=1e-30)

    def positions(self, classes: Tensor, class_ranks: Tensor, uniforms: Tensor) -> Tensor:
        """Where in its class each row falls: evenly for the softmax, or as a Gaussian has it."""
        assert self.gaussians is not None
        assert self.below is not None
        index = classes.expand(1, *self.below.shape[1:])
        low, high = self.below.gather(0, index)[0], self.below.gather(0, index + 1)[0]
        parts = torch.cat(
            [self.softmax.gather(0, classes[None]), self.gaussians.weights * (high - low)]
        )
        part, along = _pick(parts, uniforms)
        ranks = torch.special.ndtr(self.gaussians.score_at(low.lerp(high, along)))
        first, last = class_ranks[classes], class_ranks[classes + 1]
        by_part = torch.cat([along[None], (ranks - first) / (last - first).clamp(min=1e-9)])
        return by_part.gather(0, part[None])[0].clamp(0, 1)


def class_probabilities(distributions: Iterable[Distribution]) -> Tensor:
    """Each class's probability, ``(n_rows, n_classes)``."""
    return torch.cat([distribution.probabilities.T for distribution in distributions])


def _pick(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Invert each row's distribution: the option that is hit, and how far into it."""
    above = weights.cumsum(0)
    wanted = uniforms.clamp(1e-7, 1 - 1e-7) * above[-1]
    option = (above[:-1] < wanted).sum(0, keepdim=True, dtype=torch.int16).long()
    overshoot = (above.gather(0, option) - wanted) / weights.gather(0, option).clamp(min=1e-30)
    return option[0], (1 - overshoot[0]).clamp(0, 1)


class Conditionals:
    """The trained network, with what it needs for each field ready on the device."""

    def __init__(self, plan: Plan, network: Network, hardware: Hardware) -> None:
        self.plan, self.hardware, self._network = plan, hardware, network.requires_grad_(False)
        self._start, self._embedding = network.layers["start"], network.layers["embedding"]
        self._blocks = network.blocks()
        self._read_outs = {field: network.read_out(own) for field, own in plan.outputs.items()}
        widest = max(len(outputs) for outputs in plan.outputs.values()) * plan.mixture.n_components
        self._chunk_rows = hardware.chunk_rows(max(widest, 2 * len(self._start)))
        self._class_ranks, self._class_scores = {}, {}
        for field in plan.numbers:
            codec = plan.layout.numbers[field]
            self._class_ranks[field] = self._floats(codec.class_ranks)
            self._class_scores[field] = self._floats(codec.scores(codec.class_ranks))[:, None, None]

    def blank(self, n_rows: int, *, imputing: bool = False) -> Tensor:
        """The embedding ``(n_rows, width)`` of rows in which every field is masked."""
        return (self._start + imputing * self._embedding[-1]).repeat(n_rows, 1)

    def reveal(self, hidden: Tensor, field: int, cells: Floats, rows: Ints | None = None) -> None:
        """``cells`` are those of the ``rows``, which are distinct, or else of all."""
        start, stop = self.plan.feature_starts[field : field + 2]
        features = self.hardware.tensor(self.plan.features(field, cells))
        if rows is None:
            hidden.addmm_(features, self._embedding[start:stop])
        else:
            hidden[self.hardware.tensor(rows)] += features @ self._embedding[start:stop]

    def draw(
        self,
        distributions: Iterable[Distribution],
        field: int,
        uniforms: Floats,
        factors: np.ndarray,
        keys: Ints | None = None,
        power: float = 1.0,
    ) -> tuple[Ints, Floats]:
        """Each row's class, and its position in that class.

        Args:
            distributions: The field's distribution, chunk by chunk.
            field: What to draw.
            uniforms: A number in [0, 1) for each row.
            factors: ``(n_keys, n_classes)``, factors on the probability of each class.
            keys: Which of ``factors`` each row gets. Else there is one for all, or one for each.
            power: To which the probabilities are raised, before the factors.
        """
        all_uniforms, drawn = self._floats(uniforms), []
        for rows, distribution, weights in self._corrected(distributions, factors, power, keys):
            classes, positions = _pick(weights, all_uniforms[rows])
            if distribution.gaussians is not None:
                positions = distribution.positions(classes, self._class_ranks[field], positions)
            drawn.append((classes, positions))
        classes, positions = (torch.cat(part).cpu() for part in zip(*drawn, strict=True))
        return classes.numpy(), positions.double().numpy()

    def log_likelihoods(
        self,
        distributions: Iterable[Distribution],
        field: int,
        cells: Floats,
        factors: np.ndarray,
        power: float = 1.0,
        bounds: Floats | None = None,
    ) -> Floats:
        """Of ``draw`` giving these cells, per unit of the codec's own density within a class.

        A number that falls outside the ranks ``bounds``, ``(2, n_rows)``, is drawn again.
        """
        codec, found = self.plan.layout.codecs[field], []
        all_classes = self.hardware.tensor(codec.classes(cells).clip(min=0))
        if numbers := self.plan.layout.numbers.get(field):
            windows = self._floats(numbers.windows(cells)).T[:, None]
        for rows, distribution, weights in self._corrected(distributions, factors, power):
            classes, probabilities = all_classes[None, rows], distribution.probabilities
            own = weights.gather(0, classes)[0] / weights.sum(dim=0)
            if gaussians := distribution.gaussians:
                low, high = gaussians.below(windows[:2, :, rows])
                of_softmax = distribution.softmax.gather(0, classes)[0]
                own *= gaussians.mix(of_softmax, (high - low) * windows[2, :, rows])
                own /= probabilities.gather(0, classes)[0]
            if bounds is not None:
                shares = self._within(distribution, field, bounds[:, rows])
                own /= ((weights * shares).sum(dim=0) / weights.sum(dim=0)).clamp(min=_LEAST_WITHIN)
            found.append(own)
        return torch.cat(found).nan_to_num().add(1e-12).log().cpu().double().numpy()

    def shares_within(
        self, distributions: list[Distribution], field: int, bounds: Floats
    ) -> np.ndarray:
        """``(n_rows, n_classes)``: the part of each class that lies within the ranks ``bounds``."""
        parts = np.split(bounds, range(self._chunk_rows, bounds.shape[1], self._chunk_rows), axis=1)
        found = [self._within(d, field, own).T for d, own in zip(distributions, parts, strict=True)]
        return torch.cat(found).cpu().numpy()

    def chances(
        self,
        distributions: Iterable[Distribution],
        field: int,
        ranks: Floats,
        factors: np.ndarray,
        power: float,
    ) -> Floats:
        """Of ``draw`` giving a number between the ``ranks``, ``(2, n_rows)``."""
        all_ranks, found = self._floats(ranks), []
        for rows, distribution, weights in self._corrected(distributions, factors, power):
            shares = distribution.shares_within(all_ranks[:, rows], self._class_ranks[field])
            found.append((weights * shares).sum(dim=0) / weights.sum(dim=0))
        return torch.cat(found).cpu().double().numpy()

    def distributions(self, hidden: Tensor, field: int) -> Iterator[Distribution]:
        mixture = self.plan.mixture
        for chunk in hidden.split(self._chunk_rows):
            outputs = self._network.outputs(chunk, self._blocks, self._read_outs[field])
            is_number = field in self._class_scores
            class_odds = odds(outputs[: -mixture.n_outputs] if is_number else outputs)
            softmax = class_odds / class_odds.sum(0)
            if is_number:
                gaussians = mixture.read(outputs[-mixture.n_outputs :])
                yield Distribution(softmax, gaussians, gaussians.below(self._class_scores[field]))
            else:
                yield Distribution(softmax)

    def _corrected(
        self,
        distributions: Iterable[Distribution],
        factors: np.ndarray,
        power: float,
        keys: Ints | None = None,
    ) -> Iterator[tuple[slice, Distribution, Tensor]]:
        """Each chunk's rows and distribution, and the odds by which ``draw`` picks its classes."""
        all_factors = self._floats(factors)
        all_keys = None if keys is None else self.hardware.tensor(keys)
        for index, distribution in enumerate(distributions):
            rows = slice(index * self._chunk_rows, (index + 1) * self._chunk_rows)
            own = rows if all_keys is None else all_keys[rows]
            factor = all_factors if len(factors) == 1 else all_factors[own]
            # torch's own power took a tenth of the sampling time.
            raised = distribution.probabilities.log().mul_(power).exp_()
            yield rows, distribution, raised.mul_(factor.T)

    def _within(self, distribution: Distribution, field: int, bounds: Floats) -> Tensor:
        edges = self._class_ranks[field]
        # A gap meets any bounds.
        return (
            distribution.shares_within(self._floats(bounds), edges) + (edges.diff() == 0)[:, None]
        )

    def _floats(self, array: np.ndarray) -> Tensor:
        return self.hardware.tensor(array, torch.float32)
