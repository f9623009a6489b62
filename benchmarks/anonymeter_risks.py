"""Print Anonymeter's risks for the three tables in a folder. Runs in its own environment."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

warnings.simplefilter("ignore")
np.random.seed(0)  # noqa: NPY002
folder, secret = sys.argv[1:]
tables = {role: pd.read_parquet(Path(folder, role)) for role in ("ori", "syn", "control")}
names, options = list(tables["ori"]), {**tables, "n_attacks": 500}
known = [name for name in names if name != secret]
evaluators = {
    "Singling Out": SinglingOutEvaluator(**options, n_cols=3).evaluate(mode="multivariate"),
    "Linkability": LinkabilityEvaluator(**options, aux_cols=(names[::2], names[1::2])).evaluate(1),
    "Inference": InferenceEvaluator(**options, aux_cols=known, secret=secret).evaluate(1),
}
risks = {name: evaluator.risk() for name, evaluator in evaluators.items()}
print(json.dumps({name: np.round([r.value, *r.ci], 3).tolist() for name, r in risks.items()}))
