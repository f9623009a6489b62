"""Run a synthesizer under limits on time and memory."""

import os
import pickle
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from subprocess import PIPE
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd
import psutil

_STARTING_SECONDS = 300  # Imports from a cold network disk can take minutes.


class Job(NamedTuple):
    synthesizer: Any
    tables: dict[str, pd.DataFrame]
    n_sequences: int
    """To sample, if the synthesizer makes histories."""
    seconds: float
    seed: int
    encoded: tuple[str, ...] = ()
    """The columns that get a ``ResBitEncoder``."""


@dataclass(frozen=True)
class Run:
    tables: dict[str, pd.DataFrame] | None = None
    note: str = ""
    error: str = ""
    """What an exception said. It may quote real values, so no page shows it."""
    is_over_limit: bool = False
    encoded: tuple[str, ...] = ()
    fit_seconds: float = np.nan
    sample_seconds: float = np.nan
    peak_megabytes: float = np.nan


def run_limited(job: Job, megabytes: float) -> Run:
    """Fit a copy, and sample as many rows. ``multiprocessing`` would need a ``__main__`` guard.

    Rows travel through a pipe and files without a name, so none are left if this process is killed.
    """
    pickled = cloudpickle.dumps(job)
    command = [sys.executable, "-m", "sdv_bitshift.comparison.worker"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with TemporaryFile() as outcome, TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),  # The worker died early. Its exit code and log say why.
            subprocess.Popen(
                command, env=environment, stdin=PIPE, stdout=outcome, stderr=log
            ) as process,
        ):
            peak, reason = np.nan, None
            try:
                assert process.stdin
                pickle.dump(pickled, process.stdin)
                process.stdin.flush()
                peak, reason = _watch(process, outcome, job.seconds, megabytes)
            finally:
                if process.poll() is None:
                    kill_family(process.pid)
        outcome.seek(1)
        log.seek(0)
        if reason:
            run = Run(note=reason, is_over_limit=True)
        elif process.returncode:
            last_words = "".join(log.read().decode(errors="replace").strip().splitlines()[-1:])
            run = Run(note=f"Crashed with exit code {process.returncode}.", error=last_words)
        else:
            run = pickle.load(outcome)
        return replace(run, peak_megabytes=peak)


def _watch(
    process: subprocess.Popen[bytes], outcome: IO[bytes], seconds: float, megabytes: float
) -> tuple[float, str | None]:
    """The process's peak memory, and the reason to stop it, if it did not end by itself."""
    peak, deadline, has_started = 0.0, time.monotonic() + _STARTING_SECONDS, False
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(member.memory_info().rss for member in _family(process.pid)) / 2**20
            )
        n_written = os.fstat(outcome.fileno()).st_size  # One byte says that it has started.
        if not has_started and n_written:
            deadline, has_started = time.monotonic() + seconds, True
        if peak > megabytes:
            return peak, f"Stopped at the memory limit of {megabytes:,.0f} MB."
        if time.monotonic() > deadline and n_written <= 1:
            return peak, f"Stopped at the time limit of {seconds:g} s."
        time.sleep(0.05)
    return peak, None


def is_out_of_memory(error: Exception) -> bool:
    """Whether an allocation failed. On a CPU, torch then raises a plain ``RuntimeError``."""
    said = re.search("allocate memory|out of memory|not enough memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


def kill_family(pid: int) -> None:
    """End a process, after all that it started."""
    for member in _family(pid):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def _family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [*parent.children(recursive=True), parent]
