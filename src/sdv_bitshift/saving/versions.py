"""Bring the state of a saved file up to the current format, one version at a time."""

from collections.abc import Callable, Mapping
from typing import Any

from sdv_bitshift.saving import from_1_formats, from_1_models, from_1_tables
from sdv_bitshift.saving.plain import Plain

FORMAT_VERSION = 2

Migration = Mapping[str, Callable[[Plain], Plain]]
"""For each ``kind`` that a version changed, what makes the new dict of the old one."""

_MIGRATIONS: dict[int, Migration] = {
    1: {**from_1_formats.MIGRATION, **from_1_tables.MIGRATION, **from_1_models.MIGRATION}
}


def migrate(state: Plain, kind: str) -> Plain:
    """``state`` is what a public class pickled, and ``kind`` says which class."""
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This file has format version {state['format_version']}, but this sdv-bitshift reads "
            f"versions up to {FORMAT_VERSION}. Upgrade sdv-bitshift to open it."
        )
    for version in range(state["format_version"], FORMAT_VERSION):
        state = _apply(_MIGRATIONS[version], state | {"kind": kind})
    return {name: part for name, part in state.items() if name not in ("kind", "format_version")}


def _apply(migration: Migration, value: Any) -> Any:
    """From the inside out, so that each step finds its parts migrated."""
    if isinstance(value, list):
        return [_apply(migration, item) for item in value]
    if not isinstance(value, dict) or "kind" not in value:
        return value
    parts = {name: _apply(migration, part) for name, part in value.items()}
    return migration.get(value["kind"], dict)(parts)
