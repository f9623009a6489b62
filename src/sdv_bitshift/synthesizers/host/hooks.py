"""SDV's base class, with its private hooks mended or passed on."""

import warnings
from typing import Any, ClassVar

import pandas as pd
from sdv.cag import Inequality, Range
from sdv.cag._utils import _validate_constraints_single_table
from sdv.errors import RefitWarning
from sdv.single_table.base import BaseSingleTableSynthesizer

from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES


class HostSynthesizer(BaseSingleTableSynthesizer):
    """A subclass supplies ``_learn`` and ``_sample_free``.

    SDV's own sampling loops are not used: they ask the model once per distinct condition, overrun
    the CSV file, and replace the message of any error.
    """

    # Raw columns reach us: RDT's transformers would fill in missing values and hide categories.
    _model_sdtype_transformers: ClassVar = dict.fromkeys(MODELLED_SDTYPES)

    learn_rules: bool

    def _learn(self, processed: pd.DataFrame) -> None:
        raise NotImplementedError

    def _sample_free(
        self, n_rows: int, max_tries: int, batch_size: int | None, path: str | None
    ) -> pd.DataFrame:
        raise NotImplementedError

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. Do this before ``update_transformers``, whose choices it resets."""
        constraints = _validate_constraints_single_table(constraints, self._fitted)
        # These would hide their columns from the search for rules, which finds such orders itself.
        orders = [c for c in constraints if type(c) in (Inequality, Range) and self.learn_rules]
        for order in orders:
            order.get_updated_metadata(self._original_metadata)  # Raises if it does not suit.
        with warnings.catch_warnings(action="ignore", category=RefitWarning):  # Given above.
            super().add_constraints([c for c in constraints if c not in orders])
        self._reject_sampling_constraints += orders
        self._update_default_transformers()

    def _preprocess(self, table_data: pd.DataFrame) -> pd.DataFrame:
        """The transformers are fitted later, when the columns to make up are known."""
        return table_data

    def _fit(self, processed_data: pd.DataFrame) -> None:
        self._learn(processed_data)

    def _sample_with_progress_bar(
        self,
        num_rows: int,
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_file_path: str | None = None,
        show_progress_bar: bool = True,
    ) -> pd.DataFrame:
        return self._sample_free(num_rows, max_tries_per_batch, batch_size, output_file_path)
