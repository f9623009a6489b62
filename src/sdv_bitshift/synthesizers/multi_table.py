"""A synthesizer for tables that refer to each other."""

import math
import os
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.metadata import Metadata
from tqdm.auto import tqdm

from sdv_bitshift.arrays import Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.related.context import Rows
from sdv_bitshift.related.drawing import Sampler
from sdv_bitshift.related.sampling import Database, Request
from sdv_bitshift.related.schema import TableSchema
from sdv_bitshift.saving.files import replacing
from sdv_bitshift.saving.versions import FORMAT_VERSION, migrate
from sdv_bitshift.synthesizers import relations
from sdv_bitshift.synthesizers.checks import as_invalid_data
from sdv_bitshift.synthesizers.host.parts import ROW, Part, part_metadata
from sdv_bitshift.synthesizers.host.related import Frames, HostMultiTableSynthesizer
from sdv_bitshift.synthesizers.host.saving import pack, unpack
from sdv_bitshift.synthesizers.host.state import HOST_LOCK
from sdv_bitshift.synthesizers.part_fitting import fit_parts
from sdv_bitshift.synthesizers.trbd import TRBDSynthesizer
from sdv_bitshift.synthesizers.withheld import warn_of, withheld_frame
from sdv_bitshift.table.formats.dtypes import build_dtype, describe_open_dtype
from sdv_bitshift.table.withholding import Withheld

_SHARED = (
    "locales",
    "verbose",
    "epochs",
    "enable_gpu",
    "random_state",
    "max_fit_seconds",
    "learn_rules",
)
"""The arguments that every table gets."""


class TRBDMultiTableSynthesizer(HostMultiTableSynthesizer):
    """Synthesize related tables, parents first. Each row follows its parents and its siblings.

    Args:
        metadata: SDV metadata with any number of tables and relationships.
        locales: The locales of anonymised values.
        verbose: Show progress while fitting and sampling.
        lookup_tables: Tables that are no secret, such as a catalogue. They come back unchanged, and
            are saved with the synthesizer.
        public_columns: By table, the columns whose values are no secret. They keep even those that
            fewer than five identities hold.
        epochs: Passes over each table. By default, training has a length that suits the table.
        enable_gpu: Use a CUDA device if there is one.
        random_state: The seed of fitting and sampling. None gives a new one at each fit.
        max_fit_seconds: Shorten training so that ``fit`` ends after about this time.
        learn_rules: Find links and rules in each table, and keep them in every row.
    """

    def __init__(
        self,
        metadata: Metadata,
        locales: Sequence[str] | None = ("en_US",),
        verbose: bool = True,
        lookup_tables: Iterable[str] | None = None,
        public_columns: Mapping[str, Iterable[str]] | None = None,
        epochs: int | None = None,
        enable_gpu: bool = True,
        random_state: int | None = None,
        max_fit_seconds: float | None = None,
        learn_rules: bool = True,
    ) -> None:
        if not isinstance(metadata, Metadata) or not metadata.tables:
            raise SynthesizerInputError("'metadata' must be an sdv.metadata.Metadata with tables.")
        if not isinstance(public_columns or {}, Mapping) or set(public_columns or {}) - set(
            metadata.tables
        ):
            raise SynthesizerInputError(
                "'public_columns' must be a dict from tables of the metadata to their columns."
            )
        self.lookup_tables = (
            [lookup_tables] if isinstance(lookup_tables, str) else list(lookup_tables or [])
        )
        if set(metadata.tables) <= set(self.lookup_tables):
            raise SynthesizerInputError("'lookup_tables' leaves no table to synthesize.")
        self.public_columns = public_columns
        self.epochs = epochs
        self.enable_gpu = enable_gpu
        self.random_state = random_state
        self.max_fit_seconds = max_fit_seconds
        self.learn_rules = learn_rules
        self._is_verbose = verbose  # SDV resets ``verbose`` just before it makes the parts.
        super().__init__(metadata, list(locales) if isinstance(locales, tuple) else locales)
        self.verbose = verbose
        self._fixed: dict[str, list[str]] = {}
        self._lookups: Frames = {}
        self._sampling_seed, self._rng = 0, np.random.default_rng(0)

    def fit(self, data: Frames) -> None:
        """Learn from a dict of the metadata's tables. If this fails, nothing changes."""
        with self._all_or_nothing():
            super().fit(relations.as_tables(data, self.get_metadata().to_dict()))

    def validate(self, data: Frames) -> None:
        """Raise if the tables do not match the metadata or the constraints."""
        tables = self._prepare(data)
        relations.find_parents(self._read_schemas(), tables)
        for name, part in self._parts.items():
            with relations.naming_table(name):
                part.synthesizer.validate(part.framed(tables[name]))

    def auto_assign_transformers(self, data: Frames) -> None:
        """Choose each column's transformer, so that ``update_transformers`` can change it."""
        for name, table in self._prepare(data).items():
            self._parts[name].synthesizer.auto_assign_transformers(self._parts[name].framed(table))

    def preprocess(self, data: Frames) -> Frames:
        """Apply constraints and transformers. Columns with ``#`` hold keys and owners."""
        self._deadline = time.monotonic() + (self.max_fit_seconds or math.inf)
        tables, schemas = self._prepare(data), self._read_schemas()
        parents = relations.find_parents(schemas, tables)
        self._start_afresh()
        seeds, processed = np.random.default_rng(self.random_state), dict(tables)
        entities: dict[str, Ints] = {}
        for name in tqdm(list(schemas), desc="Preprocess Tables", disable=not self.verbose):
            if name in self.lookup_tables:
                continue
            part, table = self._parts[name], tables[name]
            part.synthesizer.random_state = int(seeds.integers(2**63))
            schemas[name] = schema = relations.with_owner(
                schemas[name], table, parents, self._described, self.lookup_tables
            )
            schema.fixed, owner = self._fixed.get(name, []), schema.owner
            own = (
                relations.inherit_entities(entities[owner.parent], parents[owner])
                if owner
                else None
            )
            processed[name] = rows = relations.process_table(schema, part, table, own)
            entities[name] = np.zeros(len(table), dtype=np.int64)
            entities[name][rows[ROW]] = relations.entities_of(rows, part)
        self._schemas = schemas
        self._key_dtypes = {
            name: {
                c: describe_open_dtype(tables[name][c].dtype)
                for r in own.all_references
                for c in r.columns
            }
            for name, own in schemas.items()
        }
        return processed

    def sample(
        self,
        num_rows: int,
        main_table_name: str | None = None,
        batch_size: int | None = None,
        max_tries_per_batch: int = 100,
        output_folder_path: str | None = None,
    ) -> Frames:
        """``num_rows`` rows of one table, by default the only root, and others in proportion."""
        roots = [
            name
            for name, own in self._read_schemas().items()
            if not own.is_lookup and all(r.parent in self.lookup_tables for r in own.references)
        ]
        if main_table_name in self.lookup_tables:
            raise SynthesizerInputError(f"The lookup table {main_table_name!r} keeps its size.")
        name = main_table_name or (roots[0] if len(roots) == 1 else None)
        return super().sample(num_rows, name, batch_size, max_tries_per_batch, output_folder_path)

    def reset_sampling(self) -> None:
        """Take sampling back to where it stood after fitting."""
        super().reset_sampling()
        self._rng = np.random.default_rng(self._sampling_seed)

    def get_structure(self) -> pd.DataFrame:
        """How each table's rows are made.

        Returns:
            For each ``Table``: the foreign key of its ``Owner``, whose history the rows are; the
            column that is their ``Time``; the columns that stay ``Fixed`` in a history; and those
            that are ``Never Repeated`` in one.
        """
        self._require_fit()
        rows = [part.model.structure() for part in self._modelled_parts.values()]
        return pd.DataFrame(rows, columns=["Table", "Owner", "Time", "Fixed", "Never Repeated"])

    def get_learned_rules(self, table_name: str) -> pd.DataFrame:
        """The links and rules that a table's rows keep, as ``TRBDSynthesizer`` lists them."""
        model = self._fitted_part(table_name)._model.values
        rules = model.layout.list_rules() if model else []
        return pd.DataFrame(rules, columns=["Rule", "Type", "Columns", "Exceptions"])

    def get_loss_values(self, table_name: str) -> pd.DataFrame:
        """``Epoch``, ``Loss`` and ``Validation Loss`` of the model of a table's own columns."""
        return self._fitted_part(table_name).get_loss_values()

    def get_withheld(self) -> pd.DataFrame:
        """What no sample or saved file has, as ``TRBDSynthesizer`` lists it, by ``Table``."""
        self._require_fit()
        frames = {n: own.synthesizer.get_withheld() for n, own in self._modelled_parts.items()}
        rows = [(name, *row) for name, own in frames.items() for row in own.itertuples(index=False)]
        return pd.DataFrame(rows, columns=["Table", *withheld_frame([])])

    def save(self, filepath: str | os.PathLike[str]) -> None:
        """Save for ``sdv.utils.load_synthesizer``. An earlier file is replaced only when done."""
        with replacing(filepath) as path:
            super().save(path)

    def __getstate__(self) -> dict[str, Any]:
        with HOST_LOCK:  # Another thread may be sampling.
            attributes = dict(vars(self))
            parts, stream = attributes.pop("_table_synthesizers"), attributes.pop("_rng")
            attributes.pop("_schemas", None)  # Each model has its own.
            state = {"format_version": FORMAT_VERSION, "stream": stream.bit_generator.state}
            return state | {"parts": parts} | pack(attributes, {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrate(state, "related synthesizer")
        self.__dict__.update(unpack(state), _table_synthesizers=state["parts"])
        self._rng = np.random.default_rng(0)
        self._rng.bit_generator.state = state["stream"]

    def _make_part(self, name: str, options: dict[str, Any]) -> TRBDSynthesizer:
        if options.get("recipe", "default") != "default":
            raise SynthesizerInputError("Related tables need the default recipe.")
        foreign = {
            c for reference in self._read_schemas()[name].references for c in reference.columns
        }
        shared = {key: getattr(self, key) for key in _SHARED}
        shared["verbose"] = self._is_verbose
        shared["public_columns"] = (self.public_columns or {}).get(name)
        return TRBDSynthesizer(
            part_metadata(name, self._described["tables"][name], foreign), **shared | options
        )

    def _read_schemas(self) -> dict[str, TableSchema]:
        return relations.read_schemas(self._described, self.lookup_tables)

    def _prepare(self, data: Frames) -> Frames:
        return self._constrain(relations.as_tables(data, self.get_metadata().to_dict()))

    def _fitted_part(self, name: str) -> TRBDSynthesizer:
        self._require_fit()
        if name not in self._parts or name in self._lookups:
            raise ValueError(f"Table {name!r} is a lookup table, or not in the metadata.")
        return self._parts[name].synthesizer

    @property
    def _modelled_parts(self) -> dict[str, Part]:
        """Parents first."""
        return {n: self._parts[n] for n in self._read_schemas() if n not in self.lookup_tables}

    def _read_lookups(self) -> dict[str, Rows]:
        described = self._described["tables"]
        return {
            name: relations.lookup_rows(table, described[name]["columns"])
            for name, table in self._lookups.items()
        }

    def _learn(self, processed: Frames) -> None:
        rng, parts = np.random.default_rng(self.random_state).spawn(1)[0], self._modelled_parts
        self._lookups = {name: processed[name].copy() for name in self.lookup_tables}
        self._table_sizes = {name: len(table) for name, table in processed.items()}
        sources = relations.read_sources(self._schemas, parts, processed)
        with as_invalid_data():
            lookups = self._read_lookups()
            fit_parts(parts, sources, lookups, self._deadline, rng, verbose=self.verbose)
        self._sampling_seed = int(rng.integers(2**63))
        self._rng = np.random.default_rng(self._sampling_seed)
        warn_of(
            [
                Withheld([f"{name}.{column}" for column in columns], *counts)
                for name, part in parts.items()
                for columns, *counts in part.synthesizer.get_withheld().to_numpy()
            ]
        )

    def _sample_tables(self, scale: float, sizes: dict[str, int]) -> Frames:
        requests = {name: Request(scale, sizes.get(name)) for name in self._parts}
        frames = self._sample_database(requests, scale).frames
        return {name: frames[name] for name in self._parts}

    def _sample_database(self, requests: Mapping[str, Request], scale: float) -> Database:
        """``scale`` only sizes the progress bar."""
        parts = self._modelled_parts
        total = round(scale * sum(self._table_sizes[name] for name in parts))
        lookups = {n: (rows, self._lookups[n].copy()) for n, rows in self._read_lookups().items()}
        with (
            HOST_LOCK,
            tqdm(total=total, desc="Sampling", unit="row", disable=not self.verbose) as bar,
        ):
            hardware = Hardware.choose(enable_gpu=self.enable_gpu)
            sampler = Sampler(hardware, self._rng, lambda n: bar.update(min(int(n), total - bar.n)))
            database = Database(
                {name: part.model for name, part in parts.items()}, lookups, sampler
            )
            for name, part in parts.items():
                database.add(name, requests[name], part)
                frame = database.frames[name]
                for column, dtype in self._key_dtypes[name].items():
                    frame[column] = relations.cast_key(frame[column], build_dtype(dtype))
            bar.update(total - bar.n)
        if dropped := {name: n_rows for name, n_rows in database.n_dropped.items() if n_rows}:
            warnings.warn(
                f"Some rows could not keep a key or a constraint, and are left out: {dropped}.",
                stacklevel=2,
            )
        return database
