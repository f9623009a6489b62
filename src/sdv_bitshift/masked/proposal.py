"""One pass: unmask a batch of rows field by field, keeping the rules."""

import math
from collections.abc import Iterator

import numpy as np

from sdv_bitshift.arrays import Features, Flags, Floats, Ints
from sdv_bitshift.masked.combinations import combinations_within, draw_combinations
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.distribution import Distributions
from sdv_bitshift.sampling.loop import Given, Leniency, Report, retry
from sdv_bitshift.sampling.partial_rows import PartialRows
from sdv_bitshift.sampling.ranges import Ranges
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.draws import even_uniforms, even_uniforms_within
from sdv_bitshift.table.rules.order import Order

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
        self._given: list[int] = []
        self._ranges: Ranges = {}
        """What the combinations of links must lie in."""
        self._tilts: dict[int, Floats] = {}
        """Further factors on the classes of some fields."""
        self._states = conditionals.blank(n_rows)
        self._give(given)

    def turns(self) -> Iterator[int]:
        """The fields to unmask. Of the links, the one that is most pinned down goes first."""
        known, links, derived = self.known, list(self._layout.combinations), self._layout.derived
        while links:
            links.remove(field := max(links, key=self._pinning))
            yield field
        for field in self._conditionals.plan.order_given(self._given):
            # Where a formula's column is given, its residual must come before its last source.
            source = derived[field].column if field in derived else field
            for other in self._layout.derived_from.get(source, ()):
                is_last = set(derived[other].equation.columns) - known == {other, source}
                # Only a tie is sure to say more of the source than the source's own residual.
                is_sure = source == field or other not in self._layout.numbers
                if is_last and is_sure and self._layout.pins_down(other, source):
                    yield other
            if field not in known:
                yield field

    def complete(self, report: Report = float) -> tuple[Floats, Flags]:
        """Unmask every field, unless no row is valid any more."""
        for field in self.turns():
            self.unmask(field)
            if not (self._is_forced or self.valid.any()):
                break
            report(len(self.valid) / len(self._conditionals.plan.order))
        return self.cells, self.valid

    def open_rows(self, field: int) -> Ints:
        """The rows in which the field is drawn, and not solved."""
        is_open, derived = np.isnan(self.cells[field]), self._layout.derived.get(field)
        if derived and self.known.issuperset(derived.inputs()):
            is_open[:] = False
        elif derived and derived.column in self.known:
            is_open &= ~np.isin(cells := self.cells[derived.column], derived.spikes)
            is_open &= ~np.isnan(cells)
        elif derived and self.known.issuperset(derived.equation.columns[1:-1]):
            is_open &= ~derived.is_undefined(self.cells[derived.equation.columns])
        return np.flatnonzero(is_open & ~self._is_implied(field) if derived else is_open)

    def _is_implied(self, field: int) -> Flags:
        """Where a condition has led other equations to solve all that a field is derived from."""
        layout, derived = self._layout, self._layout.derived[field]
        siblings = (f for f in layout.leading_to(derived.column) if f < field)
        earlier = [f for f in siblings if not layout.derived[f].equation.moves]
        is_whole = ~np.isnan(self.cells[derived.inputs()]).any(axis=0)
        return is_whole & np.isnan(self.cells[earlier]).all(axis=0)

    def distributions(self, field: int, rows: Ints) -> Distributions:
        is_all = len(rows) == len(self._states)
        states = self._states if is_all else self._states[self._conditionals.hardware.tensor(rows)]
        return self._conditionals.distributions(states, field, are_alike=not self.known)

    def classes(self, field: int) -> Ints:
        """Of a field that is known."""
        if field not in self._classes:
            self._classes[field] = self._layout.codecs[field].classes(self.cells[field])
        return self._classes[field]

    def bounds(self, field: int, rows: Ints, known: set[int]) -> Floats | None:
        """``(2, n_rows)``: the ranks outside which orders have a number drawn again."""
        orders = [rule for rule in self._layout.rules_of[field] if isinstance(rule, Order)]
        orders = [order for order in orders if known.union([field]).issuperset(order.columns)]
        if not orders or field not in self._layout.numbers:
            return None
        lows, highs = zip(
            *(o.allowed(self._rows.of(o.columns, rows), o.columns.index(field)) for o in orders),
            strict=True,
        )
        return self._layout.numbers[field].ranks_of(np.max(lows, axis=0), np.min(highs, axis=0))

    def unmask(self, field: int, distributions: Distributions | None = None) -> None:
        """``distributions`` for the open rows spare the first pass of the network."""
        layout = self._layout
        if field in layout.derived and self.known >= set(layout.derived[field].inputs()):
            self.cells[field] = layout.derive(field, self.cells)
            self._reveal([field])
        else:
            self._reveal(self._fill(field, distributions))

    def try_out(self, field: int, distributions: Distributions) -> Ints:
        """The classes that ``unmask`` could give an unlinked field, once the rules are kept."""
        cells, valid = self.cells.copy(), self.valid.copy()
        self._fill(field, distributions)
        classes = self._layout.codecs[field].classes(self.cells[field])
        self.cells[:], self.valid = cells, valid
        return classes

    def _fill(self, field: int, distributions: Distributions | None) -> list[int]:
        """Returns the fields that it fills."""
        layout, partial = self._layout, self._rows
        fresh = [f for f in self._conditionals.plan.revealed_with(field) if f not in self.known]
        is_link, is_settled = field in layout.combinations, np.ones(len(self.valid), dtype=bool)
        is_open = np.bincount(self.open_rows(field), minlength=len(self.valid)) > 0
        if field in layout.derived and (is_implied := self._is_implied(field)).any():
            self.cells[field, is_implied] = layout.derive(field, self.cells[:, is_implied])

        def attempt(rows: Ints, number: int) -> Flags:
            ready = None if number else distributions
            if is_link:
                self._draw_link(field, rows, self._known_indices(field), ready)
            elif len(drawn := rows[is_open[rows]]):
                self._draw(field, drawn, ready or self.distributions(field, drawn))
            is_settled[rows] = partial.settle(fresh, rows)
            is_possible = partial.solve_ahead(fresh, rows)
            if self._ranges and partial.solves_back(fresh):
                # Drawing again would favour those values of a range that few sources lead to.
                self.valid[rows] &= is_possible
            return is_settled[rows] & is_possible | ~is_open[rows] | ~self.valid[rows]

        # What stays impossible further on is judged when its own turn comes.
        failed = retry(np.arange(len(self.valid)), attempt, _REDRAWS)
        if (derived := layout.derived.get(field)) and derived.is_optional:
            self.cells[field, failed] = np.nan
        if len(rows := np.union1d(failed, np.flatnonzero(~is_settled))):
            self.valid[rows] &= partial.settle(fresh, rows, repair=not is_link)
            partial.solve_ahead(fresh, rows)
        return fresh

    def _give(self, given: Given) -> None:
        for field, cells in given.items():
            self.cells[field] = cells
        self._given += given
        self._rows.solve_ahead(list(given), np.arange(len(self.valid)))
        self._reveal(list(given))

    def _factors(self, field: int, rows: Ints, known: set[int]) -> tuple[Features, Ints]:
        """With each row's index among them: rows that agree in the field's partners share one."""
        partners = sorted(known.intersection(self._corrections.partners(field)))
        keys = join_all([rows * 0, *(self.classes(other)[rows] + 1 for other in partners)])
        examples = np.empty(keys.max() + 1, dtype=np.int64)
        examples[keys] = rows
        classes = {other: self.classes(other)[examples] for other in partners}
        return self._corrections.factors(field, classes), keys

    def _draw(self, field: int, rows: Ints, distributions: Distributions) -> None:
        codec, categories = self._layout.codecs[field], self._layout.categories.get(field)
        uniforms = even_uniforms(len(rows), self._rng)
        factors, keys = self._factors(field, rows, self.known)
        tilted = factors * self._tilts.get(field, np.float32(1))
        classes, positions = self._conditionals.draw(
            distributions, field, uniforms, tilted, keys, float(self._corrections.powers[field])
        )
        if categories and len(categories.values) > len(codec.class_shares):
            positions = even_uniforms_within(classes, self._rng)
        self.cells[field, rows] = self._layout.round(field, codec.decode(classes, positions))

    def _draw_link(
        self, field: int, rows: Ints, indices: list[int], ready: Distributions | None = None
    ) -> None:
        """Draw combinations that agree with the known columns at ``indices`` of the link."""

        def distributions(some: Ints) -> Distributions:
            is_all = len(some) == len(self.valid)
            return ready if ready and is_all else self.distributions(field, rows[some])

        link = self._layout.combinations[field].link
        columns = [link.columns[index] for index in indices]
        told = None if self._is_counted(field, self.known) else distributions
        cells, options = self._rows.of(columns, rows), combinations_within(link, self._ranges)
        chosen = draw_combinations(
            self._conditionals,
            field,
            cells,
            indices,
            options,
            told,
            self._rng,
            self._tilts.get(field, 1.0),
        )
        rows, unmatched, chosen = rows[chosen >= 0], rows[chosen < 0], chosen[chosen >= 0]
        if len(unmatched) and self._is_forced:
            self._draw_link(field, unmatched, link.coarser(indices))
        else:
            self.valid[unmatched] = False
        self.cells[field, rows] = chosen
        for column, cells in zip(link.columns, link.combinations, strict=True):
            if column not in self.known:
                self.cells[column, rows] = cells[chosen]

    def _is_counted(self, field: int, known: set[int]) -> bool:
        """Whether it is a link that is drawn by its counts alone, as nothing else is known."""
        combination = self._layout.combinations.get(field)
        return combination is not None and known <= set(combination.link.columns)

    def _known_indices(self, field: int) -> list[int]:
        columns = self._layout.combinations[field].link.columns
        return [index for index, column in enumerate(columns) if column in self.known]

    def _pinning(self, field: int) -> int:
        link = self._layout.combinations[field].link
        pinned = [i for i, c in enumerate(link.columns) if c in self.known or c in self._ranges]
        return math.prod(map(link.n_values, pinned))

    def _reveal(self, fields: list[int]) -> None:
        for field in fields:
            self._conditionals.reveal(self._states, field, self.cells[field])
        self._rows.reveal(fields)
