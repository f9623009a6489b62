"""The ResBit paper's TSTR tables for its recipe, and its cost beside one-hot input."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from data import TABLES, load, split
from sdv.metadata import Metadata

from sdv_bitshift import TRBDSynthesizer, TSTRReport, resbit
from sdv_bitshift.ddpm.diffusion import Diffusion, cosine_betas
from sdv_bitshift.ddpm.network import Network, time_waves
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.optimizer import Optimizer
from sdv_bitshift.nn.training import gradients

SAMPLE_ROWS = {"airlines": 300_000, "credit_card": 300_000}
"""As in the paper, which samples 10,000 rows of the other tables."""
CODES = {"airlines": ["Flight", "DayOfWeek"], "buddy": ["condition", "X1", "X2", "pet_category"]}
"""Numbers that stand for categories."""


def load_table(folder: Path, name: str) -> tuple[pd.DataFrame, Metadata, str, list[str]]:
    """With its target and its other columns of categories."""
    table, metadata, target = load(folder, name)
    described = metadata.tables["table"].columns
    described |= {column: {"sdtype": "categorical"} for column in CODES.get(name, [])}
    categorical = [c for c in table if described[c]["sdtype"] != "numerical" and c != target]
    return table, metadata, target, categorical


def utility(folder: Path, name: str, n_samples: int, learners: list[str]) -> None:
    table, metadata, target, categorical = load_table(folder, name)
    real, holdout = split(table)
    synthesizer = TRBDSynthesizer(metadata, recipe="paper", target=target, random_state=0)
    start = time.process_time()
    synthesizer.fit(real)
    print(name, f"fit in {time.process_time() - start:.0f} CPU s", flush=True)
    samples = [synthesizer.sample(SAMPLE_ROWS.get(name, 10_000))["table"] for _ in range(n_samples)]
    for label, rows in {"real": real, "sampled": pd.concat(samples)}.items():
        print(name, label, "categories", rows[categorical].nunique().to_dict())
    is_number = metadata.tables["table"].columns[target]["sdtype"] == "numerical"
    catboost = (CatBoostRegressor if is_number else CatBoostClassifier)(
        iterations=350, verbose=False, allow_writing_files=False, thread_count=1
    )
    for learner in learners:
        report = TSTRReport(target, catboost if learner == "catboost" else learner)
        report.generate(real[:10_000], samples, metadata, holdout[:20_000], verbose=False)
        for row in report.get_details("Utility")[:2].itertuples():
            scores = f"{row.Synthetic:.3f} ± {row.Std:.3f} (10,000 real rows {row.Real:.3f})"
            print(name, learner, row.Metric, scores, flush=True)


def cost(folder: Path, name: str) -> None:
    """The default network on each code. Only the width of the rows affects its time."""
    table, _, _, categorical = load_table(folder, name)
    sizes = split(table)[0][categorical].nunique(dropna=False)
    hardware, rng = Hardware.choose(enable_gpu=False), np.random.default_rng(0)
    diffusion, generator = Diffusion(cosine_betas(100), 5, hardware), hardware.generator(rng)
    for code, widths in {"one-hot": sizes, "ResBit": sizes.map(resbit.code_width)}.items():
        width = int(widths.sum()) + table.shape[1] - len(sizes) - 1
        network = Network.untrained(width, 0, 512, 2, time_waves(100), hardware, rng)
        optimizer, rows = Optimizer(network, 0), torch.randn(512, width)
        start = time.process_time()
        for steps in torch.randint(100, (50, 512)):
            losses = diffusion.losses(network, rows, steps, torch.randn_like(rows))
            optimizer.step(gradients(network, losses), 1e-3)
        trained = time.process_time()
        with torch.no_grad():
            diffusion.sample(network, rows[:250] * torch.nan, generator)
        print(
            f"{name}, {code}: {width} inputs,",
            f"{sum(map(torch.numel, network.parameters()))} weights,",
            f"{20 * (trained - start):.0f} ms a step,",
            f"{4 * (time.process_time() - trained):.2f} s for 1,000 rows",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--learners", nargs="+", default=["catboost", "xgboost", "random_forest"])
    parser.add_argument("--cost", action="store_true", help="time it beside one-hot input instead")
    arguments = parser.parse_args()
    for name in arguments.tables:
        if arguments.cost:
            cost(arguments.folder, name)
        else:
            utility(arguments.folder, name, arguments.samples, arguments.learners)
