"""Everything that is known of a table but for how its columns depend on each other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import Identities
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import MAX_CLASSES, Codec, Tally, find_places, sorted_codes
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.fields.profiles import learn_profiles, summary
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.reading import ColumnSpec, naming_column, read_column
from sdv_bitshift.table.rules.discovery import Findings, discover
from sdv_bitshift.table.rules.links import Determines, Link, rake
from sdv_bitshift.table.rules.order import Order
from sdv_bitshift.table.rules.rule import Rule
from sdv_bitshift.table.rules.sums import Sum

_NARROW_GAP = 0.2


@dataclass(eq=False)
class Layout(Saved, kind="layout"):
    """A model sees *fields*: the columns, then the gaps, then one for each link.

    A gap is the difference of two ordered columns that lie close together, such as the days
    until delivery. A link's field is the place of the row's combination.
    """

    names: list[str]
    formats: list[Format]
    codecs: list[Codec]
    gaps: list[Sum]
    links: list[Link]
    rules: list[Rule]
    implied: list[Determines]
    n_rows: int

    @cached_property
    def link_of_field(self) -> dict[int, Link]:
        return dict(enumerate(self.links, start=len(self.names) + len(self.gaps)))

    @cached_property
    def all_links(self) -> list[Link]:
        """Those that are drawn as fields, and those that are only checked."""
        return self.links + [rule for rule in self.rules if isinstance(rule, Link)]

    @cached_property
    def sums(self) -> list[Sum]:
        """Every total comes after those among its terms."""
        return [rule for rule in self.rules if isinstance(rule, Sum)] + self.gaps

    def round(self, field: int, cells: Floats) -> Floats:
        column = (
            field if field < len(self.names) else self.gaps[field - len(self.names)].columns[-1]
        )
        return self.formats[column].round(cells)

    def read(self, table: pd.DataFrame) -> dict[int, Floats]:
        """The cells of any of the columns, by field."""
        cells = {}
        for name, column in table.items():
            field = self.names.index(name)
            with naming_column(name):
                cells[field] = self.formats[field].read(column)
                unseen = (self.codecs[field].classes(cells[field]) < 0) | np.isinf(cells[field])
                if unseen.any():
                    examples = column[unseen].drop_duplicates().head(5).tolist()
                    raise ValueError(f"the training data has no such values as {examples}")
        return cells

    def write(self, cells: Floats) -> pd.DataFrame:
        """The table whose fields are ``cells``, ``(n_fields, n_rows)``."""
        columns = zip(self.names, self.formats, cells, strict=False)
        return pd.DataFrame({name: format_.write(row) for name, format_, row in columns})

    def list_rules(self) -> list[tuple[str, str, tuple[str, ...], int]]:
        """Each link and rule: in words, its type, its columns and its exceptions."""
        return [
            (
                rule.name(self.names),
                rule.title,
                tuple(self.names[c] for c in rule.columns),
                rule.exceptions,
            )
            for rule in [*self.links, *self.implied, *self.rules]
        ]


@dataclass(frozen=True)
class TrainingRows:
    """The table as fields. This is real data: it lives only as long as ``fit`` runs."""

    tallies: list[Tally]
    groups: Ints


def learn_layout(
    table: pd.DataFrame,
    specs: Mapping[str, ColumnSpec],
    owners: list[Ints],
    ignored_rules: Collection[str] | None,
    rng: np.random.Generator,
) -> tuple[Layout, TrainingRows]:
    """``ignored_rules=None`` looks for no links or rules at all."""
    names, formats, coded, is_number = list(table.columns), [], [], []
    for name in names:
        with naming_column(name):
            format_, cells, is_quantity = read_column(table[name], specs[name])
        formats.append(format_)
        coded.append(sorted_codes(cells))
        is_number.append(is_quantity and not np.isnan(cells).all())
    identities = Identities.find([codes for codes, _ in coded], owners, rng)
    tallies = [Tally.of(codes, values, identities) for codes, values in coded]

    found = Findings()
    if ignored_rules is not None:
        measures = [format_.measure for format_ in formats]
        quantities = set(np.flatnonzero(is_number).tolist())
        found = discover(names, tallies, measures, quantities, identities, ignored_rules, rng)

    summaries = [summary(t, is_number=n) for t, n in zip(tallies, is_number, strict=True)]
    columns = list(zip(tallies, summaries, strict=True))
    n_bins = int(np.clip(min((len(table) / 400) ** 1.2, 1_000 / len(names)), 2, 64))
    codecs: list[Codec] = [
        NumberCodec.learn(tally, n_bins) if is_number[c] else _category_codec(c, columns)
        for c, tally in enumerate(tallies)
    ]
    gaps = []
    for low, high in _narrow_orders(found, tallies):
        gaps.append(Sum([len(tallies), low, high], 0, np.array([-1.0, -1.0, 1.0]), 0.0, np.inf))
        cells = formats[high].round(tallies[high].cells - tallies[low].cells).clip(min=0)
        tallies.append(Tally.of(*sorted_codes(cells), identities))
        codecs.append(NumberCodec.learn(tallies[-1], n_bins))
    for link, places in found.links:
        tallies.append(Tally.of(places + 1, np.arange(-1.0, places.max() + 1), identities))
        codecs.append(_link_codec(link, tallies[-1], columns, codecs))
    links = [link for link, _ in found.links]
    layout = Layout(names, formats, codecs, gaps, links, found.rules, found.implied, len(table))
    return layout, TrainingRows(tallies, identities.groups)


def _category_codec(column: int, columns: list[tuple[Tally, csr_array]]) -> CategoryCodec:
    tally, profiles = columns[column][0], None
    if len(tally.values) > MAX_CLASSES:
        others = columns[:column] + columns[column + 1 :]
        no_traits = np.zeros((len(tally.values), 0), dtype=np.float32)
        profiles = learn_profiles(tally.codes, tally.identities, others, no_traits)
    return CategoryCodec.learn(tally.values, tally.rows, tally.identities, profiles)


def _link_codec(
    link: Link, tally: Tally, columns: list[tuple[Tally, csr_array]], codecs: list[Codec]
) -> CategoryCodec:
    """The tally's first value stands for the rows whose combination is not stored."""
    values, identities = tally.values[1:], tally.identities[1:]
    weights = rake(link, tally.rows[1:], [tally for tally, _ in columns])
    if len(values) <= MAX_CLASSES:
        return CategoryCodec.learn(values, weights, identities)
    parts = []
    for column, cells in zip(link.columns, link.combinations, strict=True):
        (member, table), codec = columns[column], codecs[column]
        if isinstance(codec, CategoryCodec) and codec.profiles.size:
            described = codec.profiles
        else:
            described = table.toarray()
        parts.append(described[find_places(member.values, cells)])
    traits = np.hstack(parts, dtype=np.float32)
    others = [pair for column, pair in enumerate(columns) if column not in link.columns]
    profiles = learn_profiles(tally.codes - 1, identities, others, traits)
    return CategoryCodec.learn(
        values, weights, identities, profiles, traits / np.sqrt(len(parts)) / 2
    )


def _narrow_orders(found: Findings, tallies: list[Tally]) -> list[tuple[int, int]]:
    """Ordered columns whose gap is too fine to learn from their values, lowest first."""
    taken = {column for link, _ in found.links for column in link.columns}
    taken.update(c for rule in found.rules if isinstance(rule, Sum) for c in rule.columns)
    narrowest: dict[int, tuple[float, int]] = {}
    for rule in found.rules:
        if isinstance(rule, Order) and rule.columns[1] not in taken:
            low, high = rule.columns
            highs = tallies[high].cells
            spread, gap_spread = _spread(highs), _spread(highs - tallies[low].cells)
            if gap_spread < _NARROW_GAP * spread:
                narrowest[high] = min((gap_spread, low), narrowest.get(high, (np.inf, low)))
    pairs = [(low, high) for high, (_, low) in narrowest.items()]
    return sorted(pairs, key=lambda pair: np.nanmean(tallies[pair[1]].cells))


def _spread(cells: Floats) -> float:
    return float(np.subtract(*np.nanquantile(cells, [0.75, 0.25])))
