"""One pass of the reverse process: unmask a batch of rows field by field, keeping the rules."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.denoiser import Denoiser, Forecast
from sdv_bitshift.table.draws import Urns, even_uniforms, even_uniforms_within
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.rules.rule import Rule

_REDRAWS = 8
_STRAY_ODDS = 0.03


class Licence(IntEnum):
    """How far a draft may go to complete rows whose given values are unusual."""

    NONE = 0
    BEYOND_RANGE = 1
    """A column that is solved from a sum may leave the range that it has in the table."""
    LOOSE_LINKS = 2
    """As above, and a link may ignore known columns that none of its combinations has."""


class Draft:
    """``cells`` are ``(n_fields, n_rows)``. ``valid`` marks the rows that keep every rule."""

    def __init__(
        self,
        denoiser: Denoiser,
        boosts: list[Floats],
        given: Mapping[int, Floats],
        n_rows: int,
        rng: np.random.Generator,
        licence: Licence = Licence.NONE,
    ) -> None:
        self._denoiser, self._boosts, self._rng, self._licence = denoiser, boosts, rng, licence
        self._layout = denoiser.plan.layout
        self.cells = np.full((len(self._layout.codecs), n_rows), np.nan)
        self.valid = np.ones(n_rows, dtype=bool)
        self.hidden = denoiser.blank(n_rows)
        self._known: set[int] = set()
        for field, cells in given.items():
            self.cells[field] = cells
        self._reveal(list(given))

    def turns(self) -> Iterator[int]:
        """The fields to unmask. Of the links, the one that is most pinned down goes first."""
        links = dict(self._layout.link_of_field)
        while links:
            field = max(links, key=self._pinning)
            del links[field]
            yield field
        yield from (field for field in self._denoiser.plan.order if field not in self._known)

    def unmask(self, field: int, forecasts: list[Forecast] | None = None) -> None:
        """``forecasts`` for all the rows spare the first pass of the network."""
        fresh = [f for f in self._denoiser.plan.revealed_with(field) if f not in self._known]
        rules = self._due(self._layout.rules, fresh)
        rows = np.arange(len(self.valid))
        for _ in range(_REDRAWS):
            if field in self._layout.link_of_field:
                self._draw_link(field, rows)
            else:
                self._draw(field, rows, forecasts or self._forecasts(field, rows))
                forecasts = None
            rows = rows[~self._keep(rules, rows) & self.valid[rows]]
            if not len(rows):
                break
        if len(rows) and field not in self._layout.link_of_field:
            self._repair(rules, field, rows)
        self.valid[rows] &= self._keep(rules, rows)
        self._reveal(fresh)

    def reject_strays(self, field: int) -> None:
        """Reject finished rows that, to the network, all but rule out their one given value.

        It knows a field from the rest better than the rest from one field. Of rows that truly
        follow the value, at most ``_STRAY_ODDS`` can fail this test.
        """
        codec = self._layout.codecs[field]
        if field in self._denoiser.plan.outputs:
            chances = self._denoiser.chance_of(self.hidden, field, self.cells[field])
            self.valid &= (
                chances > _STRAY_ODDS * codec.class_shares[codec.classes(self.cells[field])]
            )

    def _draw(self, field: int, rows: Ints, forecasts: Iterable[Forecast]) -> None:
        codec = self._layout.codecs[field]
        uniforms = even_uniforms(len(rows), self._rng)
        boosts = self._boosts[field][None]
        classes, positions = self._denoiser.draw(forecasts, field, uniforms, boosts)
        if isinstance(codec, CategoryCodec) and len(codec.values) > len(codec.class_shares):
            positions = even_uniforms_within(classes, self._rng)
        self.cells[field, rows] = self._layout.round(field, codec.decode(classes, positions))
        if sums := self._due(self._layout.sums, [field]):
            self._repair(sums[:1], field, rows)

    def _repair(self, rules: list[Rule], field: int, rows: Ints) -> None:
        for rule in rules:
            cells = rule.repair(self._cells_of(rule.columns, rows), rule.columns.index(field))
            self.cells[field, rows] = self._layout.round(field, cells)
        codec, cells = self._layout.codecs[field], self.cells[field, rows]
        fits = codec.classes(cells) >= 0
        if isinstance(codec, NumberCodec):
            low, high = self._layout.round(field, np.array([codec.lows[0], codec.highs[-1]]))
            if self._licence >= Licence.BEYOND_RANGE:
                low, high = -np.inf if low < 0 else 0, np.inf
            fits &= ~((cells < low) | (cells > high))
        self.valid[rows] &= fits

    def _draw_link(self, field: int, rows: Ints, places: list[int] | None = None) -> None:
        """Draw combinations that agree with the known columns at ``places`` of the link.

        A combination's chance is its count, times how much likelier its class becomes, by the
        network, through the rest of what is known.
        """
        link, codec = self._layout.link_of_field[field], self._layout.codecs[field]
        assert isinstance(codec, CategoryCodec)
        places = self._known_places(field) if places is None else places
        columns = [link.columns[place] for place in places]
        key_of_combination, keys = link.match(self._cells_of(columns, rows), places)
        rows, strays, keys = rows[keys >= 0], rows[keys < 0], keys[keys >= 0]
        if len(strays) and self._licence >= Licence.LOOSE_LINKS:
            self._draw_link(field, strays, self._coarser(field, places))
        else:
            self.valid[strays] = False
        if not len(rows):
            return

        keys, asked = pd.factorize(keys)
        key_of_combination = pd.Index(asked).get_indexer(key_of_combination)
        options = np.flatnonzero(key_of_combination >= 0)
        urn_of_option, urns = key_of_combination[options], keys
        if self._known != set(columns) and len(options) > len(asked):
            counts = codec.class_weights(urn_of_option, options, len(asked))
            uniforms = even_uniforms_within(keys, self._rng)
            classes, _ = self._denoiser.draw(
                self._forecasts(field, rows), field, uniforms, counts, keys
            )
            urn_of_option = urn_of_option * counts.shape[1] + codec.class_of_value[options]
            urns = keys * counts.shape[1] + classes
        positions = even_uniforms_within(pd.factorize(urns)[0], self._rng)
        chosen = options[Urns(urn_of_option, codec.weights[options]).draw(urns, positions)]
        self.cells[field, rows] = chosen
        for column, cells in zip(link.columns, link.combinations, strict=True):
            if column not in self._known:
                self.cells[column, rows] = cells[chosen]

    def _known_places(self, field: int) -> list[int]:
        columns = self._layout.link_of_field[field].columns
        return [place for place, column in enumerate(columns) if column in self._known]

    def _pinning(self, field: int) -> int:
        link = self._layout.link_of_field[field]
        return math.prod(link.n_values(place) for place in self._known_places(field))

    def _coarser(self, field: int, places: list[int]) -> list[int]:
        """Without the column that has the most values, the likeliest to be the stray."""
        n_values = self._layout.link_of_field[field].n_values
        return sorted(places, key=n_values)[:-1]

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

    def _forecasts(self, field: int, rows: Ints) -> Iterator[Forecast]:
        is_all = len(rows) == len(self.hidden)
        hidden = self.hidden if is_all else self.hidden[self._denoiser.hardware.tensor(rows)]
        return self._denoiser.forecasts(hidden, field)

    def _reveal(self, fields: list[int]) -> None:
        for field in fields:
            self._denoiser.reveal(self.hidden, field, self.cells[field])
        self._known.update(fields)
