"""The ResBit paper's TSTR tables, for its recipe and for our default."""

import argparse
from pathlib import Path

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from data import TABLES, load, split

from sdv_bitshift import TRBDSynthesizer, TSTRReport

SAMPLES, SAMPLE_ROWS = 5, 10_000


def main(folder: Path, names: list[str]) -> None:
    for name in names:
        table, metadata, target = load(folder, name)
        real, holdout = split(table)
        described = metadata.tables["table"].columns
        categorical = [c for c in table if described[c]["sdtype"] != "numerical" and c != target]
        print(name, "real categories", real[categorical].nunique().to_dict())
        boosting = (
            CatBoostRegressor if described[target]["sdtype"] == "numerical" else CatBoostClassifier
        )
        catboost = boosting(
            iterations=350, verbose=False, allow_writing_files=False, thread_count=1
        )
        for recipe in ("paper", "default"):
            synthesizer = TRBDSynthesizer(metadata, recipe=recipe, random_state=0)
            synthesizer.fit(real)
            samples = [synthesizer.sample(SAMPLE_ROWS)["table"] for _ in range(SAMPLES)]
            print(name, recipe, "categories", pd.concat(samples)[categorical].nunique().tolist())
            for label, learner in {
                "CatBoost": catboost,
                "XGBoost": "xgboost",
                "Forest": "random_forest",
            }.items():
                report = TSTRReport(target, learner)
                # The real rows are as many as a sample's, so that their scores compare.
                report.generate(
                    real[:SAMPLE_ROWS], samples, metadata, holdout[:20_000], verbose=False
                )
                for row in report.get_details("Utility")[:2].itertuples():
                    scores = f"{row.Synthetic:.3f} ± {row.Std:.3f} (real {row.Real:.3f})"
                    print(name, recipe, label, row.Metric, scores, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("tables", nargs="+", choices=TABLES)
    main(*vars(parser.parse_args()).values())
