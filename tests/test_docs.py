"""The examples in docstrings are true."""

import doctest
import pkgutil
from importlib import import_module

import sdv_bitshift


def test_docstring_examples():
    names = [
        module.name for module in pkgutil.walk_packages(sdv_bitshift.__path__, "sdv_bitshift.")
    ]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0
