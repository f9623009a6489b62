"""Time large generated tables. Each case needs a process of its own, for its peak memory."""

import argparse
import resource
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from rdt.transformers import LabelEncoder, OneHotEncoder
from sdmetrics.single_column import KSComplement
from sdv.metadata import Metadata
from sdv.sampling import Condition
from sdv.utils import load_synthesizer

from sdv_bitshift import ResBitEncoder, TRBDSynthesizer


def mixed(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Numbers and categories by turns, all following a few hidden factors."""
    rng = np.random.default_rng(0)
    factors, columns = rng.normal(size=(n_rows, 5)), {}
    labels = np.array(list("abcdefghi"), dtype=object)
    for place in range(n_columns):
        values = factors @ rng.normal(size=5) / 2 + rng.normal(size=n_rows)
        columns[f"c{place}"] = (
            values if place % 2 else labels[(values + 4.5).clip(0, 8).astype(int)]
        )
    return pd.DataFrame(columns, copy=False)


def words(n_rows: int, n_categories: int) -> pd.Series:
    """Every category once, and the other rows with a long tail."""
    tail = np.random.default_rng(0).zipf(1.3, n_rows - n_categories) % n_categories
    return "w" + pd.Series(np.append(np.arange(n_categories), tail)).astype(str)


def timed(what: str, action: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = action(*arguments)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{what}: {seconds:.3f} s, peak {peak // 1024} MB", flush=True)
    return result


def fitted(table: pd.DataFrame) -> TRBDSynthesizer:
    sdtypes = {"O": "categorical", "f": "numerical", "i": "id"}
    columns = {name: {"sdtype": sdtypes[table[name].dtype.kind]} for name in table}
    described = {"columns": columns, **({"primary_key": "key"} if "key" in table else {})}
    metadata = Metadata.load_from_dict({"tables": {"t": described}})
    synthesizer = TRBDSynthesizer(metadata, random_state=0)
    print(f"table: {table.shape}, {table.memory_usage().sum() >> 20} MB")
    timed("fit", synthesizer.fit, table)
    return synthesizer


def shape(real: pd.Series, sampled: pd.Series) -> float:
    if real.dtype != object:
        return KSComplement.compute(real, sampled)
    first, second = (column.value_counts(normalize=True) for column in (real, sampled))
    return 1 - first.sub(second, fill_value=0).abs().sum() / 2


def fit_and_sample(table: pd.DataFrame) -> None:
    n_rows = min(len(table), 5_000_000 // table.shape[1])
    rows = timed("sample", fitted(table).sample, n_rows)["t"]
    resampled = table.sample(n_rows, replace=True, random_state=0)
    for what, part in [("sampled", rows), ("real, drawn with replacement", resampled)]:
        worst = min(shape(table[name], part[name]) for name in table)
        print(f"{n_rows:,} rows, {what}: worst column shape {worst:.3f}")


def stream(n_rows: int, n_columns: int) -> None:
    synthesizer = fitted(mixed(10_000, n_columns).assign(key=range(10_000)))

    def write(n_rows: int, folder: str) -> None:
        for number, batch in enumerate(synthesizer.sample_batches(n_rows)):
            batch.to_parquet(Path(folder, f"{number}.parquet"))

    for size in (n_rows // 10, n_rows):
        with TemporaryDirectory() as folder:
            timed(f"{size:,} rows to a folder", write, size, folder)


def calls(n_rows: int, n_columns: int) -> None:
    table = mixed(n_rows, n_columns)
    table.loc[table["c1"] > table["c1"].quantile(0.999), "c0"] = "rare"
    synthesizer = fitted(table)
    with TemporaryDirectory() as folder:
        timed("save", synthesizer.save, path := Path(folder, "model.pkl"))
        loaded = timed("load", load_synthesizer, path)
    for turn in ("first", "second"):
        timed(f"{turn} sample(1)", loaded.sample, 1)
    timed("10,000 free rows", loaded.sample, 10_000)
    timed(
        "of a 1-in-1,000 class", loaded.sample_from_conditions, [Condition({"c0": "rare"}, 10_000)]
    )
    timed("each with its own values", loaded.sample_remaining_columns, table[["c1", "c2"]][:10_000])


def encoders(n_rows: int, n_categories: int) -> None:
    table = words(n_rows, n_categories).to_frame("x")
    one_hot = [OneHotEncoder()] if n_rows * n_categories <= 10**8 else []
    for encoder in [ResBitEncoder(), LabelEncoder(), *one_hot]:
        name = type(encoder).__name__
        encoded = timed(f"{name}, fit and transform", encoder.fit_transform, table, "x")
        timed(f"{name}, reverse", encoder.reverse_transform, encoded)


CASES = {
    "table": lambda n_rows, n_columns: fit_and_sample(mixed(n_rows, n_columns)),
    "categories": lambda n_rows, size: fit_and_sample(
        mixed(n_rows, 4).assign(word=words(n_rows, size))
    ),
    "stream": stream,
    "calls": calls,
    "encoders": encoders,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("rows", type=int)
    parser.add_argument("size", type=int, help="the number of columns, or of categories")
    arguments = parser.parse_args()
    CASES[arguments.case](arguments.rows, arguments.size)
