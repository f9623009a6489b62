"""SDV's base class, with its private hooks mended or passed on."""

from typing import Any, ClassVar

import pandas as pd
from sdv.single_table.base import BaseSingleTableSynthesizer

from sdv_bitshift.table.formats.reading import MODELLED_SDTYPES


class HostSynthesizer(BaseSingleTableSynthesizer):
    """A subclass supplies ``_learn`` and ``_sample_free``.

    SDV's own sampling loops are not used: they ask the model once per distinct condition, overrun
    the CSV file, and replace the message of any error.
    """

    # Raw columns reach us: RDT's transformers would fill in missing values and hide categories.
    _model_sdtype_transformers: ClassVar = dict.fromkeys(MODELLED_SDTYPES)

    def _learn(self, processed: pd.DataFrame) -> None:
        raise NotImplementedError

    def _sample_free(
        self, n_rows: int, max_tries: int, batch_size: int | None, path: str | None
    ) -> pd.DataFrame:
        raise NotImplementedError

    def add_constraints(self, constraints: list[Any]) -> None:
        """Add SDV constraints. Do this before ``update_transformers``, whose choices it resets."""
        super().add_constraints(constraints)
        self._update_default_transformers()

    def _update_default_transformers(self) -> None:
        super()._update_default_transformers()
        processor = self._data_processor
        # SDV would pass ids that are not keys through as categories, and so into the samples.
        processor._id_columns_use_old_behavior = processor.metadata.get_column_names(sdtype="id")

    def _preprocess(self, table_data: pd.DataFrame) -> pd.DataFrame:
        self._data_processor.fit(table_data)
        # As a condition, the table is not indexed by its real keys, which may not even exist.
        return self._data_processor.transform(table_data, is_condition=True)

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
