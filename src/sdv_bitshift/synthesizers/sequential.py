"""A synthesizer for one table of histories."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.metadata import Metadata

from sdv_bitshift.arrays import Floats
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.model import TableModel
from sdv_bitshift.related.sampling import Past, Request
from sdv_bitshift.saving.files import replacing
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.synthesizers.checks import (
    Tables,
    as_invalid_data,
    check_argument,
    check_table,
    numbered_columns,
    only_table,
    only_table_of,
)
from sdv_bitshift.synthesizers.conditions import cast_known
from sdv_bitshift.synthesizers.host.parts import Part
from sdv_bitshift.synthesizers.host.related import Frames, HostSequentialSynthesizer
from sdv_bitshift.synthesizers.host.saving import pack, unpack
from sdv_bitshift.synthesizers.multi_table import TRBDMultiTableSynthesizer
from sdv_bitshift.synthesizers.sequence_tables import (
    SEQUENCES,
    check_histories,
    context_of,
    two_tables,
)


class TRBDSequentialSynthesizer(HostSequentialSynthesizer):
    """Synthesize whole histories: their lengths, their times, and each row given those before it.

    Args:
        metadata: SDV metadata of one table with a ``sequence_key``, and perhaps a
            ``sequence_index``. Without that, a column of dates or of sorted numbers serves.
        enforce_min_max_values: Passed to SDV's transformers. The model itself samples within each
            column's range, unless a history is asked to be longer than that allows.
        enforce_rounding: Give floats as many decimals as the real ones have.
        locales: The locales of anonymised values.
        context_columns: Columns that never change within a history. They are found anyway.
        epochs: Passes over the table. By default, training has a length that suits it.
        verbose: Show progress while fitting and sampling.
        enable_gpu: Use a CUDA device if there is one.
        random_state: The seed of fitting and sampling. None gives a new one at each fit.
        max_fit_seconds: Shorten training so that ``fit`` ends after about this time.
        learn_rules: Find links and rules in the table, and keep them in every row.
        ignore_rules: Rows of ``get_learned_rules()``, or texts from its ``Rule`` column, to drop.
        public_columns: Columns whose values are no secret. They keep even those that fewer than
            five histories have.
    """

    def __init__(
        self,
        metadata: Metadata,
        enforce_min_max_values: bool = True,
        enforce_rounding: bool = True,
        locales: Sequence[str] | None = ("en_US",),
        context_columns: Iterable[str] | None = None,
        epochs: int | None = None,
        verbose: bool = False,
        enable_gpu: bool = True,
        random_state: int | None = None,
        max_fit_seconds: float | None = None,
        learn_rules: bool = True,
        ignore_rules: Iterable[str] | pd.DataFrame | None = None,
        public_columns: Iterable[str] | None = None,
    ) -> None:
        name = only_table_of(metadata)[0]
        described = metadata.to_dict()["tables"][name]
        context = context_of(described, context_columns)
        locales = list(locales) if isinstance(locales, tuple) else locales
        self._related = TRBDMultiTableSynthesizer(
            two_tables(name, described),
            locales=locales,
            verbose=verbose,
            epochs=epochs,
            enable_gpu=enable_gpu,
            random_state=random_state,
            max_fit_seconds=max_fit_seconds,
            learn_rules=learn_rules,
        )
        own = {
            "enforce_min_max_values": enforce_min_max_values,
            "enforce_rounding": enforce_rounding,
        }
        self._related.set_table_parameters(
            name, own | {"ignore_rules": ignore_rules, "public_columns": public_columns}
        )
        part = self._related._parts[name].synthesizer
        self._related.set_table_parameters(SEQUENCES, {"ignore_rules": part.ignore_rules})
        self._related._fixed = {name: context}
        super().__init__(metadata, enforce_min_max_values, enforce_rounding, locales)
        self.context_columns = context
        self.epochs = epochs
        self.verbose = verbose
        self.enable_gpu = enable_gpu
        self.random_state = random_state
        self.max_fit_seconds = max_fit_seconds
        self.learn_rules = learn_rules
        self.ignore_rules = part.ignore_rules
        self.public_columns = part.public_columns
        self._key: str = described["sequence_key"]
        self._columns: dict[str, Any] = {}
        """The fitted table's columns, by their names in the metadata."""

    def fit(self, data: Tables) -> None:
        """Learn from a DataFrame, or from SDV's dict of one. If this fails, nothing changes."""
        self._related.fit(self._split(data))
        self._remember_columns(data)
        self._mark_fitted()

    def preprocess(self, data: Tables) -> Frames:
        """Apply constraints and transformers. The result has a table of the sequences too."""
        processed = self._related.preprocess(self._split(data))
        self._remember_columns(data)
        self._mark_fitted()
        return processed

    def fit_processed_data(self, processed_data: Frames) -> None:
        """Learn from what ``preprocess`` returned."""
        self._related.fit_processed_data(processed_data)
        self._mark_fitted()

    def validate(self, data: Tables) -> None:
        """Raise if the table does not match the metadata, context columns or constraints."""
        self._related.validate(self._split(data))

    def validate_constraints(self, synthetic_data: Tables) -> None:
        """Raise if a row breaks a constraint."""
        self._part.synthesizer.validate_constraints(only_table(synthetic_data, self._name))

    def auto_assign_transformers(self, data: Tables) -> None:
        """Choose each column's transformer, so that ``update_transformers`` can change it."""
        self._related.auto_assign_transformers(self._split(data))

    def get_transformers(self, table_name: str | None = None) -> dict[str, Any]:
        """Each column's transformer. None leaves it to the model."""
        of_key = self._related.get_transformers(SEQUENCES)
        return of_key | self._related.get_transformers(table_name or self._name)

    def update_transformers(
        self, column_name_to_transformer: dict[str, Any], table_name: str | None = None
    ) -> None:
        """Use these transformers for these columns."""
        for column, transformer in column_name_to_transformer.items():
            name = SEQUENCES if column == self._key else table_name or self._name
            self._related.update_transformers(name, {column: transformer})

    def sample(self, *arguments: Any, **options: Any) -> Frames:
        """As in SDV, histories are not sampled by the row."""
        raise NotImplementedError("Call 'sample_sequences' with the number of histories.")

    def sample_sequences(self, num_sequences: int, sequence_length: int | None = None) -> Frames:
        """Whole histories, each in the order of time. By default their lengths are drawn too."""
        self._check_can_sample()
        check_argument("num_sequences", num_sequences, Integral, least=1, optional=False)
        return self._histories(pd.DataFrame(index=range(num_sequences)), {}, sequence_length)

    def sample_sequential_columns(
        self, context_columns: Tables, sequence_length: int | None = None
    ) -> Frames:
        """A history for each row of ``context_columns``, which has fixed columns or the key."""
        self._check_can_sample()
        known = self._read(context_columns)
        if wrong := [name for name in known if name not in self._context]:
            raise SynthesizerInputError(
                f"{wrong} are not among the columns that stay fixed in a history: {self._context}."
            )
        if self._key in known and not known[self._key].is_unique:
            raise SynthesizerInputError(f"Each history needs a {self._key!r} of its own.")
        with as_invalid_data():
            return self._histories(known, self._part.read(known), sequence_length)

    def continue_sequences(self, histories: Tables, num_rows: int) -> Frames:
        """The next ``num_rows`` rows of each of these histories, under their keys."""
        self._check_can_sample()
        check_argument("num_rows", num_rows, Integral, least=1, optional=False)
        table = self._read(histories)
        if missing := [name for name in self._columns if name not in table]:
            raise SynthesizerInputError(f"The histories lack the columns {missing}.")
        check_histories(table, self._key, self._context)
        with as_invalid_data():
            cells = self._part.read(table)
        history, timeline = pd.factorize(table[self._key])[0], self._table_model.timeline
        times = cells[timeline.column.name] if timeline else history * 0.0
        if np.isnan(times).any():
            raise SynthesizerInputError("Every row of a history to continue needs its time.")
        order, past = np.lexsort([times, history]), Histories(np.bincount(history))
        cells = {name: own[order] for name, own in cells.items()}
        known = table[self._context].take(order[past.starts]).reset_index(drop=True)
        return self._histories(
            known, {n: past.first(own) for n, own in cells.items()}, num_rows, Past(past, cells)
        )

    def reset_sampling(self) -> None:
        """Take sampling back to where it stood after fitting."""
        self._related.reset_sampling()

    def get_structure(self) -> pd.DataFrame:
        """The column that is the ``Time``, those that are ``Fixed`` and ``Never Repeated``."""
        structure = self._related.get_structure()
        return structure[structure["Table"] == self._name].reset_index(drop=True)

    def get_learned_rules(self) -> pd.DataFrame:
        """The links and rules that every history keeps, as ``TRBDSynthesizer`` lists them."""
        frames = [self._related.get_learned_rules(name) for name in (SEQUENCES, self._name)]
        return pd.concat([own for own in frames if len(own)] or frames[:1], ignore_index=True)

    def get_withheld(self) -> pd.DataFrame:
        """What no sample or saved file has, because too few histories hold it."""
        return self._related.get_withheld().drop(columns="Table")

    def get_loss_values(self) -> pd.DataFrame:
        """``Epoch``, ``Loss`` and ``Validation Loss`` of the model of the rows."""
        return self._related.get_loss_values(self._name)

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Save for ``sdv.utils.load_synthesizer``. An earlier file is replaced only when done."""
        with replacing(filepath) as path:
            super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        state = {"format_version": FORMAT_VERSION, "related": attributes.pop("_related")}
        return state | pack(attributes, {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "sequential synthesizer")
        self.__dict__.update(unpack(state), _related=state["related"])

    @property
    def _part(self) -> Part:
        return self._related._parts[self._name]

    @property
    def _table_model(self) -> TableModel:
        return self._part.model

    @property
    def _context(self) -> list[str]:
        fixed = {
            self._key,
            *self.context_columns,
            *self._table_model.fixed,
            *self._table_model.lasting,
        }
        return [name for name in self._columns if name in fixed]

    def _remember_columns(self, data: Tables) -> None:
        self._columns = {name: name for name in only_table(data, self._name)} | numbered_columns(
            data, self._name
        )

    def _split(self, data: Tables) -> Frames:
        table = only_table(data, self._name)
        check_table(table)
        check_histories(table, self._key, self.context_columns)
        return {SEQUENCES: table[[self._key]].drop_duplicates(), self._name: table}

    def _read(self, data: Tables) -> pd.DataFrame:
        table = only_table(data, self._name).reset_index(drop=True)
        if not len(table) or (unknown := [name for name in table if name not in self._columns]):
            why = f"has unknown columns: {unknown}" if len(table) else "has no rows"
            raise SynthesizerInputError(f"The given table {why}.")
        own = [name for name in table if name != self._key]
        with as_invalid_data():
            return table.assign(**cast_known(table[own], self._part.dtypes))

    def _histories(
        self,
        known: pd.DataFrame,
        cells: dict[str, Floats],
        length: int | None,
        past: Past | None = None,
    ) -> Frames:
        check_argument("sequence_length", length, Integral, least=1)
        model, related = self._table_model, self._related
        given = {model.fixed_name(name): own for name, own in cells.items() if name in model.fixed}
        if length is not None and not past:
            given |= model.given_count(related._parts[SEQUENCES].model, length, len(known))
        requests = {
            SEQUENCES: Request(n_rows=len(known), given=given),
            self._name: Request(length=length, past=past),
        }
        database = related._sample_database(requests, len(known) / related._table_sizes[SEQUENCES])
        rows, history = database.frames[self._name], database.tables[self._name].histories.of_row
        rows = rows.assign(**known.take(history).reset_index(drop=True))
        return {self._name: rows[list(self._columns)].rename(columns=self._columns)}
