"""The base of our synthesizers: SDV's sampling methods, with conditions met inside the model."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.single_table.utils import validate_folder_path_with_table_names
from tqdm.auto import tqdm

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.sampling.conditions import find_odd_rows
from sdv_bitshift.synthesizers.checks import Tables, check_argument, only_table
from sdv_bitshift.synthesizers.conditions import (
    Conditions,
    cast_known,
    condition_frames,
    keep_lawful,
)
from sdv_bitshift.synthesizers.fitting import FittingSynthesizer
from sdv_bitshift.synthesizers.host_state import lend_global_random_state, overriding
from sdv_bitshift.synthesizers.keys import make_keys
from sdv_bitshift.synthesizers.partitions import Loader, lazy_frame

Report = Callable[[float], object]

_MIN_RETRY_ROWS = 4_000


class BaseSynthesizer(FittingSynthesizer):
    """A subclass supplies ``_fit_model`` and ``_sample_cells``.

    SDV's own loops are not used: they ask the model once per distinct condition, overrun the CSV
    file, and replace the message of any error.
    """

    def _sample_cells(self, n_rows: int, given: Mapping[int, Floats], report: Report) -> Floats:
        """Cells for ``self._layout.write``, drawn with ``self._rng``."""
        raise NotImplementedError

    def sample_batches(self, num_rows: int, batch_size: int = 100_000) -> Iterator[pd.DataFrame]:
        """Yield ``num_rows`` rows in batches, so that memory stays flat however many there are."""
        self._validate_fit_before_sample()
        return self._batches([self._nothing_known(num_rows)], 100, batch_size)

    def to_dask(self, num_rows: int, partition_rows: int = 250_000) -> Any:
        """A lazy Dask DataFrame, with the same rows however many workers compute it.

        Each partition has a seed of its own, and keys are unique across them. It needs the
        ``dask`` extra, and neither uses nor advances the stream of ``sample``.
        """
        self._validate_fit_before_sample()
        check_argument("num_rows", num_rows, Integral, least=1, optional=False)
        check_argument("partition_rows", partition_rows, Integral, least=1, optional=False)
        return lazy_frame(self, self._loader(), num_rows, partition_rows)

    def sample_from_conditions(
        self,
        conditions: list[Any],
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_folder_path: str | None = None,
    ) -> dict[str, pd.DataFrame]:
        """Rows for each ``Condition`` or ``DataFrameCondition``, with exactly its values."""
        frames = condition_frames(conditions)
        return self._sample_given(frames, max_tries_per_batch, batch_size, output_folder_path)

    def sample_remaining_columns(
        self,
        known_columns: Tables,
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_folder_path: str | None = None,
    ) -> dict[str, pd.DataFrame]:
        """A whole row for each row of ``known_columns``, in its order and under its index."""
        known = only_table(known_columns, self._table_name)
        sampled = self._sample_given([known], max_tries_per_batch, batch_size, output_folder_path)
        sampled[self._table_name].index = known.index
        return sampled

    def _sample_with_progress_bar(
        self,
        num_rows: int,
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_file_path: str | None = None,
        show_progress_bar: bool = True,
    ) -> pd.DataFrame:
        batches = self._batches([self._nothing_known(num_rows)], max_tries_per_batch, batch_size)
        return self._collect(batches, output_file_path)

    def _sample_given(
        self, frames: list[pd.DataFrame], max_tries: int, batch_size: int | None, folder: str | None
    ) -> dict[str, pd.DataFrame]:
        self._validate_fit_before_sample()
        self._validate_conditions(frames)
        conditions = [self._read_conditions(frame.reset_index(drop=True)) for frame in frames]
        path = validate_folder_path_with_table_names(folder, [self._table_name])[0]
        rows = self._collect(self._batches(conditions, max_tries, batch_size), path)
        return {self._table_name: rows}

    def _loader(self) -> Loader:
        """What gives a copy of this synthesizer, as it is now, in any process."""
        return partial(pickle.loads, cloudpickle.dumps(self))

    def _next_keys(self, num_rows: int, reset_keys: bool = False) -> pd.DataFrame:
        self._n_keys += num_rows
        return make_keys(self._data_processor, range(self._n_keys - num_rows, self._n_keys))

    @staticmethod
    def _nothing_known(num_rows: int) -> Conditions:
        if num_rows is None:
            raise SynthesizerInputError("Please provide the number of rows to sample.")
        check_argument("num_rows", num_rows, Integral, least=0)
        return Conditions(pd.DataFrame(index=range(num_rows)))

    def _read_conditions(self, known: pd.DataFrame) -> Conditions:
        known = cast_known(known, self._column_dtypes)
        transformers = self.get_transformers()
        made_up = [n for n in known if transformers.get(n) and transformers[n].is_generator()]
        modelled = known.drop(columns=made_up)
        if modelled.empty:
            return Conditions(known)
        layout = self._layout
        processed = self._transform_conditions_chained_constraints(modelled)
        # Inequality and Range give their low column this name, but cannot transform it alone.
        renamed = modelled.dropna(axis="columns").add_suffix(".fillna")
        given: dict[int, Floats] = {}
        for frame in (renamed, processed):
            given |= layout.read(frame[frame.columns.intersection(layout.names)])
        direct = [n for n in modelled if n in processed and processed[n].equals(modelled[n])]
        find_odd_rows(layout, given, len(known))
        return Conditions(known, given, direct, [name for name in modelled if name not in direct])

    def _collect(self, batches: Iterator[pd.DataFrame], path: str | None) -> pd.DataFrame:
        parts: list[pd.DataFrame] = []
        for batch in batches:
            if path:
                batch.to_csv(path, mode="a", header=not parts, index=False)
            parts.append(batch)
        if not parts:
            return pd.DataFrame(columns=list(self._column_dtypes)).astype(self._column_dtypes)
        return _concatenate(parts).reset_index(drop=True)

    def _batches(
        self, requests: list[Conditions], max_tries: int, batch_size: int | None
    ) -> Iterator[pd.DataFrame]:
        check_argument("batch_size", batch_size, Integral, least=1)
        check_argument("max_tries_per_batch", max_tries, Integral, least=1)
        if not self._random_state_set:
            self._rng, self._random_state_set = np.random.default_rng(self._sampling_seed), True
            self._n_keys = 0
        total = sum(map(len, requests))
        with tqdm(total=total, desc="Sampling", unit="row", disable=not self.verbose) as bar:
            for request in requests:
                size = batch_size or max(len(request), 1)
                for start in range(0, len(request), size):
                    rows = np.arange(start, min(start + size, len(request)))
                    with lend_global_random_state(int(self._rng.integers(2**32))):
                        batch = self._complete(request, rows, max_tries, bar)
                    yield batch

    def _complete(
        self, request: Conditions, pending: Ints, max_tries: int, bar: tqdm
    ) -> pd.DataFrame:
        """A row for each of these rows of the request. One that a constraint spoils is redrawn."""
        n_wanted, goal = len(pending), bar.n + len(pending)
        parts = []
        for attempt in range(max_tries):
            copies = min(4**attempt, max(n_wanted, _MIN_RETRY_ROWS) // len(pending))
            tried = np.tile(pending, copies)
            rows = self._draft(request.take(tried), lambda n: bar.update(min(int(n), goal - bar.n)))
            rows.index = tried[rows.index]
            parts.append(rows[~rows.index.duplicated()] if copies > 1 else rows)
            pending = pending[~np.isin(pending, rows.index)]
            if not len(pending):
                bar.update(goal - bar.n)
                return _concatenate(parts).sort_index()[list(self._column_dtypes)]
        example = request.known.loc[pending[0]].to_dict()
        raise ValueError(
            f"Unable to sample {len(pending)} of {n_wanted} rows in {max_tries} tries"
            + (f", such as one with {example}" if example else "")
            + ". Check that the constraints allow them, or raise 'max_tries_per_batch'."
        )

    def _draft(self, conditions: Conditions, report: Report) -> pd.DataFrame:
        """Rows in the user's terms, indexed by their place, without those that came out wrong."""
        rows = pd.DataFrame(index=range(len(conditions)))
        if self._model:
            rows = self._layout.write(self._sample_cells(len(rows), conditions.given, report))
        with overriding(self._data_processor, "generate_keys", self._next_keys):
            rows = self.reverse_transform_constraints(self._data_processor.reverse_transform(rows))
        rows = conditions.impose(rows)
        if conditions.indirect:
            rows = keep_lawful(rows, self._reject_sampling_constraints, self._chained_constraints)
        return rows


def _concatenate(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    # The parts share their dtypes, so pandas' notice on columns that are all missing is moot.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return pd.concat(parts)
