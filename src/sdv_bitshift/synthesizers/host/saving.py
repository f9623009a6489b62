"""SDV's part of a synthesizer as it is saved: without real ranges, and without Faker objects."""

import copy
from typing import Any

from faker import Faker
from rdt.transformers import AnonymizedFaker
from sdv.metadata._single_table import _SingleTableMetadata


def pack(attributes: dict[str, Any], n_kept: dict[str, int]) -> dict[str, Any]:
    """A copy of a synthesizer's attributes under ``host``, and its Fakers' random states.

    ``n_kept`` says how many categories the model has of each column.
    """
    copies: dict[int, Any] = {}
    attributes = copy.deepcopy(attributes, copies)
    fakers = []
    for part in copies.values():
        if isinstance(part, _SingleTableMetadata):
            for name, column in part.columns.items():
                _drop_ranges(column, n_kept.get(name, 0))
        elif isinstance(part, AnonymizedFaker):
            # A pickled Faker names its providers' classes, which come and go between releases.
            factories = vars(part).pop("faker").factories
            fakers.append((part, [factory.random.getstate() for factory in factories]))
    return {"host": attributes, "fakers": fakers}


def unpack(state: dict[str, Any]) -> dict[str, Any]:
    for transformer, random_states in state["fakers"]:
        transformer.faker = Faker(transformer.locales)
        transformer.faker.seed_instance(0)  # Gives it generators of its own.
        for factory, random_state in zip(transformer.faker.factories, random_states, strict=True):
            factory.random.setstate(random_state)
    return state["host"]


def _drop_ranges(column: dict[str, Any], n_kept: int) -> None:
    """A column's extremes are somebody's values, and so are the categories that were withheld."""
    column.pop("range_min", None)
    column.pop("range_max", None)
    if len(column.get("range_values", [])) != n_kept:
        column.pop("range_values", None)
    elif column["sdtype"] == "categorical" and n_kept:
        # Detection lists values as they first occur, so the first of each column spell a real row.
        column["range_values"] = sorted(column["range_values"], key=str)
