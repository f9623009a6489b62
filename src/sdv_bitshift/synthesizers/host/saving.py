"""SDV's part of a synthesizer as it is saved: without real extremes, and without Faker objects."""

import copy
import math
from typing import Any

from faker import Faker
from rdt.transformers import AnonymizedFaker
from sdv.metadata._single_table import _SingleTableMetadata


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    """A copy of a synthesizer's attributes under ``host``, and its Fakers' random states."""
    copies: dict[int, Any] = {}
    attributes = copy.deepcopy(attributes, copies)
    columns, fakers = {}, []  # SDV shares each column's dict between its copies of the metadata.
    for part in copies.values():
        if isinstance(part, _SingleTableMetadata):
            columns.update({id(column): column for column in part.columns.values()})
        elif isinstance(part, AnonymizedFaker):
            # A pickled Faker names its providers' classes, which come and go between releases.
            factories = vars(part).pop("faker").factories
            fakers.append((part, [factory.random.getstate() for factory in factories]))
    for column in columns.values():
        _blur_ranges(column)
    return {"host": attributes, "fakers": fakers}


def unpack(state: dict[str, Any]) -> dict[str, Any]:
    for transformer, random_states in state["fakers"]:
        transformer.faker = Faker(transformer.locales)
        transformer.faker.seed_instance(0)  # Gives it generators of its own.
        for factory, random_state in zip(transformer.faker.factories, random_states, strict=True):
            factory.random.setstate(random_state)
    return state["host"]


def _blur_ranges(column: dict[str, Any]) -> None:
    """A column's extremes are somebody's values."""
    if column["sdtype"] == "categorical" and "range_values" in column:
        # Detection lists values as they first occur, so the first of each column spell a real row.
        column["range_values"] = sorted(column["range_values"], key=str)
    if "range_min" not in column or "range_max" not in column:
        return
    low, high = column["range_min"], column["range_max"]
    if column["sdtype"] == "numerical":
        column["range_min"], column["range_max"] = _widen(low, high)
    else:
        del column["range_min"], column["range_max"]


def _widen(low: Any, high: Any) -> tuple[Any, Any]:
    """Round outward, in steps of at least a tenth of the range."""
    span = float(high) - float(low) or abs(float(high)) or 1.0
    step = 10 ** math.floor(math.log10(span))
    return min(low, math.floor(low / step) * step), max(high, math.ceil(high / step) * step)
