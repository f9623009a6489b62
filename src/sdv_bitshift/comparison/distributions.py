"""One column's distribution in each table, in a few bars."""

import numpy as np
import pandas as pd

from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.table.formats.format import Format

_BARS = 20  # As many as leave room for their labels.


def distribution(
    name: str, tables: dict[str, pd.DataFrame], cells: Cells, format_: Format
) -> pd.DataFrame:
    """Each table's share of rows, by a label for each bar. The outer bins take all beyond them."""
    real = cells.real[name]
    if name in cells.categories:
        shown = pd.Index(cells.common(name)[:_BARS])
        labels = cells.categories[name].take(shown.to_numpy(np.int64))
        labels = [*("(missing)" if pd.isna(label) else str(label) for label in labels), "(other)"]
        bars = {label: shown.get_indexer(rows[name].astype(int)) for label, rows in tables.items()}
    else:
        (low, high), (first, last) = cells.inner_range(name), real.quantile([0.002, 0.998])
        low, high = np.fmax(low, first), np.fmin(high, last)
        starts = np.unique(format_.round(np.linspace(low, high, _BARS)))
        if format_.measure == "number":
            labels = [f"{start:.6g}" for start in starts]
        else:
            labels = list(map(str, format_.write(starts)))
        labels.append("(missing)")
        bars = {
            label: np.where(rows[name].isna(), -1, np.searchsorted(starts[1:], rows[name], "right"))
            for label, rows in tables.items()
        }
    shares = pd.DataFrame(
        {
            label: np.bincount(bar % len(labels), minlength=len(labels)) / len(bar)
            for label, bar in bars.items()
        },
        index=labels,
    )
    return shares if shares.iloc[-1].any() else shares.iloc[:-1]
