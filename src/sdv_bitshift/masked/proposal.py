"""One pass: unmask a batch of rows field by field, keeping the rules."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Ints
from sdv_bitshift.masked.conditionals import Conditionals, Distribution
from sdv_bitshift.masked.exclusions import Corrections
from sdv_bitshift.sampling.loop import Given, Leniency, retry
from sdv_bitshift.sampling.partial_rows import PartialRows
from sdv_bitshift.table.draws import GroupedChoice, even_uniforms, even_uniforms_within

_REDRAWS = 8
"""A value that breaks a rule this often is repaired, which bends the distribution less than
dropping the row would."""


class Proposal:
    """``cells`` are ``(n_fields, n_rows)``. ``valid`` marks the rows that keep every rule.

    With given values and ``Leniency.RELAXED``, a column that is solved for may leave its range.
    With ``FORCED``, a link may also ignore known columns that none of its combinations has.
    """

    def __init__(
        self,
        conditionals: Conditionals,
        corrections: Corrections,
        given: Given,
        n_rows: int,
        rng: np.random.Generator,
        leniency: Leniency = Leniency.STRICT,
    ) -> None:
        self._conditionals, self._corrections, self._rng = conditionals, corrections, rng
        self._layout, self._is_forced = conditionals.plan.layout, leniency == Leniency.FORCED
        keeps_ranges = leniency == Leniency.STRICT or not given
        self._rows = rows = PartialRows(self._layout, n_rows, rng, keeps_ranges=keeps_ranges)
        self._classes: dict[int, Ints] = {}
        self.cells, self.known, self.valid = rows.cells, rows.known, np.ones(n_rows, dtype=bool)
        self._given = list(given)
        self._hidden = conditionals.blank(n_rows)
        for field, cells in given.items():
            self.cells[field] = cells
        rows.solve_ahead(list(given), np.arange(n_rows))
        self._reveal(list(given))

    def turns(self) -> Iterator[int]:
        """The fields to unmask. Of the links, the one that is most pinned down goes first."""
        known, links = self.known, list(self._layout.combinations)
        while links:
            links.remove(field := max(links, key=self._pinning))
            yield field
        for field in self._conditionals.plan.order_given(self._given):
            # Where a formula's column is given, its residual must come before its last source.
            for other in self._layout.derived_from.get(field, ()):
                equation = self._layout.derived[other].equation
                if (
                    set(equation.columns) - known == {other, field}
                    and field != equation.columns[-1]
                ):
                    yield other
            if field not in known:
                yield field

    def open_rows(self, field: int) -> Ints:
        """The rows in which the field is drawn, and not solved."""
        is_open, derived = np.isnan(self.cells[field]), self._layout.derived.get(field)
        if derived and self.known.issuperset(derived.equation.columns[1:-1]):
            is_open &= ~derived.is_undefined(self.cells[derived.equation.columns])
        return np.flatnonzero(is_open)

    def distributions(self, field: int, rows: Ints) -> Iterator[Distribution]:
        is_all = len(rows) == len(self._hidden)
        hidden = self._hidden if is_all else self._hidden[self._conditionals.hardware.tensor(rows)]
        return self._conditionals.distributions(hidden, field)

    def classes(self, field: int) -> Ints:
        """Of a field that is known."""
        if field not in self._classes:
            self._classes[field] = self._layout.codecs[field].classes(self.cells[field])
        return self._classes[field]

    def unmask(self, field: int, distributions: list[Distribution] | None = None) -> None:
        """``distributions`` for the open rows spare the first pass of the network."""
        layout, partial = self._layout, self._rows
        if field in layout.derived and self.known >= set(layout.derived[field].inputs()):
            self.cells[field] = layout.derive(field, self.cells)
            return self._reveal([field])
        fresh = [f for f in self._conditionals.plan.revealed_with(field) if f not in self.known]
        is_link, is_settled = field in layout.combinations, np.ones(len(self.valid), dtype=bool)
        is_open = np.bincount(self.open_rows(field), minlength=len(self.valid)) > 0

        def attempt(rows: Ints, number: int) -> Flags:
            if is_link:
                self._draw_link(field, rows)
            elif len(drawn := rows[is_open[rows]]):
                ready = None if number else distributions
                self._draw(field, drawn, ready or self.distributions(field, drawn))
            is_settled[rows] = partial.settle(fresh, rows)
            is_good = is_settled[rows] & partial.solve_ahead(fresh, rows)
            return is_good | ~is_open[rows] | ~self.valid[rows]

        # What stays impossible further on is judged when its own turn comes.
        failed = retry(np.arange(len(self.valid)), attempt, _REDRAWS)
        if (derived := layout.derived.get(field)) and derived.is_optional:
            self.cells[field, failed] = np.nan
        if len(rows := np.union1d(failed, np.flatnonzero(~is_settled))):
            self.valid[rows] &= partial.settle(fresh, rows, repair=not is_link)
            partial.solve_ahead(fresh, rows)
        return self._reveal(fresh)

    def _draw(self, field: int, rows: Ints, distributions: Iterable[Distribution]) -> None:
        codec, categories = self._layout.codecs[field], self._layout.categories.get(field)
        uniforms = even_uniforms(len(rows), self._rng)
        partners = self.known.intersection(self._corrections.by_partner(field))
        factors = self._corrections.factors(field, {f: self.classes(f)[rows] for f in partners})
        classes, positions = self._conditionals.draw(
            distributions, field, uniforms, factors, power=float(self._corrections.powers[field])
        )
        if categories and len(categories.values) > len(codec.class_shares):
            positions = even_uniforms_within(classes, self._rng)
        self.cells[field, rows] = self._layout.round(field, codec.decode(classes, positions))

    def _draw_link(self, field: int, rows: Ints, indices: list[int] | None = None) -> None:
        """Draw combinations that agree with the known columns at ``indices`` of the link.

        A combination's probability is its count, times how much likelier its class becomes, by the
        network, through the rest of what is known.
        """
        link, codec = self._layout.combinations[field].link, self._layout.categories[field]
        indices = self._known_indices(field) if indices is None else indices
        columns = [link.columns[index] for index in indices]
        key_of_combination, keys = link.match(self._rows.of(columns, rows), indices)
        rows, unmatched, keys = rows[keys >= 0], rows[keys < 0], keys[keys >= 0]
        if len(unmatched) and self._is_forced:
            self._draw_link(field, unmatched, self._coarser(field, indices))
        else:
            self.valid[unmatched] = False
        if not len(rows):
            return

        keys, asked = pd.factorize(keys)
        key_of_combination = pd.Index(asked).get_indexer(key_of_combination)
        options = np.flatnonzero(key_of_combination >= 0)
        group_of_option, groups = key_of_combination[options], keys
        if self.known != set(columns) and len(options) > len(asked):
            counts = codec.class_weights(group_of_option, options, len(asked))
            uniforms = even_uniforms_within(keys, self._rng)
            classes, _ = self._conditionals.draw(
                self.distributions(field, rows), field, uniforms, counts, keys
            )
            group_of_option = group_of_option * counts.shape[1] + codec.class_of_value[options]
            groups = keys * counts.shape[1] + classes
        positions = even_uniforms_within(pd.factorize(groups)[0], self._rng)
        chosen = options[
            GroupedChoice(group_of_option, codec.weights[options]).draw(groups, positions)
        ]
        self.cells[field, rows] = chosen
        for column, cells in zip(link.columns, link.combinations, strict=True):
            if column not in self.known:
                self.cells[column, rows] = cells[chosen]

    def _known_indices(self, field: int) -> list[int]:
        columns = self._layout.combinations[field].link.columns
        return [index for index, column in enumerate(columns) if column in self.known]

    def _pinning(self, field: int) -> int:
        link = self._layout.combinations[field].link
        return math.prod(link.n_values(index) for index in self._known_indices(field))

    def _coarser(self, field: int, indices: list[int]) -> list[int]:
        """Without the column that has the most values, the likeliest to be unknown."""
        n_values = self._layout.combinations[field].link.n_values
        return sorted(indices, key=n_values)[:-1]

    def _reveal(self, fields: list[int]) -> None:
        for field in fields:
            self._conditionals.reveal(self._hidden, field, self.cells[field])
        self._rows.reveal(fields)
