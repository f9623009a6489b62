"""Rows for a shifted domain: train on them, and test on real rows of that domain."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sdv.metadata import Metadata
from sdv.single_table import CTGANSynthesizer, TVAESynthesizer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import DecisionTreeClassifier

from sdv_bitshift import SGNSynthesizer, TSTRReport

N_ROWS, N_FEW = 5_000, 100


class Case(NamedTuple):
    source: pd.DataFrame
    few: pd.DataFrame
    test: pd.DataFrame
    target: str

    @classmethod
    def of(cls, table: pd.DataFrame, is_source: pd.Series, target: str, n_source: int) -> Case:
        new = table[~is_source]
        return cls(table[is_source][:n_source], new[:N_FEW], new[N_FEW : N_FEW + 20_000], target)

    @property
    def pooled(self) -> pd.DataFrame:
        return pd.concat([self.source, self.few], ignore_index=True)

    @property
    def metadata(self) -> Metadata:
        sdtypes = self.source.dtypes.map(lambda d: "categorical" if d.kind == "O" else "numerical")
        columns = {name: {"sdtype": sdtype} for name, sdtype in sdtypes.items()}
        return Metadata.load_from_dict({"tables": {"t": {"columns": columns}}})


def read(folder: Path, name: str, seed: int) -> pd.DataFrame:
    return pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)


def cuts(folder: Path, seed: int) -> Iterator[tuple[str, Case]]:
    """The source lies below one column's median, taken within each class for the first two."""
    for name, target, column, dropped in [
        ("dry_bean", "Class", "Area", []),
        ("avila", "Class", "exploitation", ["split"]),
        ("adult", "income", "age", ["split"]),
        ("electrical_grid", "stabf", "tau1", ["stab"]),
        ("electrical_grid", "stab", "tau1", ["stabf"]),
    ]:
        table = read(folder, name, seed).drop(columns=dropped)
        groups = table[target] if target == "Class" else np.zeros(len(table))
        is_low = table[column] <= table[column].groupby(groups).transform("median")
        yield f"{name}: {target}", Case.of(table, is_low, target, N_ROWS)


def seasons(folder: Path, seed: int) -> Iterator[tuple[str, Case]]:
    """Whether a flight arrives late, from what is known as it leaves."""
    table = read(folder, "flights", seed).dropna(subset="arr_delay")
    table["late"] = np.where(table["arr_delay"] > 15, "yes", "no").astype(object)
    known = [
        "month",
        "sched_dep_time",
        "dep_delay",
        "carrier",
        "origin",
        "dest",
        "distance",
        "late",
    ]
    for name, rows, is_source in [
        ("Newark to JFK", table[table["origin"] != "LGA"], lambda t: t["origin"] == "EWR"),
        ("autumn to summer", table[table["month"].between(6, 11)], lambda t: t["month"] > 8),
    ]:
        yield name, Case.of(rows[known], is_source(rows), "late", 20_000)


def simple_learners(rows: pd.DataFrame, case: Case) -> float:
    """The mean macro-F1 of a tree and an MLP, or the mean R² of a line and an MLP."""
    both = pd.concat([rows, case.test], ignore_index=True)
    inputs, labels = both.drop(columns=case.target), both[case.target]
    numbers = inputs.select_dtypes("number")
    inputs[numbers.columns] = (numbers - numbers[: len(rows)].mean()) / numbers[: len(rows)].std()
    seen, unseen = np.split(pd.get_dummies(inputs).to_numpy(float), [len(rows)])
    settings = {"max_iter": max(40, 100_000 // len(rows)), "random_state": 0}
    learners = [DecisionTreeClassifier(max_depth=15, random_state=0), MLPClassifier(**settings)]
    measure: Callable[..., float] = partial(f1_score, average="macro")
    if labels.dtype != object:
        labels = (labels - labels[: len(rows)].mean()) / labels[: len(rows)].std()
        learners, measure = [LinearRegression(), MLPRegressor(**settings)], r2_score
    guesses = (learner.fit(seen, labels[: len(rows)]).predict(unseen) for learner in learners)
    return np.mean([max(measure(labels[len(rows) :], guess), 0) for guess in guesses])


def boosted_trees(rows: pd.DataFrame, case: Case) -> float:
    report = TSTRReport(case.target)
    report.generate(case.few, rows, case.metadata, case.test, verbose=False)
    return report.get_details("Utility")["Synthetic"][0]


def sgn(case: Case, seed: int, **options: Any) -> pd.DataFrame:
    synthesizer = SGNSynthesizer(case.metadata, case.target, random_state=seed, **options)
    synthesizer.fit(case.source)
    start = time.perf_counter()
    synthesizer.adapt(case.few)
    adapted = time.perf_counter()
    rows = synthesizer.sample(len(case.source))["t"]
    rows.attrs = {"adapt": adapted - start, "sample": time.perf_counter() - adapted}
    return rows


def peer(cls: type, case: Case, seed: int, **options: Any) -> pd.DataFrame:
    torch.manual_seed(seed)
    synthesizer = cls(case.metadata, **options)
    synthesizer.fit({"t": case.pooled})
    return synthesizer.sample(len(case.source))["t"]


METHODS = {
    "source": lambda case, seed: case.source,
    "few": lambda case, seed: case.few,
    "pooled": lambda case, seed: case.pooled,
    "SGN": sgn,
    "SGN-noisy": partial(sgn, label_sharpness=1),
    # Eight epochs train the autoencoder in full, which is all that this recipe samples with.
    **{
        f"paper{eta}": partial(sgn, recipe="paper", eta=eta, epochs=8)
        for eta in (0, 0.5, 0.75, 0.9, 0.99)
    },
    "TVAE": partial(peer, TVAESynthesizer),
    "CTGAN50": partial(peer, CTGANSynthesizer, epochs=50),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--natural", action="store_true", help="flights, judged by boosted trees")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    cases, judge = (seasons, boosted_trees) if arguments.natural else (cuts, simple_learners)
    for method in arguments.methods:
        runs = []
        for seed in range(arguments.seeds):
            for name, case in cases(arguments.folder, seed):
                start = time.perf_counter()
                rows = METHODS[method](case, seed)
                seconds = time.perf_counter() - start
                runs.append(
                    {"case": name, "score": judge(rows, case), "seconds": seconds, **rows.attrs}
                )
        means = pd.DataFrame(runs).groupby("case", sort=False).mean()
        means.loc["mean"] = means.mean()
        print(method, means.T.round(3).to_csv(), sep="\n", flush=True)
