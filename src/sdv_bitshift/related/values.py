"""Columns as cells, by name: what the stages of a table read and draw."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.table.fields.codec import Codec
from sdv_bitshift.table.formats.format import Format, NumberFormat

REAL = NumberFormat("float64", None, False)
WHOLE = NumberFormat("float64", 0, False)


@dataclass(frozen=True)
class Values:
    """All but ``cells`` and ``index`` matters only in fitting."""

    cells: Floats
    format: Format = field(default_factory=lambda: REAL)
    is_number: bool = True
    is_public: bool = False
    is_source: bool = False
    """Whether rules and formulas may name it where it is context."""
    is_leading: bool = False
    """Whether it is drawn first and as itself, which keeps its distribution exact."""
    is_vetted: bool = False
    """Whether it has categories, of which all but the ``withheld`` ones may be stored."""
    withheld: Floats = field(default_factory=lambda: np.empty(0))
    index: Ints | None = None
    """Each row's cell, or -1. A parent's columns are never laid out for all its children."""

    def at(self, rows: Ints | slice = slice(None)) -> Floats:
        if self.index is None:
            return self.cells[rows]
        index = self.index[rows]
        return np.where(index < 0, np.nan, self.cells[index])

    def shown(self, rows: Ints | slice = slice(None)) -> Floats:
        """With a gap for each withheld category."""
        cells = self.at(rows)
        return (
            np.where(np.isin(cells, self.withheld), np.nan, cells) if len(self.withheld) else cells
        )


Columns = dict[str, Values]


def through(columns: Mapping[str, Values], index: Ints, prefix: str = "") -> Columns:
    """The columns as rows see them that point at these rows, or with -1 at none."""
    indices = {id(None): index}
    for own in (values.index for values in columns.values()):
        if own is not None and id(own) not in indices:
            indices[id(own)] = np.where(index < 0, -1, own[index])
    return {prefix + name: replace(v, index=indices[id(v.index)]) for name, v in columns.items()}


def whole(cells: np.ndarray, *, is_source: bool = False) -> Values:
    return Values(cells.astype(np.float64), WHOLE, is_source=is_source)


def counted(counts: np.ndarray) -> Values:
    return Values(counts.astype(np.float64), WHOLE, is_leading=True)


def labels(cells: np.ndarray) -> Values:
    return Values(cells.astype(np.float64), WHOLE, is_number=False)


def filled(cells: Floats, codec: Codec, rng: np.random.Generator) -> Floats:
    """With a draw from the column's own shares in each gap, unless it has nothing else."""
    shares = codec.class_shares * ~np.isnan(
        codec.decode(np.arange(len(codec.class_shares)), np.full(len(codec.class_shares), 0.5))
    )
    rows, cells = np.flatnonzero(np.isnan(cells)), cells.copy()
    if len(rows) and shares.any():
        classes = rng.choice(len(shares), len(rows), p=shares / shares.sum())
        cells[rows] = codec.decode(classes, rng.random(len(rows)))
    return cells
