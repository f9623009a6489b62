"""Print Anonymeter's risks and intervals for samples in a folder. Runs in its own environment."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

warnings.simplefilter("ignore")
np.random.seed(0)  # noqa: NPY002
folder, secret, *samples = sys.argv[1:]
real, holdout = (pd.read_parquet(Path(folder, name)) for name in ("real", "holdout"))
names = list(real)
halves, known = (names[::2], names[1::2]), [name for name in names if name != secret]
for sample in samples:
    rows = pd.read_parquet(Path(folder, sample))
    options = {"ori": real, "syn": rows, "control": holdout, "n_attacks": 500}
    evaluators = {
        "Singling Out": SinglingOutEvaluator(**options, n_cols=3).evaluate(mode="multivariate"),
        "Linkability": LinkabilityEvaluator(**options, aux_cols=halves).evaluate(n_jobs=1),
        "Inference": InferenceEvaluator(**options, aux_cols=known, secret=secret).evaluate(
            n_jobs=1
        ),
    }
    risks = {name: evaluator.risk() for name, evaluator in evaluators.items()}
    print({name: np.round([risk.value, *risk.ci], 3).tolist() for name, risk in risks.items()})
