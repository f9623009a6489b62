"""Rows for a shifted domain: train on them, and test on real rows of that domain."""

import argparse
import copy
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sdv.metadata import Metadata
from sdv.single_table import CTGANSynthesizer, TVAESynthesizer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import DecisionTreeClassifier

from sdv_bitshift import SGNSynthesizer
from sdv_bitshift.adaptation import learning, movement, reweighting

N_ROWS, N_FEW = 5_000, 100


class Case(NamedTuple):
    source: pd.DataFrame
    few: pd.DataFrame
    test: pd.DataFrame
    target: str
    fits: dict[str, SGNSynthesizer]

    @classmethod
    def of(
        cls, table: pd.DataFrame, is_source: pd.Series, target: str, n_source: int, seed: int
    ) -> Case:
        source, new = (
            table[side].sample(frac=1, random_state=seed) for side in (is_source, ~is_source)
        )
        return cls(source[:n_source], new[:N_FEW], new[N_FEW : N_FEW + 20_000], target, {})

    @property
    def pooled(self) -> pd.DataFrame:
        return pd.concat([self.source, self.few], ignore_index=True)

    @property
    def metadata(self) -> Metadata:
        sdtypes = self.source.dtypes.map(lambda d: "categorical" if d.kind == "O" else "numerical")
        columns = {name: {"sdtype": sdtype} for name, sdtype in sdtypes.items()}
        return Metadata.load_from_dict({"tables": {"table": {"columns": columns}}})


def cuts(folder: Path, seed: int) -> Iterator[tuple[str, Case]]:
    """The source lies below one column's median, taken within each class for the first two."""
    for name, target, column, dropped in [
        ("dry_bean", "Class", "Area", []),
        ("avila", "Class", "exploitation", ["split"]),
        ("adult", "income", "age", ["split"]),
        ("electrical_grid", "stabf", "tau1", ["stab"]),
        ("electrical_grid", "stab", "tau1", ["stabf"]),
    ]:
        table = pd.read_parquet(folder / f"{name}.parquet").drop(columns=dropped)
        groups = table[target] if target == "Class" else np.zeros(len(table))
        is_low = table[column] <= table[column].groupby(groups).transform("median")
        yield f"{name}: {target}", Case.of(table, is_low, target, N_ROWS, seed)


def seasons(folder: Path, seed: int) -> Iterator[tuple[str, Case]]:
    """Whether a flight arrives late, from what is known as it leaves."""
    table = pd.read_parquet(folder / "flights.parquet").dropna(subset="arr_delay")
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
        yield name, Case.of(rows[known], is_source(rows), "late", 10_000, seed)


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
    """The Brier skill score, so that bold probabilities gain nothing."""
    both = pd.concat([rows, case.test.assign(is_new=1)[rows.columns]], ignore_index=True)
    is_late = both.pop(case.target) == "yes"
    seen, unseen = np.split(pd.get_dummies(both).to_numpy(float), [len(rows)])
    trees = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, random_state=0)
    trees.fit(seen, is_late[: len(rows)])
    return r2_score(is_late[len(rows) :], trees.predict_proba(unseen)[:, 1])


def flagged(case: Case, seed: int) -> pd.DataFrame:
    return case.pooled.assign(is_new=lambda t: (t.index >= len(case.source)).astype(int))


def fit(case: Case, seed: int, **options: Any) -> SGNSynthesizer:
    synthesizer = SGNSynthesizer(case.metadata, case.target, random_state=seed, **options)
    synthesizer.fit(case.source)
    return synthesizer


def adapted(synthesizer: SGNSynthesizer, case: Case) -> pd.DataFrame:
    synthesizer.adapt(case.few)
    return synthesizer.sample(len(case.source))["table"]


def sgn(
    case: Case,
    seed: int,
    change: Callable[[], AbstractContextManager] = nullcontext,
    **options: Any,
) -> pd.DataFrame:
    """The ``change`` and ``options`` act on adapting alone, so each case is fitted once."""
    if "default" not in case.fits:
        case.fits["default"] = fit(case, seed)
    synthesizer = copy.deepcopy(case.fits["default"])
    vars(synthesizer).update(options)
    with change():
        return adapted(synthesizer, case)


def paper(case: Case, seed: int, eta: float) -> pd.DataFrame:
    return adapted(fit(case, seed, recipe="paper", eta=eta), case)


def peer(cls: type, case: Case, seed: int, **options: Any) -> pd.DataFrame:
    torch.manual_seed(seed)
    synthesizer = cls(case.metadata, **options)
    synthesizer.fit({"table": case.pooled})
    return synthesizer.sample(len(case.source))["table"]


def without(owner: object, name: str, replacement: object) -> Callable[..., pd.DataFrame]:
    return partial(sgn, change=partial(patch.object, owner, name, replacement))


METHODS = {
    "source": lambda case, seed: case.source,
    "few": lambda case, seed: case.few,
    "pooled": lambda case, seed: case.pooled,
    "flagged": flagged,
    "SGN": sgn,
    "sharp": partial(sgn, label_sharpness=1.5),
    "no-mixes": partial(sgn, mixed_share=0),
    "only-mixes": partial(sgn, mixed_share=1),
    "no-reweighting": without(reweighting, "_MAX_COLUMNS", 0),
    "no-moving": without(movement.Movement, "changes", lambda _, levels: np.zeros_like(levels)),
    "no-relabelling": without(learning.Adapter, "_learn_relabelling", lambda *_: None),
    "paper": partial(paper, eta=0.75),
    **{f"paper{eta}": partial(paper, eta=eta) for eta in (0, 0.5, 0.9, 0.99)},
    "TVAE": partial(peer, TVAESynthesizer),
    "CTGAN50": partial(peer, CTGANSynthesizer, epochs=50),
}


def main(folder: Path, methods: list[str], n_seeds: int, *, natural: bool) -> None:
    cases, judge = (seasons, boosted_trees) if natural else (cuts, simple_learners)
    runs = []
    for seed in range(n_seeds):
        for name, case in cases(folder, seed):
            for method in methods:
                start = time.process_time()
                rows = METHODS[method](case, seed)
                seconds = time.process_time() - start
                runs.append({"case": name, "method": method, "score": judge(rows, case)})
                print(*runs[-1].values(), f"{seconds:.1f} CPU s", flush=True)
    scores = pd.DataFrame(runs).pivot_table("score", "method", "case", sort=False)
    print(scores.assign(mean=scores.mean(axis=1)).round(3).to_csv())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.parquet for each table")
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--natural", action="store_true", help="flights, judged by boosted trees")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    if "flagged" in arguments.methods and not arguments.natural:
        parser.error("flagged needs --natural")
    main(arguments.folder, arguments.methods, arguments.seeds, natural=arguments.natural)
