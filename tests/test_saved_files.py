"""Every saved file opens, and means what it meant when it was written."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fixtures.make import members
from fixtures.meaning import CPU, N_SAMPLED, load, outputs, shares
from sdv.sampling import Condition
from sdv.utils import load_synthesizer
from tables import strings_in

from sdv_bitshift.nn.device import Hardware

FIXTURES = Path(__file__).parent / "fixtures"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.pkl"))
VERSIONS = sorted({name[-1] for name in NAMES})


def record_of(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def assert_same_outputs(name, monkeypatch):
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: CPU)
    with torch.no_grad():
        found, recorded = outputs(load(FIXTURES / f"{name}.pkl")), record_of(name)["exact"]
    assert found.keys() == recorded.keys()
    for part, numbers in recorded.items():
        np.testing.assert_allclose(found[part], numbers, rtol=1e-3, atol=1e-4, err_msg=part)


@pytest.mark.parametrize("name", NAMES)
def test_fixed_inputs_give_the_recorded_outputs(name, monkeypatch):
    assert_same_outputs(name, monkeypatch)


@pytest.mark.parametrize(
    ("name", "function", "other"),
    [
        ("trbd-1", "torch.nn.functional.hardswish", torch.relu),
        ("trbd-1", "torch.Tensor.erf", torch.tanh),
        ("trbd-1", "numpy.arcsinh", np.tanh),
        ("paper-1", "torch.nn.functional.silu", torch.relu),
        ("sgn-1", "torch.Tensor.tanh", torch.sigmoid),
        ("images-1", "torch.nn.functional.silu", torch.relu),
    ],
)
def test_the_records_notice_a_change_of_meaning(name, function, other, monkeypatch):
    monkeypatch.setattr(function, lambda values: other(values))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_same_outputs(name, monkeypatch)


@pytest.mark.parametrize("name", [name for name in NAMES if record_of(name)["statistics"]])
def test_a_large_sample_has_the_recorded_statistics(name):
    synthesizer = load_synthesizer(FIXTURES / f"{name}.pkl")
    recorded = record_of(name)["statistics"]
    [rows] = synthesizer.sample(N_SAMPLED).values()
    rules = synthesizer.get_learned_rules()[["Rule", "Exceptions"]]
    assert rules.to_numpy().tolist() == recorded["rules"]
    assert rows.dtypes.astype(str).to_dict().items() >= recorded["dtypes"].items()
    # Two shares of 20,000 rows each differ with a standard error of at most 0.005.
    np.testing.assert_allclose(shares(rows, recorded["quartiles"]), recorded["shares"], atol=0.025)
    synthesizer.validate_constraints(rows)


@pytest.mark.parametrize("name", NAMES)
def test_saving_again_keeps_the_meaning_and_names_nothing_of_faker(name, monkeypatch):
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: CPU)
    saved = pickle.dumps(load(FIXTURES / f"{name}.pkl"))
    assert not any(text.startswith("faker.") for text in strings_in(saved))
    with torch.no_grad():
        assert outputs(pickle.loads(saved)) == outputs(load(FIXTURES / f"{name}.pkl"))


def test_a_file_says_which_activation_and_scales_its_weights_have(monkeypatch):
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: CPU)
    for change in (
        lambda model: model.update(activation="relu"),
        lambda model: model["mixture"].update(centre_scale=1),
        lambda model: model["layout"]["fields"][4]["codec"].update(spread=1),
    ):
        synthesizer = load(FIXTURES / "trbd-1.pkl")
        before, state = outputs(synthesizer), synthesizer.__getstate__()
        change(state["model"])
        synthesizer.__setstate__(state)
        assert outputs(synthesizer) != before


@pytest.mark.parametrize("version", VERSIONS)
def test_learned_rules_are_kept(version):
    synthesizer = load_synthesizer(FIXTURES / f"trbd-{version}.pkl")
    for rows in (
        synthesizer.sample(2_000)["orders"],
        synthesizer.sample_from_conditions([Condition({"gross": 80.0}, 500)])["orders"],
    ):
        assert (rows["town"].str[0] == rows["region"]).all()
        assert (rows["ordered"] <= rows["shipped"]).all()
        np.testing.assert_allclose(rows["net"] + rows["tax"], rows["gross"])
        assert (rows["tip"].notna() == rows["paid"]).all()
        assert pd.to_datetime(rows[["year", "month", "day"]]).notna().all()
        assert (rows["clock"] % 100 < 60).all()
        assert rows["fee"].str.fullmatch(r"\$\d+\.\d\d").all()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["constrained", "transformed"])
def test_keys_personal_data_conditions_and_refitting_work(name, version):
    synthesizer = load_synthesizer(FIXTURES / f"{name}-{version}.pkl")
    rows = synthesizer.sample_from_conditions([Condition({"plan": "pro"}, 200)])["t"]
    assert (rows["plan"] == "pro").all()
    assert rows["key"].is_unique
    assert rows["mail"].str.contains("@").all()
    assert rows["spend"].median() > 100
    synthesizer.epochs = 1
    synthesizer.fit(members(1_200))
    assert len(synthesizer.sample(5)["t"]) == 5


@pytest.mark.parametrize("version", VERSIONS)
def test_sgn_adapts(version):
    sgn = load_synthesizer(FIXTURES / f"sgn-{version}.pkl")
    rows = sgn.sample(100)["orders"]
    sgn.adapt(rows.assign(net=rows["net"] + 1_000))
    adapted = sgn.sample(500)["orders"]
    assert adapted["net"].median() > 1_000
    assert adapted["net"].corr(adapted["tax"]) > 0.5
