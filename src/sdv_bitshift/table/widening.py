"""A layout that has room for rows from another domain: their values, dtypes and exceptions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.sampling.conditions import could_be_real
from sdv_bitshift.table.fields.category_codec import CategoryCodec
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.formats.reading import naming_column
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Determines, Link
from sdv_bitshift.table.rules.rule import Rule


def widen(layout: Layout, table: pd.DataFrame) -> tuple[Layout, Floats]:
    """The wider layout, which reads, writes and checks but feeds no network, and the table's cells.

    A link or rule is dropped if the rows break it more often than the fitted ones did.
    """
    formats, columns = [], []
    for name, format_ in zip(layout.names, layout.formats, strict=True):
        with naming_column(name):
            formats.append(format_.widen(table[name]))
            columns.append(formats[-1].read(table[name]))
    cells = np.stack(columns)

    def is_kept(rule: Rule) -> bool:
        broken = ~rule.holds(cells[rule.columns])
        return not broken.any() or could_be_real(layout, [rule], broken)

    links = [_extended(link, cells) for link in layout.links if is_kept(link)]
    rules = [
        _extended(rule, cells) if isinstance(rule, Link) else rule
        for rule in filter(is_kept, layout.rules)
    ]
    wider = replace(
        layout,
        formats=formats,
        codecs=list(map(_admitting, layout.codecs, cells)),
        gaps=[],
        links=links,
        rules=rules,
        implied=[rule for rule in layout.implied if any(_implies(link, rule) for link in links)],
    )
    return wider, cells


def _admitting(codec: Codec, cells: Floats) -> Codec:
    if isinstance(codec, NumberCodec):
        return replace(codec, n_missing=codec.n_missing + int(np.isnan(cells).sum()))
    assert isinstance(codec, CategoryCodec)
    values = np.union1d(codec.values, cells)
    return CategoryCodec.learn(values, np.ones(len(values)), np.zeros(len(values), dtype=np.int64))


def _extended(link: Link, cells: Floats) -> Link:
    own = cells[link.columns]
    return replace(link, combinations=np.hstack([link.combinations, own[:, ~link.holds(own)]]))


def _implies(link: Link, rule: Determines) -> bool:
    if not set(rule.columns) <= set(link.columns):
        return False
    return bool(rule.holds(link.combinations[list(map(link.columns.index, rule.columns))]).all())
