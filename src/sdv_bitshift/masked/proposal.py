"""One pass: unmask a batch of rows field by field, keeping the rules."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.conditionals import Conditionals, Distribution
from sdv_bitshift.sampling.loop import Given, Leniency, retry
from sdv_bitshift.table.draws import GroupedChoice, even_uniforms, even_uniforms_within
from sdv_bitshift.table.rules.rule import Rule

_REDRAWS = 8
"""A value that breaks a rule this often is repaired, which bends the distribution less than
dropping the row would."""
_LEAST_LIFT = 0.03


class Proposal:
    """``cells`` are ``(n_fields, n_rows)``. ``valid`` marks the rows that keep every rule.

    With given values and ``Leniency.RELAXED``, a column that is solved for may leave its range.
    With ``FORCED``, a link may also ignore known columns that none of its combinations has.
    """

    def __init__(
        self,
        conditionals: Conditionals,
        factors: list[Floats],
        given: Given,
        n_rows: int,
        rng: np.random.Generator,
        leniency: Leniency = Leniency.STRICT,
    ) -> None:
        self._conditionals, self._factors, self._rng, self._leniency = (
            conditionals,
            factors,
            rng,
            leniency,
        )
        self._layout = conditionals.plan.layout
        self._keeps_ranges = leniency == Leniency.STRICT or not given
        self.cells = np.full((len(self._layout.codecs), n_rows), np.nan)
        self.valid = np.ones(n_rows, dtype=bool)
        self.hidden = conditionals.blank(n_rows)
        self._known: set[int] = set()
        for field, cells in given.items():
            self.cells[field] = cells
        self._reveal(list(given))

    def turns(self) -> Iterator[int]:
        """The fields to unmask. Of the links, the one that is most pinned down goes first."""
        links = dict(self._layout.combinations)
        while links:
            field = max(links, key=self._pinning)
            del links[field]
            yield field
        yield from (field for field in self._conditionals.plan.order if field not in self._known)

    def unmask(self, field: int, distributions: list[Distribution] | None = None) -> None:
        """``distributions`` for all the rows spare the first pass of the network."""
        fresh = [f for f in self._conditionals.plan.revealed_with(field) if f not in self._known]
        rules = self._due(self._layout.rules, fresh)

        def attempt(rows: Ints, number: int) -> Flags:
            if field in self._layout.combinations:
                self._draw_link(field, rows)
            else:
                ready = None if number else distributions
                self._draw(field, rows, ready or self._distributions(field, rows))
            return self._keep(rules, rows) | ~self.valid[rows]

        rows = retry(np.arange(len(self.valid)), attempt, _REDRAWS)
        if len(rows) and field not in self._layout.combinations:
            self._repair(rules, field, rows)
        self.valid[rows] &= self._keep(rules, rows)
        self._reveal(fresh)

    def reject_unlikely(self, field: int) -> None:
        """Reject finished rows that, to the network, all but rule out their one given value.

        It knows a field from the rest better than the rest from one field. Of rows that truly
        follow the value, at most ``_LEAST_LIFT`` can fail this test.
        """
        codec = self._layout.codecs[field]
        if field in self._conditionals.plan.outputs:
            probabilities = self._conditionals.probability_of(self.hidden, field, self.cells[field])
            classes = codec.classes(self.cells[field])
            self.valid &= (probabilities > _LEAST_LIFT * codec.class_shares[classes]) | (
                classes < 0
            )

    def _draw(self, field: int, rows: Ints, distributions: Iterable[Distribution]) -> None:
        codec, categories = self._layout.codecs[field], self._layout.categories.get(field)
        uniforms = even_uniforms(len(rows), self._rng)
        factors = self._factors[field][None]
        classes, positions = self._conditionals.draw(distributions, field, uniforms, factors)
        if categories and len(categories.values) > len(codec.class_shares):
            positions = even_uniforms_within(classes, self._rng)
        self.cells[field, rows] = self._layout.round(field, codec.decode(classes, positions))
        if equations := self._due(self._layout.equations, [field]):
            self._repair(equations[:1], field, rows)

    def _repair(self, rules: list[Rule], field: int, rows: Ints) -> None:
        for rule in rules:
            own = self._cells_of(rule.columns, rows)
            self.cells[field, rows] = self._layout.repair(rule, field, own)
        cells = self.cells[field, rows]
        fits = self._layout.codecs[field].classes(cells) >= 0
        if codec := self._layout.numbers.get(field):
            low, high = self._layout.round(field, np.array([codec.lows[0], codec.highs[-1]]))
            if not self._keeps_ranges:
                low, high = -np.inf if low < 0 else 0, np.inf
            fits &= ~((cells < low) | (cells > high))
        self.valid[rows] &= fits

    def _draw_link(self, field: int, rows: Ints, indices: list[int] | None = None) -> None:
        """Draw combinations that agree with the known columns at ``indices`` of the link.

        A combination's probability is its count, times how much likelier its class becomes, by the
        network, through the rest of what is known.
        """
        link, codec = self._layout.combinations[field].link, self._layout.categories[field]
        indices = self._known_indices(field) if indices is None else indices
        columns = [link.columns[index] for index in indices]
        key_of_combination, keys = link.match(self._cells_of(columns, rows), indices)
        rows, unmatched, keys = rows[keys >= 0], rows[keys < 0], keys[keys >= 0]
        if len(unmatched) and self._leniency >= Leniency.FORCED:
            self._draw_link(field, unmatched, self._coarser(field, indices))
        else:
            self.valid[unmatched] = False
        if not len(rows):
            return

        keys, asked = pd.factorize(keys)
        key_of_combination = pd.Index(asked).get_indexer(key_of_combination)
        options = np.flatnonzero(key_of_combination >= 0)
        group_of_option, groups = key_of_combination[options], keys
        if self._known != set(columns) and len(options) > len(asked):
            counts = codec.class_weights(group_of_option, options, len(asked))
            uniforms = even_uniforms_within(keys, self._rng)
            classes, _ = self._conditionals.draw(
                self._distributions(field, rows), field, uniforms, counts, keys
            )
            group_of_option = group_of_option * counts.shape[1] + codec.class_of_value[options]
            groups = keys * counts.shape[1] + classes
        positions = even_uniforms_within(pd.factorize(groups)[0], self._rng)
        chosen = options[
            GroupedChoice(group_of_option, codec.weights[options]).draw(groups, positions)
        ]
        self.cells[field, rows] = chosen
        for column, cells in zip(link.columns, link.combinations, strict=True):
            if column not in self._known:
                self.cells[column, rows] = cells[chosen]

    def _known_indices(self, field: int) -> list[int]:
        columns = self._layout.combinations[field].link.columns
        return [index for index, column in enumerate(columns) if column in self._known]

    def _pinning(self, field: int) -> int:
        link = self._layout.combinations[field].link
        return math.prod(link.n_values(index) for index in self._known_indices(field))

    def _coarser(self, field: int, indices: list[int]) -> list[int]:
        """Without the column that has the most values, the likeliest to be unknown."""
        n_values = self._layout.combinations[field].link.n_values
        return sorted(indices, key=n_values)[:-1]

    def _due(self, rules: Sequence[Rule], fresh: list[int]) -> list[Rule]:
        """The rules whose last unknown columns are among ``fresh``."""
        unknown = ((rule, set(rule.columns) - self._known) for rule in rules)
        return [rule for rule, columns in unknown if columns and columns <= set(fresh)]

    def _keep(self, rules: list[Rule], rows: Ints) -> Flags:
        kept = np.ones(len(rows), dtype=bool)
        for rule in rules:
            kept &= rule.holds(self._cells_of(rule.columns, rows))
        return kept

    def _cells_of(self, columns: list[int], rows: Ints) -> Floats:
        return self.cells[np.array(columns, dtype=np.int64)[:, None], rows]

    def _distributions(self, field: int, rows: Ints) -> Iterator[Distribution]:
        is_all = len(rows) == len(self.hidden)
        hidden = self.hidden if is_all else self.hidden[self._conditionals.hardware.tensor(rows)]
        return self._conditionals.distributions(hidden, field)

    def _reveal(self, fields: list[int]) -> None:
        for field in fields:
            self._conditionals.reveal(self.hidden, field, self.cells[field])
        self._known.update(fields)
