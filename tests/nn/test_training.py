import time

import numpy as np
import pytest
import torch

from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.module import Module
from sdv_bitshift.nn.optimizer import Optimizer
from sdv_bitshift.nn.training import Schedule, gradients, train

CPU = Hardware(torch.device("cpu"), torch.float32)


def scalar():
    return Module({"x": np.zeros(1)}, "relu", CPU)


def run(batch_loss, held_out_loss, schedule):
    network = scalar()

    def validation_losses(network):
        return batch_loss(network), held_out_loss(network)

    checks = train(network, batch_loss, validation_losses, schedule, verbose=False)
    return network.layers["x"].item(), checks


def towards(goal):
    return lambda network: (network.layers["x"] - goal).square().sum()


def test_training_stops_and_keeps_the_best_weights_when_held_out_loss_turns():
    weight, checks = run(towards(5), towards(0.5), Schedule(5_000, 10, True, 0))
    assert weight == pytest.approx(0.5, abs=0.03)
    assert checks[-1, 0] < 500


def test_training_goes_on_through_a_rise_that_the_training_rows_share():
    network = scalar()
    losses = iter(torch.tensor([2.0, 1.0] + [1.1] * 15 + [0.5] * 3))
    schedule = Schedule(200, 10, True, 0)
    checks = train(network, towards(1), lambda _: [next(losses)] * 2, schedule, verbose=False)
    assert checks[-1].tolist() == [200, 0.5, 0.5]


def test_the_result_is_not_blurred_by_earlier_weights():
    goals = iter(torch.linspace(0, 1, 1_000).clamp(max=0.9))
    schedule = Schedule(1_000, 1_000, False, 0, rate=0.02)
    network = scalar()
    train(
        network,
        lambda network: towards(next(goals))(network),
        lambda network: [towards(0.9)(network)] * 2,
        schedule,
        verbose=False,
    )
    assert network.layers["x"].item() == pytest.approx(0.9, abs=0.025)


def test_a_past_deadline_ends_training_after_one_step():
    _, checks = run(
        towards(1), towards(1), Schedule(5_000, 10, False, 0, deadline=time.monotonic() - 1)
    )
    assert checks[:, 0].tolist() == [1]


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="diverged"):
        run(towards(float("nan")), towards(0), Schedule(100, 10, True, 0))


def test_muon_and_decay_go_to_the_weights_that_are_named():
    class Named(Module):
        muon_names = ("stack",)

    shapes = {"stack": (2, 16, 8), "cube": (2, 16, 8), "idle": (3,), "idle_bias": (3, 3)}
    network = Named({name: np.ones(shape) for name, shape in shapes.items()}, "relu", CPU)
    slope = torch.randn(2, 16, 8, generator=torch.Generator().manual_seed(0))
    slope *= torch.logspace(0, 1, 8)
    losses = ((network.layers["stack"] + network.layers["cube"]) * slope).flatten()
    Optimizer(network, 0.2).step(gradients(network, losses), 1.0)
    stack, cube, idle, idle_bias = (torch.tensor(network.weights()[name]) for name in shapes)
    strengths = torch.linalg.svdvals(stack - 0.5)
    assert strengths.max() / strengths.min() < 2
    assert ((stack - 0.5) * slope).sum() < 0
    torch.testing.assert_close(cube - 0.5, -slope.sign(), atol=0.01, rtol=0)
    assert (idle.unique().tolist(), idle_bias.unique().tolist()) == ([0.5], [1])
