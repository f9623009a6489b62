"""Fitted state as plain values and arrays, so that a saved file names none of our inner classes."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

Plain = dict[str, Any]


@dataclass(eq=False)
class Saved:
    """A dataclass that is saved as a dict of its fields, under a ``kind`` that never changes."""

    kind: ClassVar[str]
    classes_by_kind: ClassVar[dict[str, type[Saved]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            Saved.classes_by_kind[kind] = cls


def to_plain(value: Any) -> Any:
    if isinstance(value, Saved):
        plain = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"kind": value.kind, **plain}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    return value


def from_plain(value: Any) -> Any:
    if isinstance(value, dict) and "kind" in value:
        arguments = {name: from_plain(item) for name, item in value.items() if name != "kind"}
        return Saved.classes_by_kind[value["kind"]](**arguments)
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    return value
