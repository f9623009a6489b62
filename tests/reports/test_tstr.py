import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from tables import customers, describe, strings_in

from sdv_bitshift import TSTRReport

REAL, FRESH, HOLDOUT = (customers(1_500, seed) for seed in range(3))
SHUFFLED = FRESH.apply(
    lambda c: c.sample(frac=1, random_state=len(c.name) + ord(c.name[0]), ignore_index=True)
)


def report_of(target, synthetic, real=REAL, holdout=HOLDOUT, metadata=None, **options):
    report = TSTRReport(target, **options)
    report.generate(real, synthetic, metadata or describe(real), holdout, verbose=False)
    return report


def metrics_of(report):
    return report.get_details("Utility").set_index("Metric")


@pytest.mark.parametrize("target", ["active", "plan", "spend"])
def test_real_rows_keep_the_gain_and_shuffled_columns_do_not(target):
    assert report_of(target, REAL).get_score() == 1
    good, bad = report_of(target, FRESH), report_of(target, SHUFFLED)
    assert bad.get_score() < 0.3 < 0.8 < good.get_score()
    low, high = good.get_info()["score_interval"]
    assert low <= good.get_score() <= high
    assert good.get_properties()["Score"].tolist()[:2] == [good.get_score(), 1]


def test_the_metrics_agree_with_scikit_learn():
    def predicted(model, feature, target):
        scaler = StandardScaler().fit(FRESH[[feature]])
        model.fit(scaler.transform(FRESH[[feature]]), FRESH[target])
        return model, scaler.transform(HOLDOUT[[feature]])

    def reported(learner, feature, target):
        real, fresh, holdout = (rows[[feature, target]] for rows in (REAL, FRESH, HOLDOUT))
        return metrics_of(report_of(target, fresh, real, holdout, learner=learner))["Synthetic"]

    model, test = predicted(LogisticRegression(), "spend", "plan")
    truth, chances, named = HOLDOUT["plan"], model.predict_proba(test), model.predict(test)
    expected = {
        "AUROC": metrics.roc_auc_score(truth, chances, multi_class="ovr"),
        "F1": metrics.f1_score(truth, named, average="macro"),
        "Precision": metrics.precision_score(truth == "pro", named == "pro"),
        "Recall": metrics.recall_score(truth == "pro", named == "pro"),
        "Average Precision": metrics.average_precision_score(truth == "pro", chances[:, 2]),
    }
    assert reported(LogisticRegression(), "spend", "plan").to_dict() == pytest.approx(
        expected, abs=1e-4
    )
    model, test = predicted(LinearRegression(), "active", "spend")
    pair = HOLDOUT["spend"], model.predict(test)
    expected = {"R2": metrics.r2_score(*pair), "RMSE": metrics.root_mean_squared_error(*pair)}
    assert reported(LinearRegression(), "active", "spend").to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("target", ["plan", "spend"])
@pytest.mark.parametrize(
    "learner", ["catboost", "xgboost", "random_forest", "decision_tree", "mlp", "linear"]
)
def test_each_named_learner_learns(learner, target):
    if learner.endswith("boost"):
        pytest.importorskip(learner)
    assert report_of(target, FRESH, learner=learner).get_score() > 0.85


def test_a_classifier_without_probabilities():
    assert report_of("plan", FRESH, learner=LinearSVC()).get_score() > 0.9


def test_row_order_does_not_matter_and_several_samples_give_a_deviation():
    samples = [FRESH, customers(1_500, 7)]
    first = report_of("active", samples)
    second = report_of("active", [rows[::-1] for rows in samples], REAL[::-1], HOLDOUT[::-1])
    pd.testing.assert_frame_equal(metrics_of(first), metrics_of(second))
    singles = [metrics_of(report_of("active", rows)).loc["AUROC", "Synthetic"] for rows in samples]
    spread = metrics_of(first).loc["AUROC", ["Synthetic", "Std"]].tolist()
    assert spread == pytest.approx([np.mean(singles), np.std(singles, ddof=1)])


def test_an_unpredictable_target_has_no_score():
    with pytest.warns(UserWarning, match="no better than a constant"):
        assert np.isnan(report_of("age", FRESH).get_score())


def test_six_held_out_rows_of_a_class_are_too_few():
    holdout = pd.concat([HOLDOUT[~HOLDOUT["active"]], HOLDOUT[HOLDOUT["active"]][:6]])
    with pytest.warns(UserWarning, match="too few.*True: 6"):
        assert np.isnan(report_of("active", FRESH, holdout=holdout).get_score())


def test_overlap_is_reported_unless_duplicates_explain_it():
    with pytest.warns(UserWarning, match="overlap"):
        report_of("plan", FRESH, holdout=pd.concat([HOLDOUT, REAL[:100]]))
    real, fresh, holdout = (rows[["plan", "active", "age"]] for rows in (REAL, FRESH, HOLDOUT))
    assert report_of("plan", fresh, real, holdout).get_info()["notes"] == []


def test_untidy_columns_and_absent_classes():
    def untidy(rows, seed):
        codes = np.random.default_rng(seed).integers(0, 3_000, len(rows))
        return rows.assign(
            code=pd.Series(codes).astype(str).mask(codes < 99),
            joined=rows["joined"].dt.strftime("%d/%m/%Y"),
            mail=rows["plan"] + "@real.org",
            nothing=np.nan,
        )

    real, fresh, holdout = (untidy(rows, seed) for seed, rows in enumerate([REAL, FRESH, HOLDOUT]))
    holdout.loc[:9, "plan"], holdout.loc[10:19, "age"] = None, 999
    metadata = describe(real, joined="datetime", mail="email")
    reports = [
        report_of("plan", rows.drop(columns="mail"), real, holdout, metadata)
        for rows in (fresh, fresh[fresh["plan"] != "pro"], fresh[fresh["plan"] == "pro"])
    ]
    whole, partial, single = (report.get_score() for report in reports)
    assert whole > 0.95 > partial > single == 0
    assert metrics_of(reports[1]).loc["Recall", "Synthetic"] == 0
    assert reports[1].get_details("Coverage").set_index("Column").loc["plan", "Score"] == 2 / 3


def test_a_saved_report_is_whole_and_holds_no_rows(tmp_path):
    used = KNeighborsClassifier().fit(REAL[["age"]], REAL["plan"])
    report = report_of("plan", FRESH, learner=used)
    report.save(tmp_path / "report.pkl")
    saved = (tmp_path / "report.pkl").read_bytes()
    assert len(saved) < 3_500
    assert {s for s in strings_in(saved) if s.startswith("sdv_")} == {"sdv_bitshift.reports.tstr"}
    pd.testing.assert_frame_equal(
        metrics_of(TSTRReport.load(tmp_path / "report.pkl")), metrics_of(report)
    )
    released = pickle.loads((Path(__file__).parents[1] / "fixtures/report-1.pkl").read_bytes())
    assert released.get_score() == metrics_of(released).loc["R2", "Score"] > 0.9


def test_names_in_plots_stay_text():
    real, fresh, holdout = (r.rename(columns={"plan": "<b>"}) for r in (REAL, FRESH, HOLDOUT))
    report = report_of("<b>", fresh, real, holdout)
    assert "&lt;b&gt;" in report.get_visualization("Utility").layout.title.text
    assert "&lt;b&gt;" in report.get_visualization("Coverage").data[0].x


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="real_validation_data"):
        report_of("plan", FRESH, holdout=None)
    with pytest.raises(ValueError, match="'nobody'"):
        report_of("nobody", FRESH)
    with pytest.raises(ValueError, match=r"synthetic data lacks.*'age'"):
        report_of("plan", FRESH.drop(columns="age"))
    with pytest.raises(ValueError, match="Unknown learner"):
        TSTRReport("plan", "oracle")
    with pytest.raises(ValueError, match="not been generated"):
        TSTRReport("plan").get_score()


def test_a_learner_of_the_wrong_kind_is_named():
    table = customers(200)
    with pytest.raises(ValueError, match="is a regressor"):
        TSTRReport("plan", Ridge()).generate(table, table, describe(table), customers(200, seed=1))
