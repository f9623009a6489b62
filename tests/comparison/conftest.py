import copy

import pytest

from sdv_bitshift.comparison import worker


@pytest.fixture
def run_here(monkeypatch):
    """Run synthesizers in this process, which saves each its imports."""
    for module in ["ctgan.synthesizers.ctgan", "ctgan.synthesizers.tvae", "deepecho.models.par"]:
        monkeypatch.setattr(f"{module}.tqdm", worker.tqdm)  # To undo the worker's own change.
    transformer = worker.DataTransformer
    monkeypatch.setattr(transformer, "_parallel_transform", transformer._parallel_transform)

    def run(job, megabytes):
        return worker.run_job(copy.deepcopy(job))

    monkeypatch.setattr("sdv_bitshift.comparison.contenders.run_limited", run)
