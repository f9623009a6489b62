"""Each field's distribution given the known ones, by the trained network, and draws from it."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.masked.distribution import Distribution, Distributions, pick
from sdv_bitshift.masked.heads import odds
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.nn.device import Hardware

_LEAST_WITHIN = 0.1
"""A number whose bounds are harder to meet is not drawn until it fits, but repaired."""


class Conditionals:
    """The trained network, with what it needs for each field ready on the device."""

    def __init__(self, plan: Plan, network: Network, hardware: Hardware) -> None:
        self.plan, self.hardware, self._network = plan, hardware, network.requires_grad_(False)
        embedding = network.state_embedding()
        self._start, self._embedding = embedding[0], embedding[1:]
        self._blocks = network.blocks()
        self._read_outs = {field: network.read_out(own) for field, own in plan.outputs.items()}
        widest = max(len(outputs) for outputs in plan.outputs.values()) * plan.mixture.n_components
        self._chunk_rows = hardware.chunk_rows(
            max(widest, network.layers["blocks"].shape[1], len(self._start))
        )
        self._class_ranks, self._class_scores = {}, {}
        for field in plan.numbers:
            codec = plan.layout.numbers[field]
            self._class_ranks[field] = self._floats(codec.class_ranks)
            self._class_scores[field] = self._floats(codec.scores(codec.class_ranks))[:, None, None]

    def blank(self, n_rows: int, *, imputing: bool = False) -> Tensor:
        """The states of rows in which every field is masked."""
        return (self._start + imputing * self._embedding[-1]).repeat(n_rows, 1)

    def reveal(self, states: Tensor, field: int, cells: Floats, rows: Ints | None = None) -> None:
        """``cells`` are those of the ``rows``, which are distinct, or else of all."""
        start, stop = self.plan.feature_starts[field : field + 2]
        batches, embedding = _chunks(len(cells), 4 * self._chunk_rows), self._embedding[start:stop]

        def add(index: int) -> None:
            codes, values = pd.factorize(cells[own := batches[index]], use_na_sentinel=False)
            table = self.hardware.tensor(self.plan.features(field, values)) @ embedding
            picks = self.hardware.tensor(codes)
            for part in _chunks(len(codes), self._chunk_rows):
                added = table.index_select(0, picks[part])
                if rows is None:
                    states[own][part].add_(added)
                else:
                    states.index_add_(0, self.hardware.tensor(rows[own][part]), added)

        self.hardware.map(add, len(batches))

    def draw(
        self,
        distributions: Distributions,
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
        all_uniforms = self._floats(uniforms)

        def of_chunk(rows: slice, distribution: Distribution, weights: Tensor) -> Tensor:
            classes, positions = pick(weights, all_uniforms[rows])
            if distribution.gaussians is not None:
                positions = distribution.positions(classes, self._class_ranks[field], positions)
            return torch.stack([classes, positions])

        classes, positions = self._map(of_chunk, distributions, factors, power, keys)
        return classes.astype(np.int64), positions

    def log_likelihoods(
        self,
        distributions: Distributions,
        field: int,
        cells: Floats,
        factors: np.ndarray,
        power: float = 1.0,
        bounds: Floats | None = None,
    ) -> Floats:
        """Of ``draw`` giving these cells, per unit of the codec's own density within a class.

        A number that falls outside the ranks ``bounds``, ``(2, n_rows)``, is drawn again.
        """
        codec = self.plan.layout.codecs[field]
        all_classes = self.hardware.tensor(codec.classes(cells).clip(min=0))
        if numbers := self.plan.layout.numbers.get(field):
            windows = self._floats(numbers.windows(cells)).T[:, None]

        def of_chunk(rows: slice, distribution: Distribution, weights: Tensor) -> Tensor:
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
            return own.nan_to_num().add(1e-12).log()

        return self._map(of_chunk, distributions, factors, power)

    def shares_within(self, distributions: Distributions, field: int, bounds: Floats) -> np.ndarray:
        """``(n_rows, n_classes)``: the part of each class that lies within the ranks ``bounds``."""
        pairs = zip(distributions, distributions.chunks, strict=True)
        found = [self._within(own, field, bounds[:, rows]).T for own, rows in pairs]
        return torch.cat(found).cpu().numpy()

    def chances(
        self,
        distributions: Distributions,
        field: int,
        ranks: Floats,
        factors: np.ndarray,
        power: float,
    ) -> Floats:
        """Of ``draw`` giving a number between the ``ranks``, ``(2, n_rows)``."""
        all_ranks = self._floats(ranks)

        def of_chunk(rows: slice, distribution: Distribution, weights: Tensor) -> Tensor:
            shares = distribution.shares_within(all_ranks[:, rows], self._class_ranks[field])
            return (weights * shares).sum(dim=0) / weights.sum(dim=0)

        return self._map(of_chunk, distributions, factors, power)

    def distributions(
        self, states: Tensor, field: int, *, are_alike: bool = False
    ) -> Distributions:
        """If all rows ``are_alike``, the first chunk serves for every one of its size."""
        chunks = _chunks(len(states), self._chunk_rows)
        own = Distributions(chunks, lambda index: self._distribution(states[chunks[index]], field))
        if not are_alike:
            return own
        first_or_last, last = cache(own.of_chunk), len(chunks) - 1
        return Distributions(chunks, lambda index: first_or_last(last * (index == last)))

    def _distribution(self, states: Tensor, field: int) -> Distribution:
        mixture, is_number = self.plan.mixture, field in self._class_scores
        outputs = self._network.read_states(states, self._blocks, self._read_outs[field])
        class_odds = odds(outputs[: -mixture.n_outputs] if is_number else outputs)
        softmax = class_odds / class_odds.sum(0)
        if not is_number:
            return Distribution(softmax)
        gaussians = mixture.read(outputs[-mixture.n_outputs :])
        return Distribution(softmax, gaussians, gaussians.below(self._class_scores[field]))

    def _map(
        self,
        work: Callable[[slice, Distribution, Tensor], Tensor],
        distributions: Distributions,
        factors: np.ndarray,
        power: float,
        keys: Ints | None = None,
    ) -> Floats:
        """``work`` gets each chunk's rows, its distribution, and the odds of ``draw``'s classes."""
        all_factors = self._floats(factors)
        all_keys = None if keys is None else self.hardware.tensor(keys)

        def of_chunk(index: int) -> Tensor:
            rows, distribution = distributions.chunks[index], distributions.of_chunk(index)
            own = rows if all_keys is None else all_keys[rows]
            factor = all_factors if len(factors) == 1 else all_factors[own]
            # torch's own power took a tenth of the sampling time.
            raised = distribution.probabilities.log().mul_(power).exp_()
            return work(rows, distribution, raised.mul_(factor.T))

        found = self.hardware.map(of_chunk, len(distributions.chunks))
        return torch.cat(found, dim=-1).cpu().double().numpy()

    def _within(self, distribution: Distribution, field: int, bounds: Floats) -> Tensor:
        edges = self._class_ranks[field]
        # A gap meets any bounds.
        return (
            distribution.shares_within(self._floats(bounds), edges) + (edges.diff() == 0)[:, None]
        )

    def _floats(self, array: np.ndarray) -> Tensor:
        return self.hardware.tensor(array, torch.float32)


def _chunks(n_rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]
