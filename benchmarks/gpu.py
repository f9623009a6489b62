"""On a machine with a CUDA device: run the GPU tests, then compare it with the CPU."""

import argparse
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sdv.sampling import Condition
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

from sdv_bitshift import TRBDSynthesizer, detect_metadata

MAX_GAP = 0.02
"""In detection. Another seed moves it by about half of this."""


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def detection(real: pd.DataFrame, sampled: pd.DataFrame) -> float:
    rows = pd.concat([real, sampled])
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(object), "category"))
    trees, is_real = (
        HistGradientBoostingClassifier(random_state=0),
        np.arange(len(rows)) < len(real),
    )
    return cross_val_score(trees, rows, is_real, cv=3, scoring="roc_auc").mean()


def measure(real: pd.DataFrame, holdout: pd.DataFrame, *, enable_gpu: bool) -> dict[str, float]:
    metadata = detect_metadata(real, verbose=False)
    synthesizer = TRBDSynthesizer(metadata, enable_gpu=enable_gpu, random_state=0)
    gappy = holdout.mask(np.random.default_rng(0).random(holdout.shape) < 0.25)
    asked = [Condition({"income": real["income"].value_counts().idxmin()}, 100_000)]
    return {
        "first fit, s": seconds(lambda: synthesizer.fit(real), 1),
        "later fit, s": seconds(lambda: synthesizer.fit(real), 1),
        "detection": detection(holdout, synthesizer.sample(len(holdout))["table"]),
        "1,000 rows, s": seconds(lambda: synthesizer.sample(1_000)),
        "1,000,000 rows, s": seconds(lambda: synthesizer.sample(1_000_000), 1 + 2 * enable_gpu),
        "100,000 of a class, s": seconds(lambda: synthesizer.sample_from_conditions(asked), 1),
        "best imputation, s": seconds(lambda: synthesizer.impute(gappy, "best"), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds adult.parquet")
    table = pd.read_parquet(parser.parse_args().folder / "adult.parquet").drop(columns="split")
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device.")
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "tests/test_gpu.py"]
    failed = subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode
    warnings.simplefilter("ignore")
    table, cut = table.sample(frac=1, random_state=0, ignore_index=True), len(table) * 13 // 20
    names = {True: torch.cuda.get_device_name(), False: f"CPU, {torch.get_num_threads()} threads"}
    scores = pd.DataFrame(
        {name: measure(table[:cut], table[cut:], enable_gpu=on) for on, name in names.items()}
    )
    print(f"torch {torch.__version__}", scores.round(3).to_string(), sep="\n")
    if failed or np.ptp(scores.loc["detection"]) > MAX_GAP:
        sys.exit("The tests failed, or the GPU's rows differ in quality from the CPU's.")


if __name__ == "__main__":
    main()
