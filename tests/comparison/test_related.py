"""Histories and related tables are split, judged and attacked by whole parents."""

import numpy as np
import pandas as pd
import pytest
from sdv.errors import InvalidDataTypeError
from sdv.metadata import Metadata
from tables import describe

from sdv_bitshift import compare
from sdv_bitshift.comparison.schema import Schema
from sdv_bitshift.comparison.splitting import split_tables

DRUGS = pd.DataFrame({"drug": range(8), "form": ["pill", "drops"] * 4})


def clinic(seed, n_patients=300):
    """A patient's weight drifts from visit to visit, round a level of their own."""
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame(
        {
            "patient": seed * 1_000 + np.arange(n_patients),
            "ward": rng.choice(["east", "west"], n_patients).astype(object),
            "height": rng.normal(170, 9, n_patients).round(1),
        }
    )
    rows = np.repeat(range(n_patients), rng.integers(2, 6, n_patients))
    visits = pd.DataFrame({"patient": patients["patient"].to_numpy()[rows]})
    visits["week"] = visits.groupby("patient").cumcount() + rng.integers(50, size=n_patients)[rows]
    levels = rng.normal(70, 9, n_patients) + 9 * (patients["ward"] == "east").to_numpy()
    visits["weight"] = (levels[rows] + rng.normal(0, 0.3, len(rows))).round(1)
    visits["drug"] = rng.integers(8, size=len(rows))
    return {"patients": patients, "visits": visits, "drugs": DRUGS}


def metadata_of(tables, links=(("patients", "patient"), ("drugs", "drug"))):
    keys = {"patient": "id", "drug": "id"}
    described = {name: describe(t, **keys).to_dict()["tables"]["t"] for name, t in tables.items()}
    relationships = []
    for parent, key in links:
        described[parent]["primary_key"] = key
        relationships.append(
            {
                "parent_table_name": parent,
                "parent_primary_key": key,
                "child_table_name": "visits",
                "child_foreign_key": key,
            }
        )
    return Metadata.load_from_dict({"tables": described, "relationships": relationships})


def history(tables):
    return tables["visits"].drop(columns="drug").merge(tables["patients"])


def history_metadata():
    keys = {"sequence_key": "patient", "sequence_index": "week"}
    return describe(history(REAL), keys, patient="id")


def dealt(tables):
    """Each table and each pair of columns is right, but siblings have nothing in common."""
    wards = tables["visits"].merge(tables["patients"], how="left")["ward"]
    weights = (
        tables["visits"]["weight"].groupby(wards).transform(np.random.default_rng(0).permutation)
    )
    return tables | {"visits": tables["visits"].assign(weight=weights)}


REAL, FRESH, HOLDOUT = clinic(0), clinic(1), clinic(2, 150)


def check_verdicts(result, table):
    scores = result.to_frame()
    assert scores["Detection"][["Real", "fresh"]].max() < 0.62 < 0.9 < scores["Detection"]["dealt"]
    assert "weight (" in scores.loc["dealt", "Given Away By"]
    assert "weight (change from the row before)" in result.to_frame(table)["Given Away By"]["dealt"]
    assert scores["Privacy"].tolist() == [None, "pass", "pass", "fail"]
    assert scores["Child Counts"]["copied"] == 1 > scores["Child Counts"]["fresh"] > 0.9
    assert scores["Utility"]["copied"] == 1


def test_related_tables(tmp_path):
    synthetic = {"fresh": FRESH, "dealt": dealt(FRESH), "copied": REAL}
    synthetic["fresh"] = FRESH | {
        "visits": FRESH["visits"].assign(drug=[99, *FRESH["visits"]["drug"][1:]])
    }
    options = {"synthetic": synthetic, "holdout": HOLDOUT, "verbose": False}
    with pytest.warns(UserWarning, match=r"\['drugs'\] are not judged"):
        result = compare(REAL, metadata_of(REAL), "weight", learner="linear", **options)
    check_verdicts(result, "visits")
    assert result.to_frame()["Orphans"].tolist() == [0, 1 / len(FRESH["visits"]), 0, 0]
    assert result.plot_column("patients.rows in visits").layout.xaxis.ticktext == tuple("2345")
    result.save_html(tmp_path / "page.html")
    assert "patients.ward" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_histories():
    synthetic = {"fresh": FRESH, "dealt": dealt(FRESH), "copied": REAL}
    synthetic = {label: history(t).sample(frac=1, random_state=0) for label, t in synthetic.items()}
    options = {"synthetic": synthetic, "holdout": history(HOLDOUT), "verbose": False}
    check_verdicts(
        compare(history(REAL), history_metadata(), "weight", learner="linear", **options), "t"
    )


def test_a_row_goes_where_its_parent_goes():
    visits = REAL["visits"].astype({"patient": "Int64"})
    visits.loc[:39, "patient"] = pd.NA
    tables = REAL | {"visits": visits.set_axis(["x"] * len(visits))}
    real, holdout, _ = split_tables(
        tables, Schema.of(metadata_of(REAL), tables), 0.25, None, None, 0
    )
    assert [len(real["patients"]), len(holdout["patients"])] == [225, 75]
    assert len(real["visits"]) + len(holdout["visits"]) == len(visits)
    for side in (real, holdout):
        assert side["visits"]["patient"].dropna().isin(side["patients"]["patient"]).all()
        assert side["visits"]["patient"].hasnans
        assert side["drugs"].equals(DRUGS)


@pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::FutureWarning", "ignore::RuntimeWarning"
)
@pytest.mark.usefixtures("run_here")
def test_the_defaults_run_beside_par_and_hma():
    small = clinic(0, 40)
    table = history(small)
    result = compare(table, history_metadata(), time_limit=2, verbose=False)
    assert list(result.samples) == ["TRBDSequential", "PAR"]
    for rows in result.samples.values():
        assert rows.groupby("patient")["height"].nunique().tolist() == [1] * 30

    tables = {"patients": small["patients"], "visits": small["visits"].drop(columns="drug")}
    result = compare(
        tables, metadata_of(tables, [("patients", "patient")]), time_limit=2, verbose=False
    )
    assert [len(made["patients"]) for made in result.samples.values()] == [30, 30]
    assert result.to_frame()["Orphans"].to_dict() == {"Real": 0, "TRBDMultiTable": 0, "HMA": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": REAL["visits"]}, "dict of the tables"),
        ({"target": "form"}, "must be a column of"),
        ({"target": ("patients", "weight")}, "must be a column of"),
        ({"public_columns": ["ward"]}, "by table"),
        ({"time_column": "week"}, "Choose from the columns"),
        ({"synthetic": {"x": REAL | {"visits": REAL["visits"][["week"]]}}}, "lacks the key"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises((ValueError, InvalidDataTypeError), match=message):
        compare(**{"data": REAL} | options, metadata=metadata_of(REAL), synthesizers=[])
