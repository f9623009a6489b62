"""Widen what SDV learned of the source, so that it lets a new domain's values through."""

import copy
from typing import Any

import pandas as pd
from sdv.cag import FixedCombinations
from sdv.cag.fixed_combinations import get_mappable_combination

from sdv_bitshift.arrays import Floats
from sdv_bitshift.synthesizers.host.bounds import clippers, constraints
from sdv_bitshift.synthesizers.host.view import FITTED_PARTS, Host
from sdv_bitshift.table.formats.dtypes import with_levels
from sdv_bitshift.table.layout import Layout
from sdv_bitshift.table.widening import widen

_BOUNDED_PARTS = (*FITTED_PARTS, "_original_metadata", "_column_dtypes")
"""The attributes of a synthesizer that hold ranges, categories or dtypes."""


def widen_host(host: Host, layout: Layout, table: pd.DataFrame) -> tuple[Host, Layout, Floats]:
    """A new host and a new layout that have room for these rows, and the rows' cells."""
    wider = Host(object.__new__(type(host.synthesizer)))
    parts = vars(wider.synthesizer)
    parts |= host.synthesizer._saved_attributes()
    parts |= copy.deepcopy({name: parts[name] for name in _BOUNDED_PARTS})
    _lift_bounds(wider, table)
    layout, cells = widen(layout, wider.process(table))
    written, transformers = layout.write(cells).dtypes, host.synthesizer.get_transformers()
    raw = (
        n for n in layout.names if not transformers.get(n) and n not in parts["_stand_ins"].names
    )
    wider.retype({name: written[name] for name in raw})
    wider.retype_categories(layout)
    return wider, layout, cells


def _lift_bounds(host: Host, table: pd.DataFrame) -> None:
    """Our own sampler bounds the numbers."""
    for name, described in host.columns.items():
        _widen_description(described)
        if isinstance(dtype := host.dtypes[name], pd.CategoricalDtype):
            host.retype({name: with_levels(dtype, table[name].dropna().unique())})
    for constraint in constraints(host.synthesizer):
        constraint._datetime_min_max_value = {}
        if isinstance(constraint, FixedCombinations):
            _add_combinations(constraint, table)
    for _, clipper in clippers(host.synthesizer):
        clipper.enforce_min_max_values = False


def _widen_description(described: dict[str, Any]) -> None:
    for bound in ("range_min", "range_max", "range_is_nullable", "range_values", "decimal_places"):
        described.pop(bound, None)


def _add_combinations(constraint: FixedCombinations, table: pd.DataFrame) -> None:
    known = constraint._combinations
    new = table[constraint.column_names].drop_duplicates().astype(object)
    constraint._combinations = pd.concat([known.astype(object), new]).drop_duplicates()
    for values in new.itertuples(index=False, name=None):
        combination = get_mappable_combination(values)
        label = f"fixed_combination#{len(constraint._ids_to_combinations)}"
        if constraint._combinations_to_ids.setdefault(combination, label) == label:
            constraint._ids_to_combinations[label] = combination
