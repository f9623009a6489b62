"""Run a synthesizer under limits on time and memory."""

import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import psutil

_STARTING_SECONDS = 300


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
    """Fit a copy, and sample as many rows. ``multiprocessing`` would need a ``__main__`` guard."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job").write_bytes(cloudpickle.dumps((synthesizer, data, seconds, seed)))
        command = [sys.executable, "-m", "sdv_bitshift.comparison.worker", name]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with (
            open(folder / "log", "wb") as log,
            subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
        ):
            try:
                peak, reason = _watch(process, folder / "started", seconds, megabytes)
            finally:
                for member in _family(process.pid) if process.poll() is None else []:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
        if reason is None and process.returncode:
            last_words = (folder / "log").read_text(errors="replace").strip().splitlines()[-1:]
            reason = " ".join([f"Crashed with exit code {process.returncode}.", *last_words])
        run = Run(note=reason) if reason else Run(**pickle.loads((folder / "outcome").read_bytes()))
        return replace(run, peak_megabytes=peak)


def _watch(
    process: subprocess.Popen[bytes], started: Path, seconds: float, megabytes: float
) -> tuple[float, str | None]:
    """The process's peak memory, and the reason to stop it, if it did not end by itself."""
    peak, deadline, has_started = 0.0, time.monotonic() + _STARTING_SECONDS, False
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(member.memory_info().rss for member in _family(process.pid)) / 2**20
            )
        if not has_started and started.exists():
            deadline, has_started = time.monotonic() + seconds, True
        if peak > megabytes:
            return peak, f"Stopped at the memory limit of {megabytes:,.0f} MB."
        if time.monotonic() > deadline and not started.with_name("outcome").exists():
            return peak, f"Stopped at the time limit of {seconds:g} s."
        time.sleep(0.05)
    return peak, None


def _family(pid: int) -> list[psutil.Process]:
    parent = psutil.Process(pid)
    return [*parent.children(recursive=True), parent]
