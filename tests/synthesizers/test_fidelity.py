"""With default settings, samples follow distributions whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from sdv.sampling import Condition
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_score
from tables import customers, fitted

TABLE = customers(8_000)


@pytest.fixture(scope="module")
def synthesizer():
    return fitted(TABLE)


def detection(real, synthetic):
    both = pd.concat([real, synthetic]).astype({"plan": "category", "joined": "int64"})
    is_real = np.repeat([1, 0], [len(real), len(synthetic)])
    trees = HistGradientBoostingClassifier(random_state=0)
    return cross_val_score(trees, both, is_real, cv=3, scoring="roc_auc").mean()


def test_trees_cannot_tell_the_sample_from_new_real_rows(synthesizer):
    fresh = customers(4_000, seed=1)
    shuffled = TABLE[:4_000].assign(plan=TABLE["plan"][4_000:].to_numpy())
    assert (
        detection(fresh, synthesizer.sample(4_000)["t"]) < 0.54 < 0.7 < detection(fresh, shuffled)
    )


def test_missing_values_keep_their_link_to_other_columns(synthesizer):
    rows = synthesizer.sample(20_000)["t"]
    shares = rows["discount"].notna().groupby(rows["plan"]).mean()
    np.testing.assert_allclose(shares, [0, 0.4, 0.8], atol=0.04)


def test_a_condition_on_a_category_gives_the_true_conditional(synthesizer):
    rows = synthesizer.sample_from_conditions([Condition({"plan": "pro"}, 5_000)])["t"]
    assert np.log(rows["spend"]).agg(["mean", "std"]).tolist() == pytest.approx([5, 0.4], abs=0.08)
    assert rows["active"].mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("values", "likelihoods"),
    [
        ({"discount": None}, [1, 0.6, 0.2]),
        ({"discount": None, "active": True}, [0.3, 0.6 * 0.55, 0.2 * 0.8]),
        ({"spend": 33.12}, [1, 1, 0.002]),
    ],
)
def test_conditions_on_effects_give_the_causes_by_bayes_rule(synthesizer, values, likelihoods):
    rows = synthesizer.sample_from_conditions([Condition(values, 5_000)])["t"]
    posterior = np.array([0.6, 0.3, 0.1]) * likelihoods
    shares = rows["plan"].value_counts(normalize=True).reindex(["free", "plus", "pro"]).fillna(0)
    np.testing.assert_allclose(shares, posterior / posterior.sum(), atol=0.05)


def test_an_unlinked_public_column_keeps_its_long_tail():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"word": (rng.zipf(1.2, 10_000) % 10**6).astype(str), "x": rng.random(10_000)}
    )
    sampled = fitted(table, public_columns=["word"]).sample(10_000)["t"]
    counts = [rows["word"].value_counts() for rows in (table, sampled)]
    assert len(counts[0]) > 2_000
    assert counts[0].sub(counts[1], fill_value=0).abs().sum() / 2 < 200


def test_a_rare_class_keeps_its_share_and_what_sets_it_apart():
    def payments(n_rows, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
        table["channel"] = pd.Categorical(rng.integers(0, 5, n_rows))
        is_risky = (table["channel"] == 3) & (table["a"] > 1.2) & (table["b"] < -1.2)
        return table.assign(fraud=is_risky & (rng.random(n_rows) < 0.75))

    def precision(train):
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05, l2_regularization=1, random_state=0
        )
        trees.fit(train.drop(columns="fraud"), train["fraud"])
        chances = trees.predict_proba(test.drop(columns="fraud"))[:, 1]
        return average_precision_score(test["fraud"], chances)

    table, test = payments(50_000, 0), payments(120_000, 1)
    synthesizer = fitted(table)
    rows = synthesizer.sample(50_000)["t"]
    assert test["fraud"].sum() >= 200
    assert rows["fraud"].mean() == pytest.approx(table["fraud"].mean(), rel=0.25)
    assert precision(rows) >= 0.8 * precision(table)
    more = synthesizer.sample_from_conditions([Condition({"fraud": True}, 2_000)])["t"]
    assert ((more["channel"] == 3) & (more["a"] > 1) & (more["b"] < -1)).mean() > 0.7
    assert not more["a"].isin(table["a"]).any()


def test_rows_for_a_late_label_follow_the_free_rows_that_have_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4_000, 12))).add_prefix("x")
    table["bad"] = table["x0"] + table["x1"] + rng.normal(size=4_000) > 1
    synthesizer = fitted(table)
    free = synthesizer.sample(40_000)["t"].query("bad")
    given = synthesizer.sample_from_conditions([Condition({"bad": True}, 10_000)])["t"]
    assert free[["x0", "x1"]].mean().min() > 0.6
    np.testing.assert_allclose(given.mean(), free.mean(), atol=0.08)


def test_a_late_label_is_heeded_where_each_row_has_its_own_condition():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(8_000, 6))).add_prefix("x")
    table["delay"] = rng.exponential(15, 8_000).round()
    table["late"] = table["delay"] + rng.normal(0, 4, 8_000) > 30
    synthesizer = fitted(table, epochs=5)  # So briefly that it knows little of the way back.
    free = synthesizer.sample(6_000)["t"]
    rows = synthesizer.sample_remaining_columns(free[["x0", "late"]])["t"]
    wanted, found = ((own["delay"][own["late"]] > 25).mean() for own in (free, rows))
    assert found == pytest.approx(wanted, abs=0.05)
