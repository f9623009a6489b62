import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kstest, norm
from tables import customers, fitted, sdtype_of

from sdv_bitshift.masked.denoiser import Denoiser
from sdv_bitshift.masked.heads import TargetChances
from sdv_bitshift.masked.network import Network
from sdv_bitshift.masked.objective import Objective
from sdv_bitshift.masked.plan import Plan, choose_order
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.optimizer import Optimizer
from sdv_bitshift.table.formats.reading import ColumnSpec
from sdv_bitshift.table.layout import learn_layout

CPU = Hardware(torch.device("cpu"), torch.float32)


def untrained(table, hardware=CPU):
    rng = np.random.default_rng(0)
    specs = {name: ColumnSpec(sdtype_of(table[name])) for name in table}
    layout, rows = learn_layout(table, specs, [], [], rng)
    plan = Plan(layout, choose_order(layout))
    network = Network.untrained(plan.feature_starts[-1], plan.prior_outputs(), 16, 1, hardware, rng)
    return plan, network, Objective(plan, rows.tallies, np.arange(len(table)), hardware)


def test_the_untrained_loss_is_the_entropy_of_the_marginal():
    _, network, objective = untrained(pd.DataFrame({"x": list("aabc") * 100}))
    batch = objective.batch(torch.arange(400), torch.Generator().manual_seed(0))
    batch.known[:], batch.weights[:] = 0, 1
    assert objective.loss(network, batch).item() == pytest.approx(1.5 * np.log(2))


def test_no_field_is_both_seen_and_predicted():
    plan, _, objective = untrained(customers(500))
    batch = objective.batch(torch.arange(2_000) % 500, torch.Generator().manual_seed(0))
    assert not (batch.known[:, plan.heads] * batch.weights).any()
    assert batch.known.any(dim=0).all()


def test_the_gradient_of_the_softmaxes_is_the_numerical_one():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(5, 3, dtype=torch.float64, generator=generator, requires_grad=True)
    heads, targets = torch.tensor([0, 0, 1, 1, 1]), torch.tensor([[0, 1, 1], [4, 2, 3]])
    assert torch.autograd.gradcheck(TargetChances.apply, (logits, heads, targets))


@pytest.mark.parametrize("depth", [1, 3])
def test_the_sampler_forecasts_what_the_network_was_trained_to(depth):
    plan, _, _ = untrained(pd.DataFrame({"x": list("aabc") * 100}))
    rng, cells = np.random.default_rng(0), np.arange(3.0)
    network = Network.untrained(plan.feature_starts[-1], plan.prior_outputs(), 16, depth, CPU, rng)
    weights = {name: rng.normal(0, 0.3, part.shape) for name, part in network.weights().items()}
    denoiser = Denoiser(plan, weights, CPU)
    denoiser.reveal(hidden := denoiser.blank(3), 0, cells)
    outputs = Network(weights, CPU)(torch.from_numpy(plan.features(0, cells)))
    torch.testing.assert_close(next(denoiser.forecasts(hidden, 0)).softmax, outputs.softmax(0))


def test_draws_follow_a_bump_that_is_narrower_than_a_class():
    plan, network, _ = untrained(pd.DataFrame({"x": np.random.default_rng(0).random(5_000)}))
    weights = network.weights()
    weights["read_out_bias"][-6:] = [20, -20, 0.3 / 2, 0, np.log(50), 0]
    denoiser, codec = Denoiser(plan, weights, CPU), plan.layout.codecs[0]
    uniforms, boosts = np.linspace(0, 1, 4_000), np.ones((1, len(codec.class_shares)))
    classes, positions = denoiser.draw(
        denoiser.forecasts(denoiser.blank(4_000), 0), 0, uniforms, boosts
    )
    ranks = codec.class_ranks[classes] + positions * np.diff(codec.class_ranks)[classes]
    assert kstest(norm.ppf(ranks), norm(0.3, 1 / 50 / 2**0.5).cdf).statistic < 0.005


def test_a_step_keeps_every_tensor_on_the_device_and_never_reads_one_back(monkeypatch):
    """The meta device has no values to read, and refuses to mix with tensors on the CPU."""
    monkeypatch.setattr("sdv_bitshift.nn.optimizer.adamw", lambda *args, **kwargs: None)
    table = customers(500).assign(tier=lambda rows: rows["plan"].str.upper())
    meta = Hardware(torch.device("meta"), torch.bfloat16)
    plan, network, objective = untrained(table, meta)
    loss = objective.loss(network, objective.batch(meta.tensor(np.arange(64)), None))
    Optimizer(list(network.parameters()), 0.1).step(loss, 0.1)
    assert plan.layout.links
    assert loss.device == meta.device


def test_a_model_from_bfloat16_hardware_samples_alike_in_float32(monkeypatch):
    table = customers(1_000)
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: Hardware(CPU.device, torch.bfloat16))
    synthesizer = fitted(table, epochs=10)
    first = synthesizer.sample(2_000)["t"]
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: CPU)
    synthesizer.reset_sampling()
    assert (synthesizer.sample(2_000)["t"]["plan"] == first["plan"]).mean() > 0.97


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_model_fitted_on_a_gpu_is_seeded_and_saves_for_a_cpu():
    import pickle

    table = customers(5_000).assign(tier=lambda rows: rows["plan"].str.upper())
    synthesizer = fitted(table)
    rows = synthesizer.sample(5_000)["t"]
    pd.testing.assert_frame_equal(fitted(table).sample(5_000)["t"], rows)
    pickled = pickle.dumps(synthesizer)
    assert b"torch" not in pickled
    loaded = pickle.loads(pickled)
    loaded.enable_gpu = False
    for sample in (rows, loaded.sample(5_000)["t"]):
        means = [part.groupby("plan")["spend"].mean() for part in (sample, table)]
        np.testing.assert_allclose(*means, rtol=0.1)
