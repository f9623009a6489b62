"""From a table to its layout: read the columns, find links and rules, and learn the codecs."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.codes import find_indices, join, sorted_codes
from sdv_bitshift.table.context import Context
from sdv_bitshift.table.counts import RealRows, Tally
from sdv_bitshift.table.deriving import Deriver
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import MAX_CLASSES, Codec, class_codes
from sdv_bitshift.table.fields.field import Column, Combination, Field
from sdv_bitshift.table.fields.grids import round_units
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.fields.profiles import learn_profiles, summary
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formats.reading import ColumnSpec
from sdv_bitshift.table.hot_deck import reassign
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.reading import read_table
from sdv_bitshift.table.rules.discovery import Findings, discover
from sdv_bitshift.table.rules.links import Link, combination_weights
from sdv_bitshift.table.withholding import merged, withheld_by_links

_CONTEXT_BINS, _CONTEXT_SPIKE_SHARE = 24, 0.1
"""A column that is never drawn needs classes only for its ramps and its absent pairs. A code for
each of its values would let the network tell single histories apart."""


def learn_layout(
    table: pd.DataFrame,
    specs: Mapping[str, ColumnSpec],
    owners: list[Ints],
    ignored_rules: Collection[str] | None,
    public: Collection[str],
    rng: np.random.Generator,
) -> tuple[Layout, RealRows]:
    """``ignored_rules=None`` looks for no links or rules at all."""
    formats, real, withheld = read_table(table, specs, owners, public, rng)
    layout, real = lay_out(list(table.columns), formats, real, Context(), ignored_rules, rng)
    return replace(layout, withheld=merged(withheld + layout.withheld)), real


def lay_out(
    names: list[str],
    formats: list[Format],
    real: RealRows,
    context: Context,
    ignored_rules: Collection[str] | None,
    rng: np.random.Generator,
) -> tuple[Layout, RealRows]:
    """``learn_layout`` for columns that are read already."""
    found = Findings()
    if ignored_rules is not None:
        found = discover(names, formats, real, context, ignored_rules, rng)
    identities, is_number = real.identities, [c in real.quantities for c in range(len(names))]
    described = list(zip(real.tallies, is_number, strict=True))
    tallies = [
        tally if is_number[c] else reassign(tally, described[:c] + described[c + 1 :], rng)
        for c, tally in enumerate(real.tallies)
    ]

    summaries = [summary(t, is_number=n) for t, n in zip(tallies, is_number, strict=True)]
    columns = list(zip(tallies, summaries, strict=True))
    n_drawn = len(names) - len(context.columns)
    n_bins = int(np.clip(min((len(real) / 400) ** 1.2, 1_000 / n_drawn), 2, 64))

    def codec_of(column: int) -> Codec:
        tally, units = tallies[column], round_units(formats[column].measure)
        if not is_number[column]:
            return _category_codec(column, columns)
        if column in context.columns:
            return NumberCodec.learn(tally, min(n_bins, _CONTEXT_BINS), units, _CONTEXT_SPIKE_SHARE)
        return NumberCodec.learn(tally, n_bins, units)

    codecs = list(map(codec_of, range(len(names))))
    plain = list(map(Column, codecs, names, formats, strict=True))
    deriver = Deriver(plain, replace(real, tallies=tallies), n_bins, rng)
    for relation in found.relations:
        deriver.add_residual(relation)
    fixed = {column for link, _ in found.links for column in link.columns}.union(context.columns)
    fixed.update(rule.columns[-1] for rule in found.rules if rule.is_equation)
    for c, codec in enumerate(codecs if ignored_rules is not None else []):
        if c in context.columns or not isinstance(codec, NumberCodec):
            continue
        if formats[c].measure != "date":
            deriver.flag_grids(c, codec)
        if c in fixed:
            continue
        if formats[c].measure == "date":
            deriver.add_date_parts(c, codec)
        elif len(codec.grids) > 1:
            deriver.add_roundness(c, codec)
    fields: list[Field] = [*plain, *deriver.fields]
    tallies = deriver.tallies
    for link, indices in found.links:
        tallies.append(Tally.of(indices + 1, np.arange(-1.0, indices.max() + 1), identities, rng))
        weights = combination_weights(link, tallies[-1].rows[1:], replace(real, tallies=tallies))
        codec = _link_codec(link, tallies[-1], weights, columns, codecs)
        fields.append(Combination(_pure(codec, link) if context.earlier else codec, link))
    withheld = withheld_by_links(found.links, names, real)
    layout = Layout(fields, found.rules, found.implied, len(real), withheld, context.columns)
    return layout, replace(real, tallies=tallies)


def _category_codec(column: int, columns: list[tuple[Tally, csr_array]]) -> CategoryCodec:
    tally, profiles = columns[column][0], None
    if len(tally.values) > MAX_CLASSES:
        others = columns[:column] + columns[column + 1 :]
        no_traits = np.zeros((len(tally.values), 0), dtype=np.float32)
        profiles = learn_profiles(tally.codes, tally.identities, others, no_traits)
    return CategoryCodec.learn(tally.values, tally.rows, tally.identities, profiles)


def _pure(codec: CategoryCodec, link: Link) -> CategoryCodec:
    """With one value of the coarsest column in each class, so that a history can keep it."""
    coarsest = min(range(len(link.columns)), key=link.n_values)
    classes = join(codec.class_of_value, sorted_codes(link.combinations[coarsest])[0])
    if not codec.profiles.size or classes.max() >= 2 * MAX_CLASSES:
        return codec
    rows = np.bincount(classes, codec.weights)
    return replace(codec, codes=class_codes(rows * 0, rows.sum()), class_of_value=classes)


def _link_codec(
    link: Link,
    tally: Tally,
    weights: Floats,
    columns: list[tuple[Tally, csr_array]],
    codecs: list[Codec],
) -> CategoryCodec:
    """The tally's first value stands for the rows whose combination is not stored."""
    values, identities = tally.values[1:], tally.identities[1:]
    if len(values) <= MAX_CLASSES:
        return CategoryCodec.learn(values, weights, identities)
    parts = []
    for column, cells in zip(link.columns, link.combinations, strict=True):
        (member, table), codec = columns[column], codecs[column]
        if isinstance(codec, CategoryCodec) and codec.profiles.size:
            described = codec.profiles
        else:
            described = table.toarray()
        parts.append(described[find_indices(member.values, cells)])
    traits = np.hstack(parts, dtype=np.float32)
    others = [pair for column, pair in enumerate(columns) if column not in link.columns]
    profiles = learn_profiles(tally.codes - 1, identities, others, traits)
    return CategoryCodec.learn(
        values, weights, identities, profiles, traits / np.sqrt(len(parts)) / 2
    )
