"""Split tables into training and held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Flags
from sdv_bitshift.comparison.schema import Columns, Frames, Schema
from sdv_bitshift.evaluation.privacy.population import find_entity
from sdv_bitshift.table.formats.reading import naming_column, read_quantities
from sdv_bitshift.table.people import People, number_owners

_MIN_GROUPS = 100
"""A quarter of fewer identities, such as shops, would be unlike the rest by chance."""


class Split(NamedTuple):
    real: Frames
    holdout: Frames
    description: str


def split_tables(
    tables: Frames,
    schema: Schema,
    share: float,
    time_column: str | None,
    group_column: str | None,
    seed: int,
) -> Split:
    """A row goes where its parents go. A table that ``Schema.roots`` omits is on both sides."""
    tables, rng = schema.complete(tables), np.random.default_rng(seed)
    roots, sides, ways = schema.roots(tables), dict[str, tuple[Flags, Flags]](), list[str]()
    for name, root in roots.items():
        table = tables[name]
        if name == root:
            by = (None, None) if ways else (time_column, group_column)
            is_held_out, way = _held_out(table, schema.columns[name], share, *by, seed)
            sides[name] = ~is_held_out, is_held_out
            ways.append(
                way + f" of {name!r}, with the rows that belong to them" * (len(tables) > 1)
            )
            continue
        parents = [(r.parent_rows(tables), sides.get(r.parent)) for r in schema.parents_of(name)]
        # A row whose parents are on different sides would join the two, and so is on neither.
        real, held_out = (
            np.all([np.append(of[side], True)[rows] for rows, of in parents if of], axis=0)
            for side in (0, 1)
        )
        is_drawn = rng.random(len(table)) < share  # For the rows without a parent.
        sides[name] = real & ~(held_out & is_drawn), held_out & ~(real & ~is_drawn)
    real_tables, held_out_tables = (
        {
            name: tables[name][sides[name][side]].reset_index(drop=True)
            if name in sides
            else tables[name]
            for name in schema.given
        }
        for side in (0, 1)
    )
    return Split(real_tables, held_out_tables, "; ".join(ways))


def split(
    table: pd.DataFrame,
    columns: Columns,
    share: float,
    time_column: str | None,
    group_column: str | None,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out about ``share`` of the rows: the latest, whole groups, or else any identities."""
    is_held_out, _ = _held_out(table, columns, share, time_column, group_column, seed)
    return table[~is_held_out].reset_index(drop=True), table[is_held_out].reset_index(drop=True)


def _held_out(
    table: pd.DataFrame,
    columns: Columns,
    share: float,
    time_column: str | None,
    group_column: str | None,
    seed: int,
) -> tuple[Flags, str]:
    """The rows to hold out, and in words which they are."""
    if not 0 < share < 1:
        raise ValueError(f"'holdout' must be a table, or a share between 0 and 1, not {share!r}.")
    if time_column is not None and group_column is not None:
        raise ValueError("Give 'time_column' or 'group_column', not both.")
    if time_column is None and group_column is None:
        # With one person's rows on both sides, a leak about that person would have no control.
        entity = find_entity(People(table.reset_index(drop=True), columns), columns)
        group_column = entity if entity and table[entity].nunique() >= _MIN_GROUPS else None
    name = group_column if time_column is None else time_column
    if name is not None and name not in columns:
        raise ValueError(f"Cannot split by {name!r}. Choose from the columns {list(columns)}.")
    rng = np.random.default_rng(seed)
    if time_column is not None:
        ranks, way = _times(table[name], columns[time_column]), f"the latest rows by {name!r}"
    elif group_column is not None:
        groups, way = number_owners(table[name]), f"whole groups of {name!r}"
        ranks = pd.Series(rng.permutation(groups.max() + 1)[groups])
    else:
        ranks, way = pd.Series(rng.permutation(len(table))), "random rows"
    # Rows that tie stay together. Those without a time are trained on.
    is_held_out = (ranks.rank(pct=True, na_option="top") > 1 - share).to_numpy()
    if is_held_out.all() or not is_held_out.any():
        raise ValueError(f"There are too few {f'values of {name!r}' if name else 'rows'} to split.")
    return is_held_out, way


def _times(column: pd.Series, described: dict[str, Any]) -> pd.Series:
    if column.dtype.kind in "iuf" and described["sdtype"] != "datetime":
        return column.astype(float)
    with naming_column(column.name):
        sdtype = "numerical" if described["sdtype"] == "numerical" else "datetime"
        times = read_quantities(column, sdtype, described.get("datetime_format"))
        return pd.Series(times.column if times else column.astype(float))
