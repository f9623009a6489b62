"""One table among several, as SDV's constraints and transformers see it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.related.model import TableModel
from sdv_bitshift.synthesizers.host.state import lend_global_random_state
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.synthesizers.withheld import WithheldWarning
from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES

ROW, ENTITY = "#row", "#entity"
"""Columns that pass through SDV unmodelled: a constraint may drop or reorder the rows."""


def part_metadata(name: str, described: Mapping[str, Any], foreign: set[str]) -> Metadata:
    """Of the table alone, without the ids in its ``foreign`` keys."""
    columns = {
        title: column
        for title, column in described["columns"].items()
        if title not in foreign or column["sdtype"] in MODELLED_SDTYPES
    }
    table: dict[str, Any] = {
        "columns": columns | {n: {"sdtype": "numerical"} for n in (ROW, ENTITY)}
    }
    if isinstance(key := described.get("primary_key"), str) and key in columns:
        table["primary_key"] = key
    table["alternate_keys"] = [k for k in described.get("alternate_keys", []) if k in columns]
    return Metadata.load_from_dict({"tables": {name: table}})


@dataclass(frozen=True)
class Part(Host):
    """The synthesizer prepares and writes the table's rows, and keeps its model for saving."""

    @property
    def model(self) -> TableModel:
        return self.synthesizer._model

    @property
    def made_up(self) -> list[str]:
        names = [*self.synthesizer._stand_ins.names, *self.generators]
        return [name for name in names if name in self.columns and name not in self.keys]

    def framed(self, table: pd.DataFrame, entities: Ints | int = 0) -> pd.DataFrame:
        """The table as its metadata describes it."""
        own = table[[name for name in table if name in self.columns]].reset_index(drop=True)
        return own.assign(**{ROW: own.index, ENTITY: entities})

    def unfitted(self) -> Part:
        """A copy with the same constraints and transformers."""
        other = self.copy().synthesizer
        other._fitted, other._model = False, None
        other._data_processor.reset_sampling()
        return Part(other)

    def adopt(self, model: TableModel) -> None:
        """Count as fitted, with this model."""
        synthesizer, stand_ins = self.synthesizer, self.synthesizer._stand_ins
        with warnings.catch_warnings(action="ignore", category=WithheldWarning):
            synthesizer.fit_processed_data(pd.DataFrame())
        synthesizer._model = model
        self.retype_categories(model.layout)
        for name, column in zip(stand_ins.names, stand_ins.columns, strict=True):
            column.is_key |= name in model.schema.key and name != model.counter

    def read(self, table: pd.DataFrame) -> dict[str, Floats]:
        """The cells of a user's whole rows, or of some of their columns."""
        layout, rows = self.model.layout, self.framed(table)
        if set(rows) == set(self.columns):
            rows = self.process(rows).sort_values(ROW)
        elif len(known := rows.columns.difference([ROW, ENTITY, *self.made_up, *self.keys])):
            rows = self.process_known(rows[known])
        else:
            return {}
        cells = layout.read(rows[rows.columns.intersection(layout.names)])
        return {layout.names[column]: own for column, own in cells.items()}

    def write(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The user's rows under the same index, without those that break a constraint."""
        synthesizer = self.synthesizer
        return self._restore(rows, synthesizer._number_rows(len(rows)), synthesizer._rng)

    @property
    def judge(self) -> Callable[[pd.DataFrame], Flags] | None:
        def keep_constraints(rows: pd.DataFrame) -> Flags:
            # A copy, or these trials would use up the keys that a regex allows.
            trial = Part(self.copy().synthesizer)
            return rows.index.isin(
                trial._restore(rows, range(len(rows)), np.random.default_rng(0)).index
            )

        return keep_constraints if self.synthesizer.get_constraints() else None

    def _restore(
        self, rows: pd.DataFrame, serials: range, rng: np.random.Generator
    ) -> pd.DataFrame:
        synthesizer, names = self.synthesizer, [n for n in self.dtypes if n not in (ROW, ENTITY)]

        def fill(marked: pd.DataFrame) -> pd.DataFrame:
            seed, locales = synthesizer._sampling_seed, synthesizer.locales
            return synthesizer._stand_ins.fill(marked, marked[[]], serials, seed, rng, locales)

        if len(rows):
            numbered = rows.assign(**{ROW: rows.index, ENTITY: 0}).reset_index(drop=True)
            with lend_global_random_state(int(rng.integers(2**32))):
                # The model bounds the numbers, except where a history goes on beyond the real ones.
                rows = self.restore(numbered, serials, fill, [*self.columns, *numbered])
        if not len(rows):
            return pd.DataFrame(columns=list(self.dtypes), index=range(0)).astype(self.dtypes)[
                names
            ]
        return rows.set_axis(rows[ROW].to_numpy(np.int64)).sort_index()[names]
