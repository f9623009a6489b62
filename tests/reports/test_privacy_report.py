import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tables import customers, describe

from sdv_bitshift import PrivacyReport
from sdv_bitshift.evaluation.privacy.risks import Risk

REAL, FRESH, HOLDOUT = customers(900, 0), customers(900, 1), customers(300, 2)


def report_of(synthetic, real=REAL, holdout=HOLDOUT, sdtypes=None, **options):
    report = PrivacyReport(**options)
    report.generate(real, synthetic, describe(real, **sdtypes or {}), holdout, verbose=False)
    return report


def failures(report):
    properties = report.get_properties()
    return set(properties["Property"][properties["Verdict"] == "fail"])


def planted(copies):
    return pd.concat([FRESH[:100], copies, FRESH[100 + len(copies) :]])


def bills(n_people, seed):
    """Ten rows for each person, who has one salary and one age."""
    rng = np.random.default_rng(seed)
    people = customers(n_people, seed)[["plan", "age", "joined"]]
    people["salary"] = rng.integers(20_000, 900_000, n_people)
    people["who"] = [f"{n:x}" for n in rng.integers(2**60, size=n_people)]
    rows = people.loc[people.index.repeat(10)]
    return rows.assign(amount=rng.lognormal(3, 1, len(rows)).round(2))


def test_unseen_real_rows_pass_19_times_in_20():
    tables = (
        [customers(n, [seed, part]) for part, n in enumerate([400, 400, 150])] for seed in range(20)
    )
    assert [report_of(*three).get_verdict() for three in tables].count("pass") >= 19


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"joined": lambda t: t["joined"] + pd.Timedelta(days=1)},
        {"spend": 55.55},
        {"joined": lambda t: t["joined"] + pd.Timedelta(days=1), "age": lambda t: t["age"] + 1},
    ],
)
def test_two_percent_of_near_copies_fail_and_are_named(change, is_long, monkeypatch):
    if is_long:  # Search as in a table that is too long to compare all pairs of rows.
        monkeypatch.setattr("sdv_bitshift.evaluation.privacy.linkage._WORK", 1)
    rng = np.random.default_rng(0)
    real, fresh, holdout = (
        t.assign(weight=rng.normal(70, 9, len(t)).round(1), days=rng.integers(3_000, size=len(t)))
        for t in (REAL, FRESH, HOLDOUT)
    )
    sample = pd.concat([fresh[:100], real[500:518].assign(**change), fresh[118:]])
    report = report_of(sample, real, holdout)
    assert report.get_verdict() == "fail"
    rows = report.get_rows_at_fault().query("Property == 'Near Copies'")
    named = set(zip(rows["Synthetic Row"], rows["Real Row"], strict=True))
    assert len(named & {(100 + n, 500 + n) for n in range(18)}) >= max(16, len(named) / 2)
    assert set(report.get_details("Near Copies")["Columns"][0].split(", ")) >= set(real) - set(
        change
    )


def test_a_copy_of_the_table_fails_every_attack_and_a_copy_of_the_control_none():
    assert len(failures(report_of(REAL))) == 5
    assert report_of(REAL).get_score() < 0.1 < 0.85 < report_of(FRESH).get_score()
    assert report_of(HOLDOUT).get_verdict() == "pass"


def test_real_values_in_new_rows_fail():
    shuffled = FRESH.assign(spend=REAL["spend"].to_numpy())
    report = report_of(shuffled)
    assert failures(report) >= {"Rare Values", "Membership"}
    assert report.get_details("Rare Values").query("Verdict == 'fail'")["Columns"].tolist() == [
        "spend"
    ]
    assert "'spend'" in report.get_info()["findings"][0]
    assert (
        report_of(shuffled, public_columns=["spend"])
        .get_details("Rare Values")["Verdict"]
        .eq("pass")
        .all()
    )


def test_real_addresses_fail_but_a_counter_does_not():
    def named(table, start):
        numbers = start + np.arange(len(table))
        return table.assign(key=numbers, mail=[f"p{n * 7_919}@real.org" for n in numbers])

    real, holdout, sample = named(REAL, 0), named(HOLDOUT, 900), named(FRESH, 5_000)
    sample["key"], sdtypes = real["key"], {"key": "id", "mail": "email"}
    assert report_of(sample, real, holdout, sdtypes).get_verdict() == "pass"
    sample.loc[:44, "mail"] = real["mail"]
    report = report_of(sample, real, holdout, sdtypes)
    rows = report.get_rows_at_fault()
    assert set(rows["Columns"]) == {"mail"}
    assert sorted(rows["Synthetic Row"]) == list(range(45))
    assert b"real.org" not in pickle.dumps(report)


def test_inference_is_of_a_persons_secret_and_not_of_a_trend():
    rng = np.random.default_rng(0)
    real, fresh, holdout = (t.assign(ill=rng.random(len(t)) < 0.5) for t in (REAL, FRESH, HOLDOUT))
    blurred = real.assign(spend=real["spend"] * rng.normal(1, 0.02, len(real)))
    leak, trend = (
        report_of(rows, real, holdout, sensitive_columns=["ill", "plan"])
        .get_details("Inference")
        .set_index("Columns")
        for rows in (blurred, fresh)
    )
    assert leak.loc["ill", ["Training", "Control"]].tolist() == pytest.approx([1, 0.5], abs=0.1)
    assert leak.loc["ill", "Verdict"] == "fail"
    assert trend.loc["plan", "Control"] > 0.65
    assert trend["Verdict"].tolist() == ["pass", "pass"]


def test_identities_count_once():
    real, fresh, holdout = bills(300, 0), bills(300, 1), bills(120, 2)
    assert report_of(fresh, real, holdout, {"who": "id"}).get_verdict() == "pass"
    # A tenth of the people return, under new ids and with new bills.
    profiles = real[:300].assign(who="new", amount=fresh["amount"].to_numpy()[:300])
    report = report_of(pd.concat([profiles, fresh[300:]]), real, holdout, {"who": "id"})
    assert report.get_info()["entity_column"] == "who"
    assert failures(report) >= {"Near Copies", "Rare Values"}
    copies = report.get_details("Near Copies").set_index("Attack")
    assert copies.loc["Equal in all columns but one", "Training"] == pytest.approx(0.1, abs=0.01)
    with pytest.warns(UserWarning, match="too few.*50 training identities"):
        assert report_of(fresh, real[:500], holdout, {"who": "id"}).get_verdict() == "unsure"


def test_a_poor_control_gives_no_pass_and_no_false_alarm():
    with pytest.warns(UserWarning, match="too few"):
        assert report_of(FRESH, holdout=HOLDOUT[:30]).get_verdict() == "unsure"
    with pytest.warns(UserWarning, match="too few"):
        assert report_of(REAL[:60]).get_verdict() == "fail"
    with pytest.warns(UserWarning, match="overlap|too few"):
        assert report_of(REAL, holdout=REAL[:400]).get_verdict() != "pass"
    with pytest.warns(UserWarning, match="share values of 'who'"):
        report = report_of(bills(300, 1), bills(300, 0)[::2], bills(300, 0)[1::2], {"who": "id"})
    assert report.get_verdict() == "unsure"
    later = HOLDOUT.assign(joined=HOLDOUT["joined"] + pd.Timedelta(days=1_500))
    with pytest.warns(UserWarning, match="differ from the training rows"):
        verdicts = [report_of(t, holdout=later).get_verdict() for t in (FRESH, planted(REAL[:18]))]
    assert verdicts == ["unsure", "fail"]


def test_the_order_and_spelling_of_rows_do_not_matter():
    def untidy(table):
        spelled = table.assign(joined=table["joined"].dt.strftime("%d/%m/%Y"), nothing=np.nan)
        return spelled.astype({"plan": "category", "age": "Int64"})[::-1].drop(columns="nothing")

    sample = planted(REAL[:18])
    first = report_of([sample[:500], sample[500:]])
    second = report_of(*map(untidy, (sample, REAL, HOLDOUT)), {"joined": "datetime"})
    pd.testing.assert_frame_equal(first.get_properties(), second.get_properties())


@pytest.mark.parametrize("names", [["plan"], ["spend"], ["plan", "active"], ["age", "nothing"]])
def test_narrow_tables(names):
    tables = (table.assign(nothing=np.nan)[names] for table in (FRESH, REAL, HOLDOUT))
    assert report_of(*tables).get_verdict() == "pass"


def test_membership_is_an_auroc():
    scores = np.random.default_rng(0).integers(9, size=300) + np.repeat([1.0, 0], [200, 100])
    expected = roc_auc_score(np.arange(300) < 200, scores)
    assert Risk.of_scores("", scores[:200], scores[200:], 0, 1).training == pytest.approx(expected)


def test_it_prints_saves_and_plots(tmp_path, capsys):
    real, sample, holdout = (t.rename(columns={"spend": "<b>"}) for t in (REAL, REAL, HOLDOUT))
    report = PrivacyReport()
    report.generate(real, sample, describe(real), holdout)
    assert "A pass is no guarantee" in capsys.readouterr().out
    report.save(tmp_path / "report.pkl")
    loaded = PrivacyReport.load(tmp_path / "report.pkl")
    assert loaded.get_verdict() == "fail"
    pd.testing.assert_frame_equal(loaded.get_rows_at_fault(), report.get_rows_at_fault())
    assert "&lt;b&gt;" in loaded.get_visualization("Inference").data[0].y


@pytest.mark.parametrize("option", ["sensitive_columns", "entity_column", "public_columns"])
def test_an_unknown_column_is_named(option):
    with pytest.raises(ValueError, match="'nobody'"):
        report_of(FRESH, **{option: "nobody"})
