"""Learn the fields that are derived from columns: residuals, parts of dates, and roundness."""

from dataclasses import replace

import numpy as np

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import RealRows, Tally
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.fields.field import Column, DatePart, Derived, Residual, Roundness
from sdv_bitshift.table.fields.grids import find_grids, is_on, round_units
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.formulas.relations import Relation
from sdv_bitshift.table.hot_deck import reassign
from sdv_bitshift.table.rules.date_parts import MAX_DAYS, Calendar, telling_parts
from sdv_bitshift.table.rules.dependence import MAX_ROWS, follows_others
from sdv_bitshift.table.rules.roundness import Rounding

_SPECIAL_DAY_MULTIPLE = 5
"""A date with this many times the usual rows, such as a default, must not be moved."""
_LEAST_MOVABLE = 0.2
"""Of the rows. The others have common values, whose roundness is part of the value."""
_LEAST_ROUNDED_ROWS = 500
"""With fewer, one more field would help the network to tell single rows apart."""


class Deriver:
    """Collects derived fields, numbered after the columns, and a tally for every field."""

    def __init__(
        self, columns: list[Column], table: RealRows, n_bins: int, rng: np.random.Generator
    ) -> None:
        self._columns, self._table, self._n_bins, self._rng = columns, table, n_bins, rng
        self.fields: list[Derived] = []
        self.tallies = list(table.tallies)

    def add_residual(self, relation: Relation) -> None:
        equation = relation.formula.plus(len(self.tallies))
        column = self._columns[equation.columns[-1]]
        field = Residual(column.codec, equation, relation.spikes, relation.is_tie, relation.restart)
        cells = field.derive(self._cells(field), len(self.tallies))
        # A row follows only the first formula that it can.
        for earlier, tally in zip(self.fields, self.tallies[len(self._columns) :], strict=True):
            if field.yields_to(earlier):
                cells[~np.isnan(tally.cells)] = np.nan
        if not np.isnan(cells).all():
            self._add(field, cells, None if relation.is_tie else round_units(column.format.measure))

    def add_date_parts(self, column: int, codec: NumberCodec) -> None:
        tally = self.tallies[column]
        usual = np.median(tally.rows[tally.codes])
        is_special = (tally.rows > _SPECIAL_DAY_MULTIPLE * usual) & (
            tally.rows > len(tally.codes) / 100
        )
        spikes = tally.values[is_special & tally.is_common & ~np.isnan(tally.values)]
        rows = np.flatnonzero(~np.isnan(tally.cells) & ~np.isin(tally.cells, spikes))
        ends = codec.quantiles(np.array([0, 0.5, 1]))
        days = np.arange(
            *np.floor(ends[[0, 2]].clip(ends[1] - MAX_DAYS / 2, ends[1] + MAX_DAYS / 2 - 2))
            + np.array([0, 1])
        )
        days = days[codec.covers(days) | codec.covers(days + 0.5) | np.isin(days, codec.lows // 1)]
        rows = self._rng.permutation(rows[self._table.identities.originals[rows]])
        parts = telling_parts(self._table, column, rows, self._scatter(column))
        first = len(self.tallies)
        calendar = Calendar([*range(first, first + len(parts)), column], 0, parts, days)
        for part in parts if len(days) else []:
            field = DatePart(codec, calendar, spikes)
            cells = field.derive(tally.cells[None], len(self.tallies))
            self._add(field, cells, round_units("time of day") if part == "time" else None)

    def add_roundness(self, column: int, codec: NumberCodec) -> None:
        """Only where it follows another column. Else the codec's own shares of its grids do."""
        numbered = enumerate(self.fields, start=len(self._columns))
        codecs = {n: own.codec for n, own in numbered if own.column == column} | {column: codec}
        points = [c.points if isinstance(c, NumberCodec) else np.zeros(1) for c in codecs.values()]
        grids, ends = codec.grids[codec.grids[:, 0].argsort()], [codec.lows[0], codec.highs[-1]]
        fields = [len(self.tallies), *codecs]
        rounding = Rounding(fields, 0, grids, points, codec.spread / 2, np.array(ends))
        cells = rounding.grid_of(np.array([self.tallies[f].cells for f in [column, *codecs]]))
        if self._follows_others(cells, column):
            self._add(Roundness(codec, rounding, np.empty(0)), cells, None)

    def flag_grids(self, column: int, codec: NumberCodec) -> None:
        """Common values are never moved, but later fields can follow their roundness."""
        tally, measure = self.tallies[column], self._columns[column].format.measure
        if codec.hidden_share < _LEAST_MOVABLE or len(tally.codes) < _LEAST_ROUNDED_ROWS:
            return
        is_value = ~np.isnan(tally.values)
        values, holders = tally.values[is_value], tally.identities[is_value].astype(np.float64)
        (finest, _), *grids = find_grids(values, holders, round_units(measure))
        flagged = [
            (step, offset, finest)
            for step, offset in grids
            if self._follows_others(
                tally.cells * 0 + is_on(tally.cells, step, offset, finest), column
            )
        ]
        codec.flagged_grids = np.reshape(flagged, (-1, 3))

    def _follows_others(self, grids: Floats, column: int) -> bool:
        rows = np.flatnonzero(~np.isnan(grids) & self._table.identities.originals)
        is_enough = len(rows) >= max(_LEAST_ROUNDED_ROWS, _LEAST_MOVABLE * len(grids))
        rows = rows[:: len(rows) // MAX_ROWS + 1]
        return is_enough and follows_others(grids[rows].astype(np.int64), self._table, column, rows)

    def _add(self, field: Derived, cells: Floats, units: list[float] | None) -> None:
        """Without ``units``, the cells are categories."""
        tally = Tally.of_cells(cells, self._table.identities, self._rng)
        codec: Codec
        if units is None:
            tally = reassign(tally, [], self._rng)
            codec = CategoryCodec.learn(tally.values, tally.rows, tally.identities)
        else:
            codec = NumberCodec.learn(tally, self._n_bins, units)
        self.fields.append(replace(field, codec=codec))
        self.tallies.append(tally)

    def _cells(self, field: Derived) -> Floats:
        return self._table.cells([field.column, *field.equation.columns[1:]])

    def _scatter(self, column: int) -> float:
        """The days by which a date may be moved without undoing a formula that gives it."""
        codecs = [f.codec for f in self.fields if f.column == column]
        spreads = [codec.spread for codec in codecs if isinstance(codec, NumberCodec)]
        return min(spreads, default=np.inf) / 2
