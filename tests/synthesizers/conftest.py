from functools import partial

import pytest
from tables import fitted

from sdv_bitshift import SGNSynthesizer, TRBDSynthesizer

RECIPES = {
    "TRBD": {"cls": TRBDSynthesizer},
    "TRBD paper": {"cls": TRBDSynthesizer, "recipe": "paper", "timesteps": 10, "width": 32},
    "SGN": {"cls": SGNSynthesizer},
    "SGN paper": {"cls": SGNSynthesizer, "recipe": "paper"},
}
# The paper's TRBD knows no column's shares until it has trained for minutes, and these fits are
# brief. Every other part of the contract holds for it.
UNTRAINED_SHARES = {"TRBD paper"}


@pytest.fixture(params=RECIPES, scope="session")
def recipe(request):
    return request.param


@pytest.fixture(scope="session")
def fit(recipe):
    """A brief fit by each synthesizer and recipe. The contract must hold for all of them."""
    return partial(fitted, epochs=2, **RECIPES[recipe])


@pytest.fixture
def keeps_shares(recipe):
    return recipe not in UNTRAINED_SHARES
