"""Compare synthesizers on public tables, and print the rows of docs/benchmarks.md."""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from data import R_TABLES, TABLES, load, split
from matplotlib import pyplot
from vision import IMAGES

from sdv_bitshift import compare


def run_argn(
    python: Path, table: pd.DataFrame, categorical: list[str]
) -> tuple[pd.DataFrame, list]:
    """TabularARGN's rows, and its seconds to fit and to sample."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        table.to_parquet(path)
        command = [python, Path(__file__).with_name("argn.py"), path, *categorical]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return pd.read_parquet(path), json.loads(printed.splitlines()[-1])


def draw(scores: pd.DataFrame) -> None:
    titles = {
        "Detection": "Told from real rows (0.5 is best)",
        "Utility": "Utility kept (1 is best)",
        "Fit Seconds": "Seconds to fit",
    }
    scores = scores.drop(index="Real")[::-1]
    colours = ["C0" if label == "TRBD" else "silver" for label in scores.index]
    figure, panels = pyplot.subplots(1, 3, figsize=(9, 1.7), sharey=True, layout="constrained")
    for panel, (score, title) in zip(panels, titles.items(), strict=True):
        digits = "%.0f" if score == "Fit Seconds" else "%.2f"
        panel.bar_label(
            panel.barh(scores.index, scores[score], color=colours), fmt=digits, padding=3
        )
        panel.set(
            xticks=[],
            frame_on=False,
            xlim=(0.5 * (score == "Detection"), scores[score].max() * 1.15),
        )
        panel.set_title(title, loc="left", fontsize=11)
    figure.savefig(IMAGES / "comparison.png", dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("tables", nargs="+", choices=[*TABLES, *R_TABLES])
    parser.add_argument("--peers", nargs="*", default=[], help="such as CTGAN TVAE")
    parser.add_argument("--argn", type=Path, help="a Python that has mostlyai-engine")
    parser.add_argument("--time-limit", type=float, default=300)
    parser.add_argument("--picture", action="store_true", help="draw the README's picture")
    arguments = parser.parse_args()
    for name in arguments.tables:
        table, metadata, target = load(arguments.folder, name)
        (real, holdout), synthetic = split(table), {}
        if arguments.argn:
            described = metadata.tables["table"].columns
            categorical = [c for c in real if described[c]["sdtype"] != "numerical"]
            synthetic["ARGN"], seconds = run_argn(arguments.argn, real, categorical)
        contenders = [f"{peer}Synthesizer" for peer in ["TRBD", *arguments.peers]]
        options = {"holdout": holdout, "time_limit": arguments.time_limit, "verbose": False}
        scores = compare(
            real, metadata, target, contenders, synthetic=synthetic, **options
        ).to_frame()
        if arguments.argn:
            scores.loc["ARGN", ["Fit Seconds", "Sample Seconds"]] = seconds
        print(f"{name}, {len(real):,} rows\n{scores.round(3).to_csv()}", flush=True)
        if arguments.picture:
            draw(scores)


if __name__ == "__main__":
    main()
