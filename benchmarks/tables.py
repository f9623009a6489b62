"""Compare synthesizers on public tables, and print the rows of docs/benchmarks.md."""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from sdv_bitshift import compare, detect_metadata

# Each table's target, and the columns that are left out: ids, and what gives the target away.
TABLES = {
    "insurance": ("charges", []),
    "churn": ("Exited", ["RowNumber", "CustomerId"]),
    "buddy": ("pet_category", ["pet_id", "issue_date", "listing_date"]),
    "adult": ("income", ["split"]),
    "airlines": ("Delay", []),
}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--peers", nargs="*", default=[], help="such as CTGAN TVAE")
    parser.add_argument("--argn", type=Path, help="a Python that has mostlyai-engine")
    parser.add_argument("--time-limit", type=float, default=300)
    arguments = parser.parse_args()
    for name in arguments.tables:
        target, dropped = TABLES[name]
        table = pd.read_parquet(arguments.folder / f"{name}.parquet").drop(columns=dropped)
        metadata = detect_metadata(table, verbose=False)
        holdout = table.sample(frac=0.35, random_state=0)
        real, synthetic = table.drop(holdout.index).reset_index(drop=True), {}
        if arguments.argn:
            categorical = metadata.get_column_names(sdtype="categorical")
            categorical += metadata.get_column_names(sdtype="ordinal")
            synthetic["ARGN"], seconds = run_argn(arguments.argn, real, categorical)
        contenders = [f"{peer}Synthesizer" for peer in ["TRBD", *arguments.peers]]
        options = {"holdout": holdout, "time_limit": arguments.time_limit, "verbose": False}
        scores = compare(
            real, metadata, target, contenders, synthetic=synthetic, **options
        ).to_frame()
        if arguments.argn:
            scores.loc["ARGN", ["Fit Seconds", "Sample Seconds"]] = seconds
        print(f"{name}, {len(real):,} rows\n{scores.round(3).to_csv()}", flush=True)


if __name__ == "__main__":
    main()
