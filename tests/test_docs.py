"""The examples in docstrings are true."""

import doctest
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import sdv_bitshift


def test_docstring_examples():
    names = [
        module.name for module in pkgutil.walk_packages(sdv_bitshift.__path__, "sdv_bitshift.")
    ]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0


@pytest.mark.filterwarnings("ignore:Trained on real rows")
def test_the_pitfalls_happen():
    page = Path(__file__).parents[1] / "docs" / "pitfalls.md"
    result = doctest.testfile(str(page), module_relative=False)
    assert result.attempted > 5
    assert result.failed == 0
