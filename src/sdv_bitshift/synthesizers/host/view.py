"""What we ask of SDV's part of a synthesizer: its metadata, constraints and transformers."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sdv.metadata import Metadata
from sdv.single_table.base import BaseSingleTableSynthesizer

from sdv_bitshift.arrays import Ints
from sdv_bitshift.synthesizers.checks import as_invalid_data, witnesses
from sdv_bitshift.synthesizers.columns import Described
from sdv_bitshift.synthesizers.host.bounds import constraints, unbounded
from sdv_bitshift.synthesizers.host.keys import make_keys
from sdv_bitshift.synthesizers.host.state import (
    lend_global_random_state,
    overriding,
    sparing_raw_columns,
)

FITTED_PARTS = ("_data_processor", "_chained_constraints", "_reject_sampling_constraints")
"""The attributes that SDV changes in place as it fits."""


@dataclass(frozen=True)
class Host:
    synthesizer: Any

    @property
    def table_name(self) -> str:
        return self.synthesizer._table_name

    @property
    def columns(self) -> Described:
        """As the user described them."""
        return self.synthesizer._original_metadata.tables[self.table_name].columns

    @property
    def processed_columns(self) -> Described:
        """As the constraints left them."""
        return self.synthesizer._data_processor.metadata.columns

    @property
    def dtypes(self) -> dict[str, Any]:
        """Of the user's columns, in their order."""
        return self.synthesizer._column_dtypes

    @property
    def generators(self) -> dict[str, Any]:
        """The transformers that make their columns up."""
        transformers = self.synthesizer.get_transformers()
        return {name: t for name, t in transformers.items() if t is not None and t.is_generator()}

    @property
    def is_fitted(self) -> bool:
        return self.synthesizer._fitted

    def retype(self, dtypes: Mapping[str, Any]) -> None:
        """Have SDV cast these columns to other dtypes, such as a category's with other levels."""
        synthesizer = self.synthesizer
        casts = [synthesizer._column_dtypes, synthesizer._data_processor._dtypes]
        for constraint in constraints(synthesizer):
            casts += constraint._dtypes.values()
        for cast in casts:
            for name in dtypes.keys() & set(cast.keys()):
                cast[name] = dtypes[name]

    def check_can_sample(self) -> None:
        self.synthesizer._validate_fit_before_sample()

    def check_conditions(self, frames: list[pd.DataFrame]) -> None:
        self.synthesizer._validate_conditions(frames)

    def check_table(self, table: pd.DataFrame) -> Ints:
        """Returns the indices of the rows that show each column's range and its missing values."""
        synthesizer = self.synthesizer
        described = synthesizer._original_metadata.tables[self.table_name]
        check_columns(synthesizer._original_metadata, table)
        keys = described._get_primary_and_alternate_keys()
        with as_invalid_data(), lend_global_random_state(0), warnings.catch_warnings():
            # We work out a missing format from all the values, and refuse if that is ambiguous.
            warnings.filterwarnings(
                "ignore", "No 'datetime_format'|The datetime format|Parsing dates"
            )
            few = {self.table_name: witnesses(table, described.columns, keys)}
            synthesizer._original_metadata.validate_data(few)
            synthesizer._validate_transform_constraints(table, enforce_constraint_fitting=True)
            synthesizer._check_ranges(few)
        return few[self.table_name].index.to_numpy()

    def process(self, table: pd.DataFrame) -> pd.DataFrame:
        """Whole rows, through the fitted constraints and transformers."""
        with lend_global_random_state(0):
            self.synthesizer.validate_constraints(table)
            constrained = self.synthesizer._validate_transform_constraints(table)
            return self.synthesizer._data_processor.transform(constrained, is_condition=True)

    def process_known(self, known: pd.DataFrame) -> pd.DataFrame:
        """Some of the columns, through the constraints that can take them."""
        return self.synthesizer._transform_conditions_chained_constraints(known)

    def restore(
        self, rows: pd.DataFrame, number_rows: Callable[[int], range], known: list[str]
    ) -> pd.DataFrame:
        """The model's rows in the user's terms, without those that break a constraint."""
        processor = self.synthesizer._data_processor

        def generate_keys(num_rows: int, reset_keys: bool = False) -> pd.DataFrame:
            return make_keys(processor, number_rows(num_rows))

        with (
            overriding(processor, "generate_keys", generate_keys),
            unbounded(self.synthesizer, known),
        ):
            return self.synthesizer.reverse_transform_constraints(processor.reverse_transform(rows))

    def keep_lawful(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that meet the constraints. Each chained one sees what the one before made."""
        for constraint in self.synthesizer._reject_sampling_constraints:
            rows = rows[constraint.is_valid(rows)]
        seen = rows
        for constraint in self.synthesizer._chained_constraints:
            seen = seen[constraint.is_valid(seen)] if len(seen) else seen
            seen = constraint.transform(seen) if len(seen) else seen
        return rows.loc[seen.index]

    def make_up(self, n_rows: int, names: list[str]) -> pd.DataFrame:
        hyper = self.synthesizer._data_processor._hyper_transformer
        return hyper.create_anonymized_columns(n_rows, names)

    def restart(self, seed: Callable[[], int] | None = None) -> None:
        """Take the transformers back to their first random numbers, or give each a new seed."""
        if seed:
            for transformer in filter(None, self.synthesizer.get_transformers().values()):
                transformer.random_seed = transformer._faker_random_seed = seed()
        BaseSingleTableSynthesizer.reset_sampling(self.synthesizer)

    @contextmanager
    def fitting(self) -> Iterator[None]:
        with lend_global_random_state(0), sparing_raw_columns(self.synthesizer._data_processor):
            yield

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo all changes to the synthesizer if anything is raised."""
        attributes = vars(self.synthesizer)
        before = attributes | {name: copy.deepcopy(attributes[name]) for name in FITTED_PARTS}
        try:
            yield
        except BaseException:
            self.synthesizer.__dict__ = before
            raise


def check_columns(metadata: Metadata, table: pd.DataFrame) -> None:
    [described] = metadata.tables.values()
    described._validate_metadata_matches_data(table.columns)
