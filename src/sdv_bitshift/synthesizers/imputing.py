"""Fill the gaps of a user's table, and leave all its other cells as they are."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from tqdm.auto import tqdm

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.blending import MAX_ROWS
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.sampling.loop import Report, retry
from sdv_bitshift.synthesizers.base import BaseSynthesizer
from sdv_bitshift.synthesizers.checks import Tables, check_choice, only_table
from sdv_bitshift.synthesizers.conditions import Conditions
from sdv_bitshift.synthesizers.host.state import lend_global_random_state
from sdv_bitshift.table.formats.dtypes import with_levels
from sdv_bitshift.table.formats.reading import naming_column

_TRIES = 20
"""For a row to meet the constraints. Its own cells may break one, whatever is filled in."""


class ImputingSynthesizer(BaseSynthesizer):
    def impute(
        self, table: Tables, method: str = "draw", columns: Iterable[str] | None = None
    ) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """The table with its gaps filled. A gap that a learned rule requires stays.

        Args:
            table: Any rows, fitted or not. Columns that the model lacks are passed through, and
                those that the table lacks count as unknown.
            method: ``"draw"`` gives a likely value, a new one at each call, which serves for
                multiple imputation. ``"best"`` gives the mean, or the likeliest category.
            columns: Those to fill. By default all, but for ids, names and other made-up columns.

        Returns:
            A copy, as a DataFrame or in a dict, as ``table`` was.
        """
        self._host.check_can_sample()
        check_choice("method", method, ("draw", "best"))
        if not isinstance(self._model, MaskedModel):
            raise SynthesizerInputError("'impute' needs the default recipe, and a column to model.")
        name = self._host.table_name
        own = only_table(table, name)
        if own.columns.has_duplicates or not own.columns.isin(list(self._host.columns)).any():
            raise SynthesizerInputError(
                f"The table has the columns {list(own)}. It needs some of "
                f"{list(self._host.columns)}, and none twice."
            )
        wanted = self._fillable(own, columns, best=method == "best")
        with lend_global_random_state(int(self._rng.integers(2**32))):
            filled = self._filled(own.reset_index(drop=True), wanted, best=method == "best")
        filled.index = own.index
        filled.columns = (table[name] if isinstance(table, Mapping) else table).columns
        return {name: filled} if isinstance(table, Mapping) else filled

    def _hidden(self, table: pd.DataFrame) -> list[str]:
        """The columns that the model knows only through a constraint or a transformer."""
        others = {*self._told_as_they_are(), *self._stand_ins.names, *self._host.generators}
        return [name for name in table if name in self._host.columns and name not in others]

    def _fillable(self, table: pd.DataFrame, columns: Any, *, best: bool) -> list[str]:
        hidden = self._hidden(table)
        names = [name for name in table if name in {*self._told_as_they_are(), *hidden}]
        if columns is not None:
            asked = list(map(str, columns if pd.api.types.is_list_like(columns) else [columns]))
            if wrong := [name for name in asked if name not in names]:
                raise SynthesizerInputError(
                    f"'columns' names {wrong}, which are made up, or not in both the table and "
                    "the metadata."
                )
            names = [name for name in names if name in asked]
        names = [name for name in names if table[name].hasnans]
        if best and (wrong := [name for name in names if name in hidden]):
            raise SynthesizerInputError(
                f"A constraint or transformer hides {wrong} from the model, so method='best' "
                "cannot fill them. Use method='draw', or leave them out of 'columns'."
            )
        return names

    def _filled(self, table: pd.DataFrame, wanted: list[str], *, best: bool) -> pd.DataFrame:
        pending = np.flatnonzero(table[wanted].isna().any(axis=1))
        can_check, parts = set(self._host.columns) <= set(table), []
        is_lawful = np.ones(len(table), dtype=bool)

        others = table.drop(pending)[:: len(table) // MAX_ROWS + 1] if best else None

        def report(n_rows: float) -> None:
            bar.update(min(int(n_rows), bar.total - bar.n))

        def attempt(rows: Ints, number: int) -> Flags:
            own = table.take(rows).reset_index(drop=True)
            values, is_lawful[rows] = self._values(own, wanted, report, None if number else others)
            parts.append(values.set_axis(rows))
            if not (can_check and self._host.has_constraints):
                return np.ones(len(rows), dtype=bool)
            whole = _with_values(own, values)[list(self._host.columns)]
            return np.isin(np.arange(len(rows)), self._host.keep_lawful(whole).index)

        with tqdm(total=len(pending), desc="Imputing", unit="row", disable=not self.verbose) as bar:
            is_lawful[retry(pending, attempt, _TRIES)] = False
        if not is_lawful.all():
            warnings.warn(
                f"In {(~is_lawful).sum()} of {len(pending)} rows with gaps, no values were found "
                "that keep every rule and constraint with the row's own cells.",
                stacklevel=3,
            )
        filled = table.copy()
        for values in reversed(parts):
            filled = _with_values(filled, values)
        return filled

    def _values(
        self, table: pd.DataFrame, wanted: list[str], report: Report, others: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, Flags]:
        """New values for the wanted columns, and whether each row then keeps the learned rules.

        Given the ``others``, which are the rows that need none, the values are the best ones.
        """
        layout, patterns = self._layout, list(self._read_hidden(table))
        cells, is_open = self._read_cells(table)
        for rows, conditions in patterns:
            for field, own in conditions.given.items():
                cells[field, rows], is_open[field, rows] = own, False
        plain = {name: layout.names.index(name) for name in self._told_as_they_are()}
        with self._model.imputer(self._hardware(), cells, is_open, self._rng) as imputer:
            if others is None:
                cells, is_lawful = imputer.draw(report)
            else:
                columns = [plain[name] for name in wanted]
                cells, is_lawful = imputer.best(report, columns, self._read_cells(others)[0])
        values = pd.DataFrame(
            {n: layout.columns[f].format.write(cells[f]) for n, f in plain.items() if n in wanted},
            table.index,
        )
        drawn = []
        for rows, conditions in patterns:
            if gaps := [n for n in wanted if n not in plain and n not in conditions.known]:
                given = {field: cells[field, rows] for field in plain.values()} | conditions.given
                request = replace(conditions, given=given, within=dict.fromkeys(gaps, pd.notna))
                made = self._complete(request, np.arange(len(rows)), 100, tqdm(disable=True))
                drawn.append(made[gaps].astype(object).set_axis(rows))
        return values.join(pd.concat(drawn)) if drawn else values, is_lawful

    def _read_cells(self, table: pd.DataFrame) -> tuple[Floats, Flags]:
        """The cells, and which are open: gaps, and values that the model has never seen."""
        layout, told = self._layout, {*self._told_as_they_are(), *self._stand_ins.names}
        table = self._stand_ins.mark(table[[name for name in table if name in told]], layout)
        cells = np.full((len(layout.columns), len(table)), np.nan)
        for field, column in enumerate(layout.columns):
            if column.name in table and table[column.name].notna().any():
                with naming_column(column.name):
                    own = column.format.read(table[column.name])
                cells[field] = np.where(
                    (column.codec.classes(own) < 0) | np.isinf(own), np.nan, own
                )
        return cells, np.isnan(cells)

    def _read_hidden(self, table: pd.DataFrame) -> Iterator[tuple[Ints, Conditions]]:
        """The rows of each pattern of gaps in the hidden columns, with what the rest tell."""
        if hidden := self._hidden(table):
            patterns, groups = np.unique(table[hidden].notna(), axis=0, return_inverse=True)
            for group, is_there in enumerate(patterns):
                rows = np.flatnonzero(groups == group)
                yield rows, self._read_known(table[hidden].iloc[rows, is_there])


def _with_values(table: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """With these values in its gaps. Rows are matched by their index, which counts from 0."""
    table = table.copy(deep=False)
    for name, own in values.items():
        if len(own := own[table[name].isna()[own.index] & own.notna()]):
            table[name] = _with_cells(table[name], own)
    return table


def _with_cells(column: pd.Series, values: pd.Series) -> pd.Series:
    """The dtype changes only if it cannot hold them, as with text in a column of NaN alone."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = with_levels(dtype, values.unique())
    is_text_or_flag = pd.api.types.infer_dtype(values.astype(object)) in ("string", "boolean")
    if dtype.kind == "f" and is_text_or_flag:
        dtype = np.dtype(object)
    with suppress(TypeError, ValueError):
        filled = column.astype(dtype)
        filled.iloc[values.index] = values.astype(object).astype(dtype).array
        return filled
    return _with_cells(column.astype(object), values)
