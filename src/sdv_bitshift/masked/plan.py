"""Each field's turn, and where it lies in the network's input and output."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.masked.heads import MixtureHead
from sdv_bitshift.masked.order import find_needs
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.rule import Rule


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
        self.n_features = int(self.feature_starts[-1]) + 1
        """The last is 1 in a row that is being imputed: there, no field is predicted as a gap."""

    def features(self, field: int, cells: Floats) -> Features:
        """A 1 that says the field is known, then its codec's features.

        A column's category that was withheld reads as masked.
        """
        described = self.layout.codecs[field].features(cells)
        is_known = np.ones(len(cells), dtype=np.float32)
        if field in self.layout.categories and field < len(self.layout.columns):
            is_known[self.layout.codecs[field].classes(cells) < 0] = 0
        return np.hstack([is_known[:, None], described])

    def order_given(self, given: Collection[int]) -> list[int]:
        """The order, with what formulas need first if the columns that they give are given.

        Each such formula is solved for its finest source, which then counts as given in turn.
        """
        layout, fixed, order = self.layout, set(given), dict.fromkeys(self.layout.combinations)
        needs = find_needs(layout)

        def visit(column: int) -> None:
            if column not in order and column not in fixed:
                for source in needs.get(column, ()):
                    visit(source)
                order.update(dict.fromkeys([*layout.leading_to(column), column]))

        def can_absorb(rule: Rule, column: int) -> bool:
            if rule.columns[0] in layout.derived:
                return layout.pins_down(rule.columns[0], column)
            return (
                column in layout.numbers and rule.can_solve(column) and layout.solves(rule, column)
            )

        equations = [rule for rule in layout.equations if rule.columns[-1] in self.order]
        for rule in sorted(equations, key=lambda rule: -self.order.index(rule.columns[-1])):
            unknown = [c for c in rule.sources if c in layout.unlinked - fixed]
            is_choice = len(unknown) > 1 or rule.columns[0] not in layout.derived
            solvable = [c for c in unknown if is_choice and can_absorb(rule, c)]
            if rule.columns[-1] in fixed and solvable:
                fixed.add(last := max(solvable, key=lambda c: layout.numbers[c].entropy))
                for source in unknown:
                    visit(source)
                order[last] = None
        return list(order | dict.fromkeys(self.order))

    def revealed_with(self, field: int) -> list[int]:
        combination = self.layout.combinations.get(field)
        return [field] if combination is None else [field, *combination.link.columns]

    @cached_property
    def turns(self) -> list[int]:
        """The turn at which a free row gets each field, or -1 for one that is always given."""
        turns = [-1] * len(self.layout.fields)
        for turn, field in reversed(list(enumerate(self.order))):
            for revealed in self.revealed_with(field):
                turns[revealed] = turn
        return turns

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
