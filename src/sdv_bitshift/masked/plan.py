"""The order in which fields are unmasked, and where each lies in the network's input and output."""

from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.masked.heads import MixtureHead
from sdv_bitshift.table.layout import Layout

_RARE_LABEL_SHARE = 0.02
"""A batch holds only a handful of rows with a rarer label."""


def choose_order(layout: Layout) -> list[int]:
    """Links first, which reveal their columns too. Then many-valued fields, and totals last.

    A rare label comes early too: what its rows look like is easier to learn than when it occurs.
    """
    linked = {column for field in layout.combinations.values() for column in field.link.columns}
    totals = [rule.columns[-1] for rule in layout.equations if rule.columns[-1] not in linked]
    placed = {*layout.combinations, *linked, *totals}

    def fineness(field: int) -> tuple[int, int]:
        if field in layout.numbers:
            return 1, len(layout.numbers[field].lows)
        codec = layout.categories[field]
        if len(codec.values) == 2 and codec.class_shares.min() < _RARE_LABEL_SHARE:
            return 3, 0
        return 2 if codec.profiles.size else 0, len(codec.values)

    free = sorted(set(range(len(layout.fields))) - placed, key=fineness, reverse=True)
    # Given a total, its last term is solved for, and only a fine one can take up any remainder.
    terms = [field for field in free if any(field in rule.columns for rule in layout.equations)]
    free = _reverse_among(free, terms)
    return [*layout.combinations, *free, *totals]


def _reverse_among(fields: list[int], chosen: list[int]) -> list[int]:
    swaps = dict(zip(chosen, reversed(chosen), strict=True))
    return [swaps.get(field, field) for field in fields]


class Plan:
    def __init__(self, layout: Layout, order: list[int], mixture: MixtureHead) -> None:
        self.layout, self.order, self.mixture = layout, order, mixture
        self.numbers = [f for f in order if f in layout.numbers]
        """The fields that have Gaussians. Their outputs follow all the class logits."""
        self.heads = self.numbers + sorted(set(order) - set(self.numbers))
        """The fields that are predicted, in the order of their class logits. Links are last."""
        self.class_starts = np.cumsum(
            [0] + [len(layout.codecs[f].class_shares) for f in self.heads]
        )
        widths = [self.features(field, np.empty(0)).shape[1] for field in range(len(layout.codecs))]
        self.feature_starts = np.cumsum([0, *widths])

    def features(self, field: int, cells: Floats) -> Features:
        """A 1 that says the field is known, then its codec's features.

        A column's category that was withheld reads as masked.
        """
        described = self.layout.codecs[field].features(cells)
        is_known = np.ones(len(cells), dtype=np.float32)
        if field in self.layout.categories and field not in self.layout.combinations:
            is_known[self.layout.codecs[field].classes(cells) < 0] = 0
        return np.hstack([is_known[:, None], described])

    def revealed_with(self, field: int) -> list[int]:
        combination = self.layout.combinations.get(field)
        return [field] if combination is None else [field, *combination.link.columns]

    @cached_property
    def outputs(self) -> dict[int, Ints]:
        """Each head's class logits, then its Gaussians."""
        outputs = {f: np.arange(*self.class_starts[i : i + 2]) for i, f in enumerate(self.heads)}
        for index, field in enumerate(self.numbers):
            start = self.class_starts[-1] + index * self.mixture.n_outputs
            outputs[field] = np.append(outputs[field], start + np.arange(self.mixture.n_outputs))
        return outputs

    def prior_outputs(self) -> Floats:
        """Outputs that give every field its own marginal distribution. A link's counts do that."""
        logits = [
            np.log(self.layout.codecs[field].class_shares) * (field not in self.layout.combinations)
            for field in self.heads
        ]
        return np.concatenate([*logits, np.tile(self.mixture.prior_outputs(), len(self.numbers))])
