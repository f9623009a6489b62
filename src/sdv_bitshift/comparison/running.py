"""Run a synthesizer under limits on time and memory."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from subprocess import PIPE
from tempfile import TemporaryFile
from typing import IO, Any

import cloudpickle
import numpy as np
import pandas as pd
import psutil

_STARTING_SECONDS = 300  # Imports from a cold network disk can take minutes.


@dataclass(frozen=True)
class Run:
    rows: pd.DataFrame | None = None
    note: str = ""
    fit_seconds: float = np.nan
    sample_seconds: float = np.nan
    peak_megabytes: float = np.nan


def run_limited(
    synthesizer: Any, data: dict[str, pd.DataFrame], seconds: float, megabytes: float, seed: int
) -> Run:
    """Fit a copy, and sample as many rows. ``multiprocessing`` would need a ``__main__`` guard.

    Rows travel through a pipe and files without a name, so none are left if this process is killed.
    """
    job = cloudpickle.dumps((synthesizer, data, seconds, seed))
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
                pickle.dump(job, process.stdin)
                process.stdin.flush()
                peak, reason = _watch(process, outcome, seconds, megabytes)
            finally:
                if process.poll() is None:
                    kill_family(process.pid)
        outcome.seek(1)
        log.seek(0)
        if reason is None and process.returncode:
            last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
            reason = " ".join([f"Crashed with exit code {process.returncode}.", *last_words])
        run = Run(note=reason) if reason else Run(**pickle.load(outcome))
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


def kill_family(pid: int) -> None:
    """End a process, after all that it started."""
    for member in _family(pid):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def _family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [*parent.children(recursive=True), parent]
