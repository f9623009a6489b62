"""The hosts load our entry points as they import, so each starting point needs a new process."""

import ast
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
STARTS = [
    "import sdv",
    "import rdt",
    "import sdmetrics",
    "import ctgan",
    "from sdv_bitshift import TRBDSynthesizer",
    "from sdv_bitshift import SGNSynthesizer",
    "from sdv_bitshift import TRBDMultiTableSynthesizer",
    "from sdv_bitshift import TRBDSequentialSynthesizer",
    "from sdv_bitshift import ResBitEncoder",
    "from sdv_bitshift import TSTRReport",
    "from sdv_bitshift import PrivacyReport",
    "from sdv_bitshift import compare",
    "import sdv_bitshift.reports.tstr",
    "import pathlib, pickle; pickle.loads(pathlib.Path('report-1.pkl').read_bytes())",
    "from sdv_bitshift import detect_metadata",
    "import sdv_bitshift.synthesizers.trbd",
    "import sdv_bitshift.transformers.resbit",
    "import pathlib, pickle; pickle.loads(pathlib.Path('trbd-1.pkl').read_bytes())",
    "import pathlib, pickle; pickle.loads(pathlib.Path('encoder-1.pkl').read_bytes())",
    "from sdv.utils import load_synthesizer; load_synthesizer('trbd-1.pkl')",
]
FRESH = f"""
import os, sys, warnings
assert {{"sdv", "rdt", "sdmetrics", "sdv_bitshift"}}.isdisjoint(sys.modules)
warnings.simplefilter("error")
os.chdir({str(FIXTURES)!r})
"""
CHECK = """
import rdt.transformers, sdmetrics.reports, sdv.multi_table, sdv.sequential, sdv.single_table
import sdv_bitshift
assert sdmetrics.reports.PrivacyReport is sdv_bitshift.PrivacyReport
assert sdmetrics.reports.TSTRReport is sdv_bitshift.TSTRReport
assert sdv.single_table.TRBDSynthesizer is sdv_bitshift.TRBDSynthesizer
assert sdv.single_table.SGNSynthesizer is sdv_bitshift.SGNSynthesizer
assert sdv.multi_table.TRBDMultiTableSynthesizer is sdv_bitshift.TRBDMultiTableSynthesizer
assert sdv.sequential.TRBDSequentialSynthesizer is sdv_bitshift.TRBDSequentialSynthesizer
assert rdt.transformers.ResBitEncoder is sdv_bitshift.ResBitEncoder
"""


def test_every_import_order_registers_the_classes():
    # Each process starts with what our hosts import, which is most of the time.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "pandas", "scipy.stats", "sklearn.ensemble"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        runs = {start: pool.submit(exec, FRESH + start + CHECK, {}) for start in STARTS}
    assert {start: run.exception() for start, run in runs.items()} == dict.fromkeys(STARTS)


def test_the_encoder_needs_neither_sdv_nor_torch():
    code = "import sys, rdt; rdt.transformers.ResBitEncoder"
    code += "; assert not {'sdv', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_only_one_package_touches_the_private_names_of_sdv():
    """The encoder and the report fill in the hooks of their own hosts, and nothing more."""
    import sdv

    import sdv_bitshift

    def private_names(path):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        return {name for name in names if name.startswith("_") and not name.endswith("__")}

    files = ["single_table/base.py", "data_processing/data_processor.py", "cag/base.py"]
    of_sdv = set().union(*(private_names(Path(sdv.__file__).parent / file) for file in files))
    root = Path(sdv_bitshift.__file__).parent
    assert "_data_processor" in private_names(root / "synthesizers/host/view.py") & of_sdv
    for path in [*root.glob("synthesizers/*.py"), *root.glob("comparison/*.py")]:
        # SDV leaves ``_model`` to its subclasses.
        assert private_names(path) & of_sdv <= {"_model"}, path.name
