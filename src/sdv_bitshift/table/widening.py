"""A layout that has room for rows from another domain: their values, dtypes and exceptions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.fields.field import Column, Field
from sdv_bitshift.table.formats.reading import naming_column
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.rules.links import Determines, Link
from sdv_bitshift.table.rules.order import Order
from sdv_bitshift.table.rules.rule import Rule


def widen(layout: Layout, table: pd.DataFrame) -> tuple[Layout, Floats]:
    """The wider layout, which reads, writes and checks but feeds no network, and the table's cells.

    A link or rule is dropped if the rows break it more often than the fitted ones did.
    """
    fields: list[Field] = []
    cells = np.empty((len(layout.columns), len(table)))
    for column, own in zip(layout.columns, cells, strict=True):
        with naming_column(column.name):
            format_ = column.format.widen(table[column.name])
            own[:] = format_.read(table[column.name])
        fields.append(Column(column.codec.admitting(own), column.name, format_))

    def is_kept(rule: Rule) -> bool:
        broken = ~rule.holds(cells[rule.columns])
        return not broken.any() or layout.could_be_real([rule], broken)

    def widened(rule: Rule) -> Rule:
        """An order may outlast its margin."""
        return replace(rule, margin=0.0) if isinstance(rule, Order) and not is_kept(rule) else rule

    rules = [
        _extended(rule, cells) if isinstance(rule, Link) else rule
        for rule in filter(is_kept, map(widened, layout.all_rules))
    ]
    links = [rule for rule in rules if isinstance(rule, Link)]
    implied = [rule for rule in layout.implied if any(_implies(link, rule) for link in links)]
    return Layout(fields, rules, implied, layout.n_rows, layout.withheld), cells


def _extended(link: Link, cells: Floats) -> Link:
    own = cells[link.columns]
    return replace(link, combinations=np.hstack([link.combinations, own[:, ~link.holds(own)]]))


def _implies(link: Link, rule: Determines) -> bool:
    if not set(rule.columns) <= set(link.columns):
        return False
    return bool(rule.holds(link.combinations[list(map(link.columns.index, rule.columns))]).all())
