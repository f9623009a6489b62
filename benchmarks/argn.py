"""Replace a Parquet table by TabularARGN's sample of it. Runs in that peer's own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from mostlyai.engine import TabularARGN

path, categorical = Path(sys.argv[1]), sys.argv[2:]
table = pd.read_parquet(path)
model = TabularARGN(
    tgt_encoding_types=dict.fromkeys(categorical, "TABULAR_CATEGORICAL"),
    workspace_dir=str(path.with_name("workspace")),
    random_state=0,
    max_training_time=5,
)
start = time.perf_counter()
model.fit(table)
fitted = time.perf_counter()
rows = model.sample(len(table))
seconds = [fitted - start, time.perf_counter() - fitted]
# It returns categories as text, and its own token for those that it found too rare.
for name in categorical:
    if table[name].dtype != object:
        rows[name] = pd.to_numeric(rows[name], errors="coerce").astype(float)
rows.to_parquet(path)
print(json.dumps(seconds))
