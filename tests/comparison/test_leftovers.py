"""A comparison leaves no process, no real row and no broken page behind."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from tables import customers, describe

from sdv_bitshift import TSTRReport, compare
from sdv_bitshift.comparison.running import Run

SCRIPT = """
import os, time
from tables import customers, describe
from sdv_bitshift import compare

class Endless:
    def fit(self, data):
        with open("pipe", "w") as pipe:
            pipe.write(str(os.getpid()))
        time.sleep(600)

    sample = None

compare(customers(100), describe(customers(100)), synthesizers=[Endless()], verbose=False)
"""


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="The test waits on a named pipe.")
def test_the_worker_ends_with_a_killed_parent_and_no_rows_are_left(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": paths}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment) as parent:
        worker = psutil.Process(int((tmp_path / "pipe").read_text()))
        parent.kill()
    psutil.wait_procs([worker], timeout=5)
    # Where nothing reaps orphans, an ended process stays listed.
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_page_shows_no_rare_value_and_survives_a_failed_save(tmp_path, monkeypatch):
    table = customers(400).assign(
        notes=[f"Rang about invoice, twice {n} times" for n in range(400)],
        code=[f"RARE{n}" for n in range(400)],
        who=np.arange(400).clip(29),
    )
    table.loc[:29, ["plan", "spend"]] = "RARE plan", 987_654.0  # All of one customer.
    result = compare(
        table,
        describe(table, who="id"),
        synthetic={"x": table},
        holdout=table[:0:-2].assign(age=1),
        verbose=False,
    )
    result.save_html(path := tmp_path / "page.html")
    page = path.read_text(encoding="utf-8")
    assert "plus" in page
    assert "Rang about" not in page
    assert "RARE" not in page
    assert "987" not in re.sub("<style>.*</style>|[xy]=.[0-9.]+", "", page, flags=re.S)
    assert max(map(float, result.plot_column("spend").layout.xaxis.ticktext)) < 1_000

    def fill_disk(self, text, encoding):
        self.write_bytes(b"<!doc")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_disk)
    with pytest.raises(OSError, match="No space"):
        result.save_html(path)
    assert path.read_text(encoding="utf-8") == page
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore:These classes have too few")
def test_a_report_names_no_rare_class():
    table = customers(600)
    table.loc[[0, 1, 500], "plan"] = "RARE"
    report = TSTRReport("plan")
    report.generate(table[:300], table[:300], describe(table), table[300:], verbose=False)
    assert "(rare class" in report.get_info()["notes"][0]
    assert b"RARE" not in pickle.dumps(report)


def test_public_columns_reach_our_synthesizers(monkeypatch):
    def run(job, megabytes):
        return Run(note=str(job.synthesizer.public_columns))

    monkeypatch.setattr("sdv_bitshift.comparison.contenders.run_limited", run)
    table = customers(200)
    result = compare(
        table, describe(table), None, ["TRBDSynthesizer"], public_columns=["plan"], verbose=False
    )
    assert result.to_frame()["Note"]["TRBD"] == "['plan']"
