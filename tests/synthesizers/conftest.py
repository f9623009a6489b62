from functools import partial

import pytest
from tables import fitted

from sdv_bitshift import TRBDSynthesizer

RECIPES = {
    "TRBD": {"cls": TRBDSynthesizer},
    "TRBD without rules": {"cls": TRBDSynthesizer, "learn_rules": False},
}


@pytest.fixture(params=RECIPES, scope="session")
def fit(request):
    """A brief fit by each synthesizer and recipe. The contract must hold for all of them."""
    return partial(fitted, epochs=2, **RECIPES[request.param])
