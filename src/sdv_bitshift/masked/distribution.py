"""One field's distribution in each of many rows, chunk by chunk."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from sdv_bitshift.masked.heads import Gaussians
from sdv_bitshift.nn.device import Hardware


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
        part, along = pick(parts, uniforms)
        ranks = torch.special.ndtr(self.gaussians.score_at(low.lerp(high, along)))
        first, last = class_ranks[classes], class_ranks[classes + 1]
        by_part = torch.cat([along[None], (ranks - first) / (last - first).clamp(min=1e-9)])
        return by_part.gather(0, part[None])[0].clamp(0, 1)


@dataclass(frozen=True)
class Distributions:
    """Each chunk's is computed when it is asked for, so that it stays in the cache."""

    chunks: list[slice]
    of_chunk: Callable[[int], Distribution]

    def __iter__(self) -> Iterator[Distribution]:
        return map(self.of_chunk, range(len(self.chunks)))

    def kept(self, hardware: Hardware) -> Distributions:
        """Computed now, for a caller that reads them again or after more fields are revealed."""
        return Distributions(self.chunks, hardware.map(self.of_chunk, len(self.chunks)).__getitem__)


def class_probabilities(distributions: Iterable[Distribution]) -> Tensor:
    """Each class's probability, ``(n_rows, n_classes)``."""
    return torch.cat([distribution.probabilities.T for distribution in distributions])


def pick(weights: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """Invert each row's distribution: the option that is hit, and how far into it."""
    above = weights.T.contiguous().cumsum(1)  # Thrice as fast as along the first axis.
    wanted = uniforms.clamp(1e-7, 1 - 1e-7)[:, None] * above[:, -1:]
    option = torch.searchsorted(above, wanted).clamp_(max=len(weights) - 1)
    overshoot = (above.gather(1, option) - wanted) / weights.T.gather(1, option).clamp(min=1e-30)
    return option[:, 0], (1 - overshoot[:, 0]).clamp(0, 1)
