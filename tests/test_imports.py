"""The hosts load our entry points as they import, so each starting point needs a new process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
STARTS = [
    "import sdv",
    "import rdt",
    "import sdmetrics",
    "import ctgan",
    "from sdv_bitshift import TRBDSynthesizer",
    "from sdv_bitshift import ResBitEncoder",
    "from sdv_bitshift import detect_metadata",
    "import sdv_bitshift.synthesizers.trbd",
    "import sdv_bitshift.transformers.resbit",
    f"import pickle, pathlib; pickle.loads(pathlib.Path({str(FIXTURES / 'trbd-1.pkl')!r}).read_bytes())",
    f"import pickle, pathlib; pickle.loads(pathlib.Path({str(FIXTURES / 'encoder-1.pkl')!r}).read_bytes())",
]
CHECK = """
import rdt.transformers, sdv.single_table, sdv_bitshift
assert sdv.single_table.TRBDSynthesizer is sdv_bitshift.TRBDSynthesizer
assert rdt.transformers.ResBitEncoder is sdv_bitshift.ResBitEncoder
"""


def errors_of(code):
    run = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True
    )
    return run.stderr if run.returncode else ""


def test_every_import_order_registers_the_classes():
    with ThreadPoolExecutor(2) as pool:
        errors = dict(zip(STARTS, pool.map(errors_of, [s + CHECK for s in STARTS]), strict=True))
    assert errors == dict.fromkeys(STARTS, "")


def test_the_encoder_needs_neither_sdv_nor_torch():
    code = "import sys, rdt; rdt.transformers.ResBitEncoder; assert not {'sdv', 'torch'} & {*sys.modules}"
    assert errors_of(code) == ""
