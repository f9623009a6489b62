"""A comparison leaves no process, no real row and no broken page behind."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from tables import customers, describe

from sdv_bitshift import compare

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
    )
    result = compare(
        table,
        describe(table),
        synthetic={"x": table},
        holdout=table[:0:-2].assign(age=1),
        verbose=False,
    )
    result.save_html(path := tmp_path / "page.html")
    page = path.read_text(encoding="utf-8")
    assert "plus" in page
    assert "Rang about" not in page
    assert "RARE" not in page

    def fill_disk(self, text, encoding):
        self.write_bytes(b"<!doc")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_disk)
    with pytest.raises(OSError, match="No space"):
        result.save_html(path)
    assert path.read_text(encoding="utf-8") == page
    assert list(tmp_path.iterdir()) == [path]
