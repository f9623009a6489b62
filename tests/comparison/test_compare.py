import html
import re
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import sdv
from fixtures.make import orders
from sdmetrics.column_pairs import ContingencySimilarity
from sdv.metadata import Metadata
from sdv.single_table import GaussianCopulaSynthesizer, TVAESynthesizer
from tables import customers, describe

from sdv_bitshift import TRBDSynthesizer, compare
from sdv_bitshift.comparison.running import Run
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
    assert scores["Privacy"].tolist() == [None, "pass", "pass", "fail"]
    assert copied["Estimate Overlap"] == pytest.approx(1)
    assert fresh["Given Away By"] == "" != shuffled["Given Away By"]
    assert "The rows of copied fail the privacy attacks. Rows are near copies" in str(audit)


def test_the_page_opens_with_what_was_compared_and_marks_the_best(audit, tmp_path):
    audit.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    opening, _, rest = page.partition("<h2>Scores")
    for fact in [
        "gross",
        "3,500 to fit on; 1,000 held out",
        f"sdv {sdv.__version__}",
        "no guarantee",
    ]:
        assert fact in opening
    row = rest.partition(">Pair Trends<")[2].partition("</tr>")[0]
    assert re.findall('class="(.*?)"', row) == ["ideal", "", "", "", "best"]
    pair = rest.partition('class="pairs"')[2].partition("</div>")[0]
    assert re.findall("<figcaption>(.*?)<", pair) == ["Real", "fresh", "shuffled", "copied"]
    assert len(audit.plot_scores().data) > 8
    assert audit.plot_quality_vs_time("Utility").layout.yaxis.title.text == "Utility"


def test_pair_trends_agree_with_sdmetrics():
    real, fresh, holdout = (customers(500, seed)[["plan", "active"]] for seed in range(3))
    result = compare(real, describe(real), synthetic={"x": fresh}, holdout=holdout, verbose=False)
    expected = ContingencySimilarity.compute(real, fresh)
    assert result.to_frame().loc["x", "Pair Trends"] == pytest.approx(expected)
    assert "Utility" not in result.to_frame()


def test_users_text_stays_text(tmp_path):
    attack = '</script><script>alert(1)</script>" onclick="alert(1)'
    real, fresh, holdout = (
        customers(200, seed).replace({"plan": {"pro": attack}}).rename(columns={"age": attack})
        for seed in range(3)
    )
    real, fresh, holdout = (
        rows.assign(**{attack: rows["spend"] // 5 + rows[attack] % 2})
        for rows in (real, fresh, holdout)
    )
    metadata = Metadata.load_from_dict(
        {"tables": {attack: describe(real).to_dict()["tables"]["t"]}}
    )
    synthetic = {attack: real, "x": fresh.assign(**{attack: 0})}
    result = compare(real, metadata, attack, synthetic=synthetic, holdout=holdout, verbose=False)
    result.notes.append(attack)
    result.save_html(tmp_path / "page.html")
    for page in [(tmp_path / "page.html").read_text(encoding="utf-8"), result._repr_html_()]:
        assert page.count(html.escape(attack)) > 5
        assert not re.search("</?script|onclick=[\"']", page)
    assert result.plot_column(attack).layout.title.text.startswith("&lt;/script&gt;")


@pytest.mark.parametrize(
    ("n_floats", "seconds", "note"),
    [(1, 1, "time limit of 1 s."), (2**28, 300, "memory limit of 1,800 MB.")],
)
def test_a_synthesizer_is_stopped_at_a_limit(n_floats, seconds, note):
    class Slow(GaussianCopulaSynthesizer):
        def fit(self, data):
            self.hoard = np.ones(n_floats)
            time.sleep(600)

    limits = {"time_limit": seconds, "memory_limit_mb": 1_800}
    scores = compare(TABLE, METADATA, None, [Slow], verbose=False, **limits).to_frame()
    assert scores["Note"]["Slow"] == f"Stopped at the {note}"


@pytest.mark.usefixtures("run_here")
def test_a_synthesizer_that_fails_or_overruns_costs_only_its_own_row():
    class Failing(GaussianCopulaSynthesizer):
        def fit(self, data):
            raise RuntimeError("no luck")

    class Garbling(GaussianCopulaSynthesizer):
        def sample(self, num_rows):
            return {"t": TABLE.assign(age="old")}

    trbd, tvae = TRBDSynthesizer(METADATA, epochs=10**6), TVAESynthesizer(METADATA, epochs=10**6)
    contenders = [trbd, tvae, Failing, Garbling]
    scores = compare(TABLE, METADATA, "spend", contenders, time_limit=1, verbose=False).to_frame()
    assert scores["Note"]["Failing"] == "Failed: RuntimeError. no luck"
    assert scores["Note"]["Garbling"].startswith(
        "Its rows cannot be scored. Cannot use column 'age'"
    )
    assert "of 1000000 epochs" in scores["Note"]["TVAE"]
    assert "shortened" in scores["Note"]["TRBD"]
    assert scores["R2"].notna().tolist() == [True] * 3 + [False] * 2
    assert scores.loc["TRBD", ["Fit Seconds", "Sample Seconds"]].gt(0).all()
    assert not trbd.get_info()["is_fit"]


def test_the_default_synthesizers_and_sgn_can_be_built_with_a_target(monkeypatch):
    jobs = []
    monkeypatch.setattr(
        "sdv_bitshift.comparison.contenders.run_limited", lambda job, _: jobs.append(job) or Run()
    )
    for synthesizers in (None, ["SGNSynthesizer"]):
        compare(TABLE, METADATA, "spend", synthesizers, learner="linear", verbose=False)
    assert [getattr(job.synthesizer, "target", None) for job in jobs] == [None] * 4 + ["spend"]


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
    assert "Peak MB" in run.stdout
    assert "no scores" not in run.stdout


def test_splits_by_time_and_by_group():
    table = TABLE.assign(joined=TABLE["joined"].dt.strftime("%d/%m/%Y"))
    columns = METADATA.tables["t"].columns
    before, after = split(table, columns, 0.25, "joined", None, 0)
    early, late = (pd.to_datetime(rows["joined"], dayfirst=True) for rows in (before, after))
    assert early.max() < late.min()
    kept, held_out = split(table, columns, 0.25, None, "age", 0)
    assert set(kept["age"]).isdisjoint(held_out["age"])
    assert [len(after), len(held_out)] == pytest.approx([150, 150], abs=15)


def test_one_persons_rows_stay_together():
    table = TABLE.assign(who=np.arange(600) // 3)
    kept, held_out = split(
        table, describe(table, who="id").tables["t"].columns, 0.25, None, None, 0
    )
    assert set(kept["who"]).isdisjoint(held_out["who"])
    assert len(held_out) == 150


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "nobody"}, "nobody"),
        ({"holdout": 1.5}, "holdout"),
        ({"time_column": "nobody"}, "nobody"),
        ({"synthesizers": ["Oracle"]}, "Oracle"),
        ({"synthetic": {"x": TABLE[["age"]]}}, "lacks"),
        ({"public_columns": ["nobody"]}, "nobody"),
        ({"time_limit": 0}, "time_limit"),
    ],
)
def test_bad_input_is_refused_before_any_fit(options, message, monkeypatch):
    monkeypatch.setattr("sdv_bitshift.comparison.contenders.run_limited", None)
    with pytest.raises((ValueError, TypeError), match=message):
        compare(TABLE, METADATA, verbose=False, **options)
