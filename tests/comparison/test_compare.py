import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from fixtures.make import orders
from sdmetrics.column_pairs import ContingencySimilarity
from sdv.single_table import GaussianCopulaSynthesizer, TVAESynthesizer
from tables import customers, describe

from sdv_bitshift import TRBDSynthesizer, compare
from sdv_bitshift.comparison.splitting import split

TABLE = customers(600)
METADATA = describe(TABLE)


@pytest.fixture(scope="module")
def audit():
    table = orders(8_000)
    real, fresh, holdout = table[:3_500], table[3_500:7_000], table[7_000:]
    rng = np.random.default_rng(0)
    shuffled = pd.DataFrame({name: rng.permutation(fresh[name]) for name in fresh})
    synthetic = {"fresh": fresh, "shuffled": shuffled, "copied": real}
    return compare(
        real, describe(real), "gross", synthetic=synthetic, holdout=holdout, verbose=False
    )


def test_the_scores_tell_fresh_shuffled_and_copied_rows_apart(audit):
    scores = audit.to_frame()
    real, fresh, shuffled, copied = (row for _, row in scores.iterrows())
    for row in (real, fresh):
        assert row[["Detection", "Closer to Training"]].tolist() == pytest.approx(
            [0.5] * 2, abs=0.06
        )
        assert row[["Valid Links", "Broken Rules", "Copied Rows"]].tolist() == [1, 0, 0]
    assert fresh["Utility"] > 0.95 > 0.1 > shuffled["Utility"]
    assert shuffled["Column Shapes"] == fresh["Column Shapes"] < copied["Column Shapes"] == 1
    assert shuffled["Pair Trends"] < fresh["Pair Trends"] < copied["Pair Trends"] == 1
    assert shuffled["Detection"] > 0.95
    assert shuffled["Valid Links"] < 0.3 < 0.9 < shuffled["Broken Rules"]
    assert copied["Copied Rows"] == copied["Closer to Training"] == copied["Utility"] == 1


def test_pair_trends_agree_with_sdmetrics():
    real, fresh, holdout = (customers(500, seed)[["plan", "active"]] for seed in range(3))
    result = compare(real, describe(real), synthetic={"x": fresh}, holdout=holdout, verbose=False)
    expected = ContingencySimilarity.compute(real, fresh)
    assert result.to_frame().loc["x", "Pair Trends"] == pytest.approx(expected)
    assert "Utility" not in result.to_frame()


def test_users_text_stays_text(tmp_path):
    attack = "</script><script>alert(1)</script>"
    real, fresh, holdout = (
        customers(200, seed).replace({"plan": {"pro": attack}}).rename(columns={"age": attack})
        for seed in range(3)
    )
    result = compare(
        real, describe(real), synthetic={attack: fresh}, holdout=holdout, verbose=False
    )
    result.notes.append(attack)
    result.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert "u003cscript" not in page.rpartition("<h2>Quality against time")[2]
    assert "<script src" not in page
    assert result.plot_column(attack).layout.title.text.startswith("&lt;/script&gt;")


def test_a_synthesizer_that_fails_or_overruns_costs_only_its_own_row():
    class Failing(GaussianCopulaSynthesizer):
        def fit(self, data):
            raise RuntimeError("no luck")

    class Slow(GaussianCopulaSynthesizer):
        def fit(self, data):
            time.sleep(600)

    class Greedy(GaussianCopulaSynthesizer):
        def fit(self, data):
            self.hoard = np.ones(2**28)
            time.sleep(600)

    trbd, tvae = TRBDSynthesizer(METADATA, epochs=20), TVAESynthesizer(METADATA, epochs=10**6)
    contenders = [trbd, tvae, Failing, Slow, Greedy]
    limits = {"time_limit": 10, "memory_limit_mb": 1_800}
    scores = compare(TABLE, METADATA, "spend", contenders, verbose=False, **limits).to_frame()
    assert scores["Note"][["TRBD", "Failing", "Slow", "Greedy"]].tolist() == [
        "",
        "Failed: RuntimeError: no luck",
        "Stopped at the time limit of 10 s.",
        "Stopped at the memory limit of 1,800 MB.",
    ]
    assert "of 1000000 epochs" in scores["Note"]["TVAE"]
    assert scores["R2"].notna().tolist() == [True] * 3 + [False] * 3
    assert scores.loc["TRBD", ["Fit Seconds", "Sample Seconds", "Peak MB"]].gt(0).all()
    assert not trbd.get_info()["is_fit"]


def test_a_script_needs_no_main_guard(tmp_path):
    TABLE.to_pickle(tmp_path / "table.pkl")
    (tmp_path / "script.py").write_text(
        "import pandas, sdv_bitshift as s; table = pandas.read_pickle('table.pkl'); print('once')\n"
        "print(s.compare(table, s.detect_metadata(table), None, ['GaussianCopulaSynthesizer']))"
    )
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.count("once") == 1
    assert "Fit Seconds" in run.stdout
    assert "GaussianCopula:" not in run.stdout


def test_splits_by_time_and_by_group():
    table = TABLE.assign(joined=TABLE["joined"].dt.strftime("%d/%m/%Y"))
    columns = METADATA.tables["t"].columns
    before, after = split(table, columns, 0.25, "joined", None, 0)
    early, late = (pd.to_datetime(rows["joined"], dayfirst=True) for rows in (before, after))
    assert early.max() < late.min()
    kept, held_out = split(table, columns, 0.25, None, "age", 0)
    assert set(kept["age"]).isdisjoint(held_out["age"])
    assert [len(after), len(held_out)] == pytest.approx([150, 150], abs=15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "nobody"}, "nobody"),
        ({"holdout": 1.5}, "holdout"),
        ({"time_column": "nobody"}, "nobody"),
        ({"synthesizers": ["Oracle"]}, "Oracle"),
        ({"synthetic": {"x": TABLE[["age"]]}}, "lacks"),
        ({"time_limit": 0}, "time_limit"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message, monkeypatch):
    monkeypatch.setattr("sdv_bitshift.comparison.compare.run_limited", None)
    with pytest.raises((ValueError, TypeError), match=message):
        compare(TABLE, METADATA, verbose=False, **options)
