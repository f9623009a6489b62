"""Find which columns of several tables are foreign keys, by their values and their titles."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from sdv_bitshift.related.schema import Reference
from sdv_bitshift.synthesizers.detection_columns import Verdict

_LEAST_TITLED, _LEAST_UNTITLED = 0.5, 0.9
"""The share of a foreign key's rows that must name a parent, with a fitting title or without."""
_LEAST_DISTINCTIVE = 100_000
"""Smaller numbers lie among the keys 1 to n by chance, so only their title can make them keys."""
_GENERIC_TITLES = {"id", "key", "pk", "code", "no", "number", "index", "name", "rownames"}

Verdicts = Mapping[str, Mapping[str, Verdict]]


@dataclass(frozen=True)
class ForeignKey:
    child: str
    column: str
    parent: str
    key: str
    n_orphans: int
    merit: tuple[bool, float, bool, bool]
    """The greater wins, where keys compete."""


def find_foreign_keys(
    tables: Mapping[str, pd.DataFrame], verdicts: Verdicts
) -> tuple[list[ForeignKey], list[ForeignKey]]:
    """Those that SDV's metadata can state, and those that would close a cycle.

    A table has one primary key, and a column one parent.
    """
    columns = [
        (name, title)
        for name, own in verdicts.items()
        for title, verdict in own.items()
        if verdict.sdtype != "datetime" and _could_be_key(tables[name][title])
    ]
    keys = [(n, t) for n, t in columns if tables[n][t].is_unique and not tables[n][t].hasnans]
    counts = {(n, t): tables[n][t].value_counts().loc[lambda c: c > 0] for n, t in columns}
    candidates = [
        found
        for child, parent in product(columns, keys)
        if child != parent and (found := _compare(child, parent, counts, verdicts))
    ]
    kept: list[ForeignKey] = []
    cyclic: list[ForeignKey] = []
    for new in sorted(candidates, key=lambda own: own.merit, reverse=True):
        if any(_competes(new, old) for old in kept + cyclic):
            continue
        (cyclic if new.child in _lineage(new.parent, kept) else kept).append(new)
    return sorted(kept, key=candidates.index), cyclic


def _could_be_key(column: pd.Series) -> bool:
    if column.dtype.kind == "f":  # Whole numbers with gaps.
        return bool(column.notna().any() and not (column.dropna() % 1).any())
    return column.dtype.kind in "iuOU" and bool(column.notna().any())


def _compare(
    child: tuple[str, str],
    parent: tuple[str, str],
    counts: Mapping[tuple[str, str], pd.Series],
    verdicts: Verdicts,
) -> ForeignKey | None:
    own, theirs = counts[child], counts[parent]
    is_number = pd.api.types.infer_dtype(np.asarray(own.index)) in ("integer", "floating")
    verdict, of_key = (verdicts[name][title] for name, title in (child, parent))
    words, table_words, key_words = map(_words, (child[1], *parent))
    says_id = of_key.sdtype == "id" or key_words[-1] in _GENERIC_TITLES
    names_table = table_words[-1] in words
    is_titled = (names_table and words[-1] in (table_words[-1], key_words[-1])) or (
        words[-len(key_words) :] == key_words
        and (len(key_words) > 1 or key_words[0] not in _GENERIC_TITLES)
    )
    is_quantity = of_key.sdtype in ("numerical", "ordinal")
    if is_quantity and not says_id and not names_table:
        return None
    is_distinctive = (
        verdict.sdtype == of_key.sdtype == "id" and np.median(own.index) >= _LEAST_DISTINCTIVE
        if is_number
        else len(own) > 2 and (own.max() > 1 or verdict.sdtype == "id")
    )
    # A manager_id among the employees' ids needs no title to be worth a mention.
    is_inner = child[0] == parent[0] and words[-1] == key_words[-1] == "id" and own.max() > 1
    if not (is_titled or is_distinctive or is_inner):
        return None
    values, keys = own.index.to_frame(name="key"), theirs.index.to_frame(name="key")
    orphans = Reference(parent[0], ["key"], ["key"]).resolve(values, keys)[1]
    n_orphans = int(own[orphans].sum())
    if (share := 1 - n_orphans / own.sum()) < (_LEAST_TITLED if is_titled else _LEAST_UNTITLED):
        return None
    # Where two tables have the same keys, the one that they are named after is the parent.
    merit = is_titled, share, names_table, list(verdicts).index(parent[0]) == 0
    return ForeignKey(*child, *parent, n_orphans, merit)


def _competes(new: ForeignKey, old: ForeignKey) -> bool:
    ends = {(new.child, new.column), (new.parent, new.key)}
    return (
        (new.child, new.column) == (old.child, old.column)
        or (new.parent == old.parent and new.key != old.key)
        or ends == {(old.child, old.column), (old.parent, old.key)}
    )


def _lineage(table: str, keys: list[ForeignKey]) -> set[str]:
    """The table and its ancestors."""
    return {table}.union(*(_lineage(key.parent, keys) for key in keys if key.child == table))


def _words(title: str) -> list[str]:
    """In the singular, roughly."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", title).lower())
    return [re.sub(r"ies$", "y", word).removesuffix("s") for word in words] or [title]
