import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import kstest, norm
from tables import customers, fitted, sdtype_of

from sdv_bitshift.masked.batches import Batches
from sdv_bitshift.masked.calibration import calibrate
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.corrections import Corrections
from sdv_bitshift.masked.heads import MixtureHead, TargetProbabilities
from sdv_bitshift.masked.loss import Loss
from sdv_bitshift.masked.network import GatedNetwork, Network
from sdv_bitshift.masked.order import choose_order
from sdv_bitshift.masked.oversampling import class_rates
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.proposal import Proposal
from sdv_bitshift.masked.sizing import choose_size
from sdv_bitshift.masked.temperature import fit_powers
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.optimizer import Optimizer
from sdv_bitshift.nn.training import Budget, gradients
from sdv_bitshift.table.formats.reading import ColumnSpec
from sdv_bitshift.table.learning import learn_layout

CPU = Hardware(torch.device("cpu"), torch.float32)


def untrained(table, hardware=CPU, depth=1):
    rng = np.random.default_rng(0)
    specs = {name: ColumnSpec(sdtype_of(table[name])) for name in table}
    layout, rows = learn_layout(table, specs, [], [], [], rng)
    plan = Plan(layout, choose_order(layout, rows), MixtureHead())
    n_features, prior = plan.n_features, plan.prior_outputs()
    network = Network.untrained(n_features, prior, 16, depth, hardware, rng)
    network.rows = rows
    return plan, network, Batches(plan, rows, np.arange(len(table)), np.arange(1), hardware, 0.6)


def scrambled(network):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.3, part.shape) for name, part in network.weights().items()}
    return Network(weights, network.activation, CPU)


def batch_knowing(plan, batches, n_rows, fields):
    known = torch.zeros(n_rows, len(plan.layout.fields) + 1, dtype=torch.bool)
    known[:, fields] = True
    return next(batches.masked(torch.arange(n_rows), known, n_rows))


def test_the_untrained_loss_of_each_row_is_the_surprise_of_its_value():
    plan, network, batches = untrained(pd.DataFrame({"x": list("aabc") * 100}))
    losses = Loss(plan, CPU)(network, batch_knowing(plan, batches, 4, []))
    np.testing.assert_allclose(losses.detach(), np.log([2, 2, 4, 4]), rtol=1e-5)


def test_a_gated_network_is_saved_as_a_plain_one_that_computes_the_same():
    plan, network, batches = untrained(customers(300))
    gated = GatedNetwork(scrambled(network).weights(), network.activation, CPU)
    for name in ("embedding_gates", "read_out_gates"):
        gated.layers[name].data.uniform_(generator=torch.Generator().manual_seed(0))
    plain = Network(gated.weights(), gated.activation, CPU)
    features = batch_knowing(plan, batches, 50, [0, 1]).features
    assert plain.weights().keys() == network.weights().keys()
    torch.testing.assert_close(plain(features), gated(features))


def test_the_tail_of_a_narrow_gaussian_does_not_blow_up_the_gradient():
    plan, network, batches = untrained(pd.DataFrame({"x": np.random.default_rng(0).random(3_000)}))
    batch = batch_knowing(plan, batches, 3_000, [])
    # Both weights dwarf the softmax's, and both lie at the middle with a deviation of 0.05.
    network.layers["read_out_bias"].data[-6:] = torch.tensor([8, 8, 0, 0, 2.6, 2.6])
    found = gradients(network, Loss(plan, CPU)(network, batch))
    assert found["read_out_bias"].abs().max() < 50


def test_a_number_comes_after_the_categories_that_explain_it():
    rng = np.random.default_rng(0)
    services = pd.DataFrame(rng.random((1_000, 3)) < 0.5, columns=["tv", "phone", "web"])
    bill = services @ [30, 20, 15] + rng.normal(0, 6, 1_000)
    plan = untrained(services.astype(str).assign(bill=bill, age=rng.normal(size=1_000)))[0]
    order = [plan.layout.names[field] for field in plan.order]
    assert (order[0], order[-1]) == ("age", "bill")


def test_no_field_is_both_seen_and_predicted():
    plan, _, batches = untrained(customers(500))
    batch = next(batches.training(2_000, np.random.default_rng(0)))
    known = batch.features[:, plan.feature_starts[:-1]]
    assert not (known[:, plan.heads] * batch.weights.T).any()
    assert known.any(dim=0).all()


def test_a_row_that_is_imputed_neither_shows_nor_predicts_its_gaps():
    table = customers(500)[["age", "discount"]]
    plan, _, batches = untrained(table)
    seen, masked = (batch_knowing(plan, batches, 500, fields) for fields in ([1, -1], [-1]))
    assert seen.features[:, plan.feature_starts[1]].tolist() == table["discount"].notna().tolist()
    assert (masked.weights[plan.heads.index(1)] > 0).tolist() == table["discount"].notna().tolist()


def test_link_priors_are_the_counts_given_the_known_columns():
    town = np.repeat(range(4), [100, 300, 200, 400])
    table = pd.DataFrame({"town": town, "state": town // 2}).astype(str)
    plan, _, batches = untrained(table.assign(x=np.random.default_rng(0).random(1_000)))

    def priors(fields):
        return batch_knowing(plan, batches, 1_000, fields).link_logits.softmax(0).T[[0, -1]]

    np.testing.assert_allclose(priors([]), [[0.1, 0.3, 0.2, 0.4]] * 2, atol=0.002)
    np.testing.assert_allclose(priors([1]), [[0.25, 0.75, 0, 0], [0, 0, 1 / 3, 2 / 3]], atol=0.002)
    np.testing.assert_allclose(priors([0, 2]), [[1, 0, 0, 0], [0, 0, 0, 1]], atol=0.002)


def test_oversampling_shows_a_rare_class_more_often_but_pulls_no_share_away():
    is_rare = np.arange(10_000) < 50
    other = is_rare | (np.random.default_rng(0).random(10_000) < 0.1)
    plan, network, batches = untrained(pd.DataFrame({"rare": is_rare, "other": other}))
    assert class_rates(plan).round(6).tolist() == [1, 6, 1, 1]
    batch = next(batches.training(200_000, np.random.default_rng(0)))
    assert (batch.targets[0] == 1).float().mean() == pytest.approx(300 / 10_250, rel=0.01)
    # With nothing known, the true shares are the best answer, so the gradient vanishes there.
    rows = torch.arange(10_000).repeat_interleave(torch.tensor(1 + 5 * is_rare))
    known = torch.zeros(len(rows), 3, dtype=torch.bool)

    def pull(oversampled):
        batch = next(batches.masked(rows, known, len(rows), oversampled=oversampled))
        return gradients(network, Loss(plan, CPU)(network, batch))["read_out_bias"].abs().max()

    assert pull(True) < 1e-4 < 5e-3 < pull(False)


def test_calibration_gives_a_wrong_network_the_real_shares():
    table = customers(2_000)[["plan", "active"]]
    plan, network, batches = untrained(table)
    conditionals, rng = Conditionals(plan, scrambled(network), CPU), np.random.default_rng(0)

    def error(corrections):
        proposal = Proposal(conditionals, corrections, {}, 50_000, rng)
        for field in proposal.turns():
            proposal.unmask(field)
        rows = plan.layout.write(proposal.cells)
        shares = [[part[c].value_counts(normalize=True) for part in (rows, table)] for c in table]
        return max((made - real).abs().max() for made, real in shares)

    calibrated = calibrate(conditionals, network.rows, np.full(2, 1.5), batches.class_counts, rng)
    uncalibrated = Corrections(np.ones(2), [np.ones(3), np.ones(2)], [], [])
    assert error(calibrated) < 0.01 < 0.1 < error(uncalibrated)


def test_calibration_gives_back_an_effect_that_the_network_lacks_and_adds_no_other():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=6_000), "a": rng.random(6_000) < 0.1})
    table["b"] = rng.random(6_000) < np.where(table["a"], 0.4, 0.1)
    plan, network, batches = untrained(table)
    conditionals = Conditionals(plan, network, CPU)
    corrections = calibrate(conditionals, network.rows, np.ones(3), batches.class_counts, rng)
    proposal = Proposal(conditionals, corrections, {}, 50_000, rng)
    for field in proposal.turns():
        proposal.unmask(field)
    rates = [rows.groupby("a")["b"].mean() for rows in (plan.layout.write(proposal.cells), table)]
    np.testing.assert_allclose(*rates, rtol=0.15)
    assert [sorted(effect.fields) for effect in corrections.effects] == [[1, 2]]


def test_calibration_keeps_an_absent_pair_apart_whatever_the_network_says():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 3, (3_000, 2)), columns=["a", "b"]).astype(str)
    table = table[(table["a"] != "0") | (table["b"] != "0")].assign(x=lambda t: rng.random(len(t)))
    plan, network, batches = untrained(table)
    conditionals = Conditionals(plan, network, CPU)
    corrections = calibrate(conditionals, network.rows, np.ones(3), batches.class_counts, rng)
    for given in ({}, {0: np.zeros(20_000)}, {1: np.zeros(20_000)}):
        proposal = Proposal(conditionals, corrections, given, 20_000, rng)
        for field in proposal.turns():
            proposal.unmask(field)
        assert (proposal.cells[:2] == 0).all(axis=0).mean() < 0.001


@pytest.mark.parametrize(("slope", "power"), [(0.7, 1 / 0.7), (1.5, 1 / 1.5)])
def test_the_temperature_undoes_a_head_that_is_too_unsure_or_too_sure(slope, power):
    rng = np.random.default_rng(0)
    first = rng.random(8_000) < 0.5
    table = pd.DataFrame({"a": first, "b": first == (rng.random(8_000) < 0.8)})
    plan, network, _ = untrained(table)
    weights, bit = network.weights(), plan.feature_starts[0] + 1
    for name in ("embedding", "start", "blocks"):
        weights[name][:] = 0
    weights["embedding"][bit, 0], weights["read_out"][3, 0] = 1, slope * np.log(4)
    powers = fit_powers(Conditionals(plan, network, CPU), network.rows, np.arange(8_000))
    assert powers[1] == pytest.approx(power, rel=0.15)


def test_the_gradient_of_the_softmaxes_is_the_numerical_one():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(5, 3, dtype=torch.float64, generator=generator, requires_grad=True)
    heads, targets = torch.tensor([0, 0, 1, 1, 1]), torch.tensor([[0, 1, 1], [4, 2, 3]])
    starts = torch.tensor([0, 2])
    assert torch.autograd.gradcheck(TargetProbabilities.apply, (logits, heads, starts, targets))


@pytest.mark.parametrize("depth", [1, 3])
def test_the_folded_read_out_gives_what_the_network_was_trained_to(depth):
    plan, network, _ = untrained(pd.DataFrame({"x": list("aabc") * 100}), depth=depth)
    network, cells = scrambled(network), np.arange(3.0)
    conditionals = Conditionals(plan, network, CPU)
    conditionals.reveal(hidden := conditionals.blank(3), 0, cells)
    outputs = network(torch.from_numpy(np.pad(plan.features(0, cells), ((0, 0), (0, 1)))))
    softmax = conditionals.distributions(hidden, 0).of_chunk(0).softmax
    torch.testing.assert_close(softmax, outputs.softmax(0))


def test_draws_follow_a_component_that_is_narrower_than_a_class():
    plan, network, _ = untrained(pd.DataFrame({"x": np.random.default_rng(0).random(5_000)}))
    network.weights()["read_out_bias"][-6:] = [20, -20, 0.3 / 2, 0, np.log(50), 0]
    conditionals, codec = Conditionals(plan, network, CPU), plan.layout.codecs[0]
    uniforms, factors = np.linspace(0, 1, 4_000), np.ones((1, len(codec.class_shares)))
    distributions = conditionals.distributions(conditionals.blank(4_000), 0)
    classes, positions = conditionals.draw(distributions, 0, uniforms, factors)
    ranks = codec.class_ranks[classes] + positions * np.diff(codec.class_ranks)[classes]
    assert kstest(norm.ppf(ranks), norm(0.3, 1 / 50 / 2**0.5).cdf).statistic < 0.005


def test_a_step_keeps_every_tensor_on_the_device_and_never_reads_one_back():
    """The meta device has no values to read, and refuses to mix with tensors on the CPU."""
    table = customers(500).assign(tier=lambda rows: rows["plan"].str.upper())
    meta = Hardware(torch.device("meta"), torch.bfloat16)
    plan, network, batches = untrained(table, meta)
    rows, known = meta.tensor(np.arange(64)), batches._draw_known(64, None)
    losses = Loss(plan, meta)(network, next(batches.masked(rows, known, 64, oversampled=True)))
    Optimizer(network, 0.1).step(gradients(network, losses), 0.1)
    assert plan.layout.combinations
    assert (losses.device, losses.shape) == (meta.device, (64,))


def test_a_model_from_bfloat16_hardware_samples_alike_in_float32(monkeypatch):
    table = customers(1_000)
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: Hardware(CPU.device, torch.bfloat16))
    synthesizer = fitted(table, epochs=10)
    first = synthesizer.sample(2_000)["t"]
    monkeypatch.setattr(Hardware, "choose", lambda enable_gpu: CPU)
    synthesizer.reset_sampling()
    assert (synthesizer.sample(2_000)["t"]["plan"] == first["plan"]).mean() > 0.97


def test_a_narrow_table_gets_less_weight_decay_unless_it_has_many_categories():
    def decay(n_categories):
        rng = np.random.default_rng(0)
        kinds = rng.integers(0, n_categories, 3_000).astype(str).astype(object)
        plan = untrained(pd.DataFrame({"kind": kinds, "x": rng.random(3_000)}))[0]
        return choose_size(plan, Budget(None, None, np.inf)).schedule.weight_decay

    assert 0 < 4 * decay(3) < decay(120)


def test_an_order_does_not_bend_the_shares_of_its_columns():
    pairs = np.sort(np.random.default_rng(0).integers(0, 30, (4_000, 2)))
    table = pd.DataFrame(pairs, columns=["low", "high"])
    # After so few steps, only the calibration knows of the order.
    sampled = fitted(table, steps=10).sample(20_000)["t"]
    assert (sampled["low"] <= sampled["high"]).all()
    np.testing.assert_allclose(sampled.mean(), table.mean(), atol=0.2)


def test_threads_that_share_the_chunks_draw_the_rows_that_one_would(monkeypatch):
    synthesizer, parts = fitted(customers(500), steps=10), []
    monkeypatch.setattr(Hardware, "chunk_rows", lambda *_: 256)
    try:
        for n_threads in (1, 3):
            torch.set_num_threads(n_threads)
            parts.append(pickle.loads(pickle.dumps(synthesizer)).sample(3_000)["t"])
            assert torch.get_num_threads() == n_threads
    finally:
        torch.set_num_threads(1)
    pd.testing.assert_frame_equal(*parts)
