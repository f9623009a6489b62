"""The base of our synthesizers: SDV's sampling methods, with conditions met inside the model."""

import pickle
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from sdv.errors import SynthesizerInputError
from sdv.single_table.utils import validate_folder_path_with_table_names
from tqdm.auto import tqdm

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sampling.conditions import check_given, warn_of_extrapolation
from sdv_bitshift.sampling.loop import MIN_RETRY_ROWS, Propose, Report, retry, sample_cells
from sdv_bitshift.sampling.ranges import Marginal, Ranges
from sdv_bitshift.synthesizers.checks import Tables, check_argument, only_table
from sdv_bitshift.synthesizers.columns import column_specs
from sdv_bitshift.synthesizers.conditions import (
    FILLER_ROWS,
    Conditions,
    cast_known,
    determined_columns,
    group_conditions,
)
from sdv_bitshift.synthesizers.fitting import FittingSynthesizer
from sdv_bitshift.synthesizers.host.state import HOST_LOCK, lend_global_random_state
from sdv_bitshift.synthesizers.host.view import Host
from sdv_bitshift.synthesizers.partitions import Loader, lazy_frame
from sdv_bitshift.synthesizers.ranges import are_within, read_range
from sdv_bitshift.table.formats.reading import naming_column

_PROBING_ROWS = 5_000
"""A range that none of so many free rows lies in is too rare to be met by rejection."""


class BaseSynthesizer(FittingSynthesizer):
    """A subclass supplies ``_fit_model``, and ``_proposer`` unless its model has one."""

    _lane = (0, 1)
    """Rows are numbered from the first of these in steps of the second, so partitions differ."""
    _is_partition = False

    def _hardware(self) -> Hardware:
        # Workers may differ in their precision, and would all open the same GPU.
        return Hardware.portable() if self._is_partition else super()._hardware()

    def _proposer(self, n_rows: int, report: Report, ranges: Ranges) -> Propose:
        """What proposes these rows for ``self._layout``. It may ignore the ``ranges``."""
        return self._model.proposer(self._hardware(), self._rng, report, ranges)

    @property
    def _sampling_host(self) -> Host:
        """What turns the model's rows into the user's, and conditions into the model's."""
        return self._host

    def reset_sampling(self) -> None:
        """Take sampling back to where it stood after fitting."""
        self._sampling_host.restart()
        self._restart_stream()

    def sample_batches(self, num_rows: int, batch_size: int = 100_000) -> Iterator[pd.DataFrame]:
        """Yield ``num_rows`` rows in batches, so that memory stays flat however many there are."""
        self._sampling_host.check_can_sample()
        return self._batches([self._nothing_known(num_rows)], 100, batch_size)

    def to_dask(self, num_rows: int, partition_rows: int = 250_000) -> Any:
        """A lazy Dask DataFrame, with the same rows however many workers compute it.

        Each partition has a seed of its own, and keys are unique across them. It needs the
        ``dask`` extra, and neither uses nor advances the stream of ``sample``.
        """
        self._sampling_host.check_can_sample()
        check_argument("num_rows", num_rows, Integral, least=1, optional=False)
        check_argument("partition_rows", partition_rows, Integral, least=1, optional=False)
        host, names = self._sampling_host, self._column_names
        return lazy_frame(host, self._loader(), num_rows, partition_rows, names)

    def sample_from_conditions(
        self,
        conditions: list[Any],
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_folder_path: str | None = None,
    ) -> dict[str, pd.DataFrame]:
        """Rows for each ``Condition`` or ``DataFrameCondition``, with exactly its values.

        A value in a ``Condition`` may also be a range: a ``pd.Interval``, a ``slice`` with both
        ends included, a set or list, or ``pd.notna`` for anything but a gap.
        """
        asked = group_conditions(conditions, self._layout if self._model else None)
        return self._sample_given(asked, max_tries_per_batch, batch_size, output_folder_path)

    def sample_remaining_columns(
        self,
        known_columns: Tables,
        max_tries_per_batch: int = 100,
        batch_size: int | None = None,
        output_folder_path: str | None = None,
    ) -> dict[str, pd.DataFrame]:
        """A whole row for each row of ``known_columns``, in its order and under its index."""
        known = only_table(known_columns, self._host.table_name)
        asked = [Conditions(known)]
        sampled = self._sample_given(asked, max_tries_per_batch, batch_size, output_folder_path)
        sampled[self._host.table_name].index = known.index
        return sampled

    def _sample_free(
        self, n_rows: int, max_tries: int, batch_size: int | None, path: str | None
    ) -> pd.DataFrame:
        batches = self._batches([self._nothing_known(n_rows)], max_tries, batch_size)
        return self._collect(batches, path)

    def _sample_given(
        self, asked: list[Conditions], max_tries: int, batch_size: int | None, folder: str | None
    ) -> dict[str, pd.DataFrame]:
        self._sampling_host.check_can_sample()
        self._host.check_conditions(
            [one.known.assign(**dict.fromkeys(one.within)) for one in asked]
        )
        with HOST_LOCK:
            conditions = [
                replace(
                    self._read_known(one.known), within=one.within, ranges=self._read_ranges(one)
                )
                for one in asked
            ]
        path = validate_folder_path_with_table_names(folder, [self._host.table_name])[0]
        rows = self._collect(self._batches(conditions, max_tries, batch_size), path)
        return {self._host.table_name: rows}

    def _loader(self) -> Loader:
        """What gives a copy of this synthesizer, as it is now, in any process."""
        return partial(pickle.loads, cloudpickle.dumps(self))

    def _partition(self, index: int, n_partitions: int, n_rows: int) -> pd.DataFrame:
        """A part of a lazy frame, from its own seed. It spoils the stream: use a copy."""
        rng = np.random.default_rng([self._sampling_seed, 2, index])
        self._sampling_host.restart(lambda: int(rng.integers(2**31)), keep=self._host.keys)
        self.verbose, self._rng, self._n_keys, self._lane = False, rng, 0, (index, n_partitions)
        self._is_partition = True
        return next(self.sample_batches(n_rows, n_rows))

    def _number_rows(self, n_rows: int) -> range:
        (first, step), start = self._lane, self._n_keys
        self._n_keys += n_rows
        return range(first + start * step, first + self._n_keys * step, step)

    @staticmethod
    def _nothing_known(num_rows: int) -> Conditions:
        if num_rows is None:
            raise SynthesizerInputError("Please provide the number of rows to sample.")
        check_argument("num_rows", num_rows, Integral, least=0)
        return Conditions(pd.DataFrame(index=range(num_rows)))

    def _told_as_they_are(self) -> list[str]:
        """The columns that the model has, with no constraint or transformer in between."""
        return self._sampling_host.plain_columns(self._layout.names) if self._model else []

    def _free_rows(self, n_rows: int) -> pd.DataFrame:
        return self._complete(
            self._nothing_known(n_rows), np.arange(n_rows), 100, tqdm(disable=True)
        )

    def _read_ranges(self, asked: Conditions) -> Ranges:
        """Raises at once for one that no row can lie in. Hidden columns are left to rejection."""
        ranges, plain = {}, self._told_as_they_are()
        for name, wanted in asked.within.items():
            with naming_column(name):
                if name in plain:
                    layout, column = self._layout, self._layout.names.index(name)
                    ranges[column] = read_range(layout.columns[column].format, wanted)
                    if Marginal(layout, column, ranges[column]).share:
                        continue
                # An adapted model goes beyond its layout's ranges, so look at its rows too.
                if not self._are_within(self._free_rows(_PROBING_ROWS), name, wanted).any():
                    raise ValueError(f"the model has no values in {wanted}")
        return ranges

    def _are_within(self, rows: pd.DataFrame, name: str, wanted: Any) -> Flags:
        spec = column_specs(rows[[name]], self._host.columns, {}, rounding=False)[name]
        return are_within(rows[name], spec, wanted)

    def _read_known(self, known: pd.DataFrame) -> Conditions:
        host = self._sampling_host
        index, known = known.index, cast_known(known.reset_index(drop=True), host.dtypes)
        unmodelled = set(self._stand_ins.names) - set(self._layout.names if self._model else [])
        modelled = known.drop(columns=[*host.generators, *unmodelled], errors="ignore")
        if host.has_black_box and self._model:
            free = self._free_rows(FILLER_ROWS)
            frames, direct = [determined_columns(host.process_unchecked, known, free)], []
        elif modelled.empty:
            return Conditions(known)
        else:
            processed, transformers = host.process_known(modelled), self.get_transformers()
            # Inequality and Range give their low column this name, but cannot transform it alone.
            renamed = modelled.dropna(axis="columns").add_suffix(".fillna")
            frames = [renamed[[name for name in renamed if not transformers.get(name)]], processed]
            direct = [n for n in modelled if n in processed and processed[n].equals(modelled[n])]
            direct += [name for name in modelled if name in self._stand_ins.names]
        layout, given = self._layout, dict[int, Floats]()
        for frame in frames:
            given |= layout.read(frame[frame.columns.intersection(layout.names)])
        check_given(layout, given, index)
        indirect = [name for name in modelled if name not in direct]
        return Conditions(known, given=given, direct=direct, indirect=indirect)

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.rename(columns=self._column_names) if self._column_names else rows

    def _collect(self, batches: Iterator[pd.DataFrame], path: str | None) -> pd.DataFrame:
        parts: list[pd.DataFrame] = []
        for batch in batches:
            if path:
                batch.to_csv(path, mode="a", header=not parts, index=False)
            parts.append(batch)
        if not parts:
            dtypes = self._sampling_host.dtypes
            return self._named(pd.DataFrame(columns=list(dtypes)).astype(dtypes))
        return _concatenate(parts).reset_index(drop=True)

    def _batches(
        self, requests: list[Conditions], max_tries: int, batch_size: int | None
    ) -> Iterator[pd.DataFrame]:
        check_argument("batch_size", batch_size, Integral, least=1)
        check_argument("max_tries_per_batch", max_tries, Integral, least=1)
        total = sum(map(len, requests))
        with tqdm(total=total, desc="Sampling", unit="row", disable=not self.verbose) as bar:
            for request in requests:
                size = batch_size or max(len(request), 1)
                for start in range(0, len(request), size):
                    rows = np.arange(start, min(start + size, len(request)))
                    with lend_global_random_state(int(self._rng.integers(2**32))):
                        batch = self._complete(request, rows, max_tries, bar)
                    yield self._named(batch)

    def _complete(
        self, request: Conditions, pending: Ints, max_tries: int, bar: tqdm
    ) -> pd.DataFrame:
        """A row for each of these rows of the request. One that a constraint spoils is redrawn."""
        n_wanted, goal, parts = len(pending), bar.n + len(pending), []

        def attempt(tried: Ints, _: int) -> Flags:
            rows = self._propose(
                request.take(tried), lambda n: bar.update(min(int(n), goal - bar.n))
            )
            is_done = np.bincount(rows.index, minlength=len(tried)) > 0
            rows.index = tried[rows.index]
            if len(rows):
                parts.append(rows if rows.index.is_unique else rows[~rows.index.duplicated()])
            return is_done

        pending = retry(pending, attempt, max_tries, room=max(n_wanted, MIN_RETRY_ROWS))
        if not len(pending):
            bar.update(goal - bar.n)
            return _concatenate(parts).sort_index()[list(self._column_dtypes)]
        given = [*request.known, *request.within]
        raise ValueError(
            f"Unable to sample {len(pending)} of {n_wanted} rows in {max_tries} tries"
            + (f", such as row {pending[0]} of the conditions on {given}" if given else "")
            + ". Check that the constraints allow them, or raise 'max_tries_per_batch'."
        )

    def _propose(self, conditions: Conditions, report: Report) -> pd.DataFrame:
        """Rows in the user's terms, numbered from 0, without those that came out wrong."""
        host, rows = self._sampling_host, pd.DataFrame(index=range(len(conditions)))
        if self._model:
            layout, given, ranges = self._layout, conditions.given, conditions.ranges
            propose = self._proposer(len(rows), report, ranges)
            cells = sample_cells(layout, propose, len(rows), given, ranges, self._rng)
            if given and layout is self._model.layout:
                warn_of_extrapolation(layout, cells)
            rows = layout.write(cells)
        serials = self._number_rows(len(rows))

        def fill(marked: pd.DataFrame) -> pd.DataFrame:
            seed, known = self._sampling_seed, conditions.known
            return self._stand_ins.fill(marked, known, serials, seed, self._rng, self.locales)

        rows = host.restore(rows, serials, fill, conditions.indirect)
        for name, wanted in conditions.within.items():
            if len(rows) and name not in self._told_as_they_are():
                rows = rows[self._are_within(rows, name, wanted)]
        if rows.empty:
            return rows
        rows = conditions.impose(conditions.align(rows) if host.has_black_box else rows)
        is_changed = conditions.indirect or (host.has_black_box and conditions.known.shape[1])
        return host.keep_lawful(rows) if is_changed else rows


def _concatenate(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    # The parts share their dtypes, so pandas' notice on columns that are all missing is moot.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        rows = pd.concat(parts)
    # Categories with new values have other levels in each part.
    lost = (n for n, own in parts[0].dtypes.items() if own == "category" != rows[n].dtype.name)
    return rows.astype(dict.fromkeys(lost, "category"))
