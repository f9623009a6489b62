"""Fit and sample one synthesizer. Runs as a process of its own, so that it can be stopped."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from importlib import import_module

import ctgan.synthesizers.ctgan
import ctgan.synthesizers.tvae
import deepecho.models.par
import numpy as np
import torch
from ctgan.data_transformer import DataTransformer
from sdv.sequential import PARSynthesizer
from sdv.single_table import CTGANSynthesizer, TVAESynthesizer
from tqdm import tqdm

from sdv_bitshift.comparison.running import Job, Run, is_out_of_memory, kill_family
from sdv_bitshift.transformers.resbit import ResBitEncoder

_TRAINING_SHARE = 0.8  # Of the time limit. The rest is for sampling.
_PAR_TRAINING_SHARE = 0.4  # PAR samples one row at a time, which takes as long as many epochs.


def main() -> None:
    """The job comes on standard input. Standard output takes one byte, and then the outcome."""
    with open(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a synthesizer prints is a log.
        pickled = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        job = pickle.loads(pickled)
        if isinstance(job.synthesizer, CTGANSynthesizer | TVAESynthesizer | PARSynthesizer):
            # Their first optimizer imports this, for seconds that are no part of a fit.
            import_module("torch._dynamo")
        os.write(output.fileno(), b".")
        pickle.dump(run_job(job), output)


def run_job(job: Job) -> Run:
    # SDV's own synthesizers take no seed, and train on the global generators.
    np.random.seed(job.seed)  # noqa: NPY002
    torch.manual_seed(job.seed)
    try:
        return _run(job)
    except Exception as error:
        note = f"Failed: {type(error).__name__}."
        return Run(note=note, error=str(error), is_over_limit=is_out_of_memory(error))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # It returns when the parent ends, however that happens.
    kill_family(os.getpid())


def _run(job: Job) -> Run:
    synthesizer, start, notes = job.synthesizer, time.perf_counter(), []

    def epochs_within(share: float) -> type[tqdm]:
        class EpochsThatFit(tqdm):
            def __iter__(self) -> Iterator[int]:
                first = time.perf_counter()
                for done, epoch in enumerate(super().__iter__()):
                    now = time.perf_counter()
                    if done and now + (now - first) / done > start + share * job.seconds:
                        notes.append(
                            f"Trained {done} of {self.total} epochs, to fit the time limit."
                        )
                        return
                    yield epoch

        return EpochsThatFit

    # These loop over a progress bar of epochs, and offer no other way to stop.
    ctgan.synthesizers.ctgan.tqdm = ctgan.synthesizers.tvae.tqdm = epochs_within(_TRAINING_SHARE)
    deepecho.models.par.tqdm = epochs_within(_PAR_TRAINING_SHARE)
    # Their transform would start a process for each core, whose imports take longer than the work.
    DataTransformer._parallel_transform = DataTransformer._synchronous_transform
    is_limited = getattr(synthesizer, "max_fit_seconds", 0) is None
    if is_limited:
        synthesizer.max_fit_seconds = _TRAINING_SHARE * job.seconds
    if job.encoded:
        synthesizer.auto_assign_transformers(job.tables)
        with warnings.catch_warnings(action="ignore"):  # That other transformers change the rows.
            synthesizer.update_transformers({name: ResBitEncoder() for name in job.encoded})
    synthesizer.fit(job.tables)
    fitted = time.perf_counter()
    if is_limited and fitted - start > synthesizer.max_fit_seconds:
        notes.append("Training was shortened, to fit the time limit.")
    if hasattr(synthesizer, "sample_sequences"):
        tables = synthesizer.sample_sequences(job.n_sequences)
    elif hasattr(synthesizer, "sample_scale"):
        tables = synthesizer.sample_scale(1.0)
    else:
        tables = synthesizer.sample(sum(map(len, job.tables.values())))
    sampling = time.perf_counter() - fitted
    return Run(tables, " ".join(notes), fit_seconds=fitted - start, sample_seconds=sampling)


if __name__ == "__main__":
    main()
