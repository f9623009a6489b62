"""Fit and sample one synthesizer. Runs as a process of its own, so that it can be stopped."""

import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any

import ctgan.synthesizers.ctgan
import ctgan.synthesizers.tvae
import numpy as np
import torch
from tqdm import tqdm

from sdv_bitshift.comparison.running import kill_family

_TRAINING_SHARE = 0.8  # Of the time limit. The rest is for sampling.


def main() -> None:
    """The job comes on standard input. Standard output takes one byte, and then the outcome."""
    with open(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a synthesizer prints is a log.
        job = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        synthesizer, data, seconds, seed = pickle.loads(job)
        # SDV's own synthesizers take no seed, and train on the global generators.
        np.random.seed(seed)  # noqa: NPY002
        torch.manual_seed(seed)
        os.write(output.fileno(), b".")
        try:
            outcome = _run(synthesizer, data, _TRAINING_SHARE * seconds)
        except Exception as error:
            outcome = {"note": "Failed: " + traceback.format_exception_only(error)[-1].strip()}
        pickle.dump(outcome, output)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # It returns when the parent ends, however that happens.
    kill_family(os.getpid())


def _run(synthesizer: Any, data: dict[str, Any], training_seconds: float) -> dict[str, Any]:
    start, notes = time.perf_counter(), []

    class EpochsThatFit(tqdm):
        def __iter__(self) -> Iterator[int]:
            first = time.perf_counter()
            for done, epoch in enumerate(super().__iter__()):
                now = time.perf_counter()
                if done and now + (now - first) / done > start + training_seconds:
                    notes.append(f"Trained {done} of {self.total} epochs, to fit the time limit.")
                    return
                yield epoch

    # Both loop over a progress bar of epochs, and offer no other way to stop.
    ctgan.synthesizers.ctgan.tqdm = ctgan.synthesizers.tvae.tqdm = EpochsThatFit
    is_limited = getattr(synthesizer, "max_fit_seconds", 0) is None
    if is_limited:
        synthesizer.max_fit_seconds = training_seconds
    synthesizer.fit(data)
    fitted = time.perf_counter()
    if is_limited and fitted - start > training_seconds:
        notes.append("Training was shortened, to fit the time limit.")
    [(name, table)] = data.items()
    rows = synthesizer.sample(len(table))[name]
    times = {"fit_seconds": fitted - start, "sample_seconds": time.perf_counter() - fitted}
    return {"rows": rows, "note": " ".join(notes), **times}


if __name__ == "__main__":
    main()
