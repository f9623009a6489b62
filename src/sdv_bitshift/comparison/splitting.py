"""Split a table into training and held-out rows."""

from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.table.formats.reading import naming_column, read_quantities


def split(
    table: pd.DataFrame,
    columns: dict[str, dict[str, Any]],
    share: float,
    time_column: str | None,
    group_column: str | None,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out about ``share`` of the rows: the latest, whole groups, or else any."""
    if not 0 < share < 1:
        raise ValueError(f"'holdout' must be a table, or a share between 0 and 1, not {share!r}.")
    if time_column is not None and group_column is not None:
        raise ValueError("Give 'time_column' or 'group_column', not both.")
    name = group_column if time_column is None else time_column
    if name is not None and name not in columns:
        raise ValueError(f"Cannot split by {name!r}: it is not a column of the metadata.")
    rng = np.random.default_rng(seed)
    if time_column is not None:
        ranks = _times(table[time_column], columns[time_column])
    elif group_column is not None:
        groups = pd.factorize(table[group_column], use_na_sentinel=False)[0]
        ranks = pd.Series(rng.permutation(groups.max() + 1)[groups])
    else:
        ranks = pd.Series(rng.permutation(len(table)))
    # Rows that tie stay together. Those without a time are trained on.
    is_held_out = (ranks.rank(pct=True, na_option="top") > 1 - share).to_numpy()
    if is_held_out.all() or not is_held_out.any():
        raise ValueError(f"There are too few {f'values of {name!r}' if name else 'rows'} to split.")
    return table[~is_held_out].reset_index(drop=True), table[is_held_out].reset_index(drop=True)


def _times(column: pd.Series, described: dict[str, Any]) -> pd.Series:
    if column.dtype.kind in "iuf" and described["sdtype"] != "datetime":
        return column.astype(float)
    with naming_column(column.name):
        sdtype = "numerical" if described["sdtype"] == "numerical" else "datetime"
        times = read_quantities(column, sdtype, described.get("datetime_format"))
        return pd.Series(times.column if times else column.astype(float))
