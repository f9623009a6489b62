"""Nobody is reproduced, in samples or in saved files."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from likelihood import likelihood_attack
from scipy.spatial import KDTree
from sdv.metadata import Metadata
from sklearn.metrics import roc_auc_score
from tables import describe, fitted, strings_in

from sdv_bitshift import SGNSynthesizer, TRBDSynthesizer
from sdv_bitshift.masked import sizing
from sdv_bitshift.nn import training


def patients(n_rows, seed):
    rng = np.random.default_rng(seed)
    ward = rng.integers(0, 4, n_rows)
    table = pd.DataFrame(rng.normal(ward[:, None], 1, (n_rows, 5)).cumsum(axis=1)).add_prefix("m")
    return table.assign(ward=ward.astype(str))


def attack(members, others, synthetic):
    """How well the distance to the nearest synthetic row tells who was in the table."""
    scale = members.astype(float).std()
    tree = KDTree(synthetic.astype(float) / scale)
    distances = tree.query(pd.concat([members, others]).astype(float) / scale)[0]
    return roc_auc_score(np.repeat([1, 0], [len(members), len(others)]), -distances)


@pytest.mark.parametrize(
    ("n_rows", "n_tables", "cls"),
    [
        (200, 8, TRBDSynthesizer),
        (2_000, 1, TRBDSynthesizer),
        (30_000, 1, TRBDSynthesizer),
        (2_000, 1, SGNSynthesizer),  # Its source model is TRBD's, so one size is enough.
    ],
)
def test_membership_is_hidden_and_no_value_is_replayed(n_rows, n_tables, cls):
    scores = []
    for seed in range(n_tables):
        members, others = patients(n_rows, seed), patients(max(n_rows, 5_000), 99)
        outlier = pd.DataFrame([[500.125] * 5 + ["0"]], columns=members.columns)
        table = pd.concat([members, outlier], ignore_index=True)
        synthesizer = fitted(
            table, Metadata.detect_from_dataframes({"t": table}, infer_keys=None), cls
        )
        rows = synthesizer.sample(max(10 * n_rows, 5_000))["t"]
        scores.append(attack(members, others, rows[: 10 * n_rows]))
        assert attack(members, others, members) == 1
        assert rows["m0"].max() < 50
        assert not rows["m0"].isin(table["m0"]).any()
        saved = pickle.dumps(synthesizer)
        watched = [*table["m0"].nsmallest(20), *table["m0"].nlargest(20), *table["m0"][:200]]
        assert not any(
            np.array(v, order).tobytes() in saved for v in watched for order in ("<f8", ">f8")
        )
    assert np.mean(scores) <= 0.58


def test_the_likelihood_of_a_saved_model_does_not_tell_its_members(monkeypatch):
    def survey(n_rows, seed):
        rng = np.random.default_rng(seed)
        answers = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 24))
        return pd.DataFrame(answers.round().clip(-2, 2)).astype(str).add_prefix("q")

    members, others = survey(1_000, 0), survey(5_000, 1)
    assert likelihood_attack(fitted(members)._model, members, others)[0] <= 0.58
    # The attack does find the members of a model that is left to memorise them.
    monkeypatch.setattr(sizing, "_weight_decay", lambda *_: 0)
    monkeypatch.setattr(training, "_TIE", np.inf)
    assert likelihood_attack(fitted(members, steps=1_000)._model, members, others)[0] > 0.62


def test_keys_ids_and_pii_are_not_saved(fit):
    names = {
        name: [f"real-{name}-{i % n}" for i in range(300)]
        for name, n in [("key", 300), ("ref", 40), ("mail", 300)]
    }
    table = patients(300, 0).assign(**names)
    metadata = describe(table, {"primary_key": "key"}, key="id", ref="id", mail="email")
    # What all the ids start with is their form, and is kept.
    assert not re.search(rb"real-\w+-\d", pickle.dumps(fit(table, metadata)))


def test_detected_metadata_does_not_spell_the_first_row():
    table = pd.DataFrame({"a": ["z", "x", "y"] * 9, "b": ["q", "p", "p"] * 9})
    synthesizer = fitted(table, Metadata.detect_from_dataframes({"t": table}), epochs=1)
    columns = pickle.loads(pickle.dumps(synthesizer)).get_metadata().tables["t"].columns
    assert [columns[name]["range_values"] for name in table] == [["x", "y", "z"], ["p", "q"]]


def stored_combinations(synthesizer):
    layout = pickle.loads(pickle.dumps(synthesizer))._model.layout
    return {
        row
        for link in layout.links
        for row in zip(
            *(
                layout.columns[c].format.write(v)
                for c, v in zip(link.columns, link.combinations, strict=True)
            ),
            strict=True,
        )
    }


def towns(rng, n_rows):
    town = rng.zipf(1.5, n_rows) % 200
    return pd.DataFrame({"town": town, "state": town % 7}).astype(str).assign(x=rng.random(n_rows))


@pytest.mark.parametrize(("public", "n_holders"), [([], 4), (["town"], 4), (["town", "state"], 1)])
def test_a_rare_combination_is_neither_saved_nor_sampled(public, n_holders):
    table = towns(np.random.default_rng(0), 5_000)
    table.loc[: n_holders - 1, ["town", "state"]] = "hamlet", "3"
    table.loc[10, ["town", "state"]] = "1", "5"
    table.loc[[11, 12], ["town", "state"]] = "village", "2"
    for copies in (1, 2):
        synthesizer = fitted(pd.concat([table] * copies), epochs=2, public_columns=public)
        rows = synthesizer.sample(50_000)["t"]
        for combinations in (
            stored_combinations(synthesizer),
            {*zip(rows.town, rows.state, strict=True)},
        ):
            assert ("1", "1") in combinations
            assert not combinations & {("hamlet", "3"), ("1", "5")}
            assert (("village", "2") in combinations) == (len(public) == 2)
        # The lost towns' share goes to other rare ones. The standard error is 0.002.
        assert (rows["town"] == "1").mean() == pytest.approx(
            (table["town"] == "1").mean(), abs=0.008
        )


@pytest.mark.parametrize("sdtype", ["id", "email", "categorical"])
def test_one_customers_many_rows_count_once(sdtype):
    rng = np.random.default_rng(0)
    people = towns(rng, 600).assign(who=[f"c{i}@real.org" for i in range(600)])
    people.loc[0, ["town", "state"]] = "hamlet", "3"
    people["postcode"] = rng.integers(10_000, 10_300, 600).astype(str)
    people["born"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 9_000, 600), "D")
    table = people.loc[people.index.repeat(15)].assign(x=rng.random(9_000))
    named = {"entity_column": "who"} if sdtype == "categorical" else {}
    synthesizer = fitted(table, describe(table, who=sdtype), **named)
    rows = synthesizer.sample(9_000)["t"]
    assert {*synthesizer.get_learned_rules()["Columns"]} == {("town", "state")}
    assert ("hamlet", "3") not in stored_combinations(synthesizer)
    assert "hamlet" not in set(rows["town"])
    assert len(rows.merge(people, on=["postcode", "born"])) < 0.005 * len(rows)
    assert named or not any("real.org" in text for text in strings_in(pickle.dumps(synthesizer)))
