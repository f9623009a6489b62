import time

import pytest
import torch
from torch import nn

from sdv_bitshift.nn.optimizer import Optimizer
from sdv_bitshift.nn.training import Schedule, train


def run(batch_loss, held_out_loss, schedule):
    network = nn.ParameterList([torch.zeros(1)])

    def exam_losses(network):
        return batch_loss(network), held_out_loss(network)

    checks = train(network, batch_loss, exam_losses, schedule, verbose=False)
    return network[0].item(), checks


def towards(goal):
    return lambda network: (network[0] - goal).square().sum()


def test_training_stops_and_keeps_the_best_weights_when_held_out_loss_turns():
    weight, checks = run(towards(5), towards(0.5), Schedule(5_000, 10, True, 0))
    assert weight == pytest.approx(0.5, abs=0.03)
    assert checks[-1, 0] < 500


def test_training_goes_on_through_a_rise_that_the_training_rows_share():
    network = nn.ParameterList([torch.zeros(1)])
    losses = iter(torch.tensor([2.0, 1.0] + [1.1] * 15 + [0.5] * 3))
    schedule = Schedule(200, 10, True, 0)
    checks = train(network, towards(1), lambda _: [next(losses)] * 2, schedule, verbose=False)
    assert checks[-1].tolist() == [200, 0.5, 0.5]


def test_the_result_is_not_blurred_by_earlier_weights():
    goals = iter(torch.linspace(0, 1, 1_000).clamp(max=0.9))
    schedule = Schedule(1_000, 1_000, False, 0, rate=0.02)
    network = nn.ParameterList([torch.zeros(1)])
    exam = lambda network: [towards(0.9)(network)] * 2  # noqa: E731
    train(network, lambda network: towards(next(goals))(network), exam, schedule, verbose=False)
    assert network[0].item() == pytest.approx(0.9, abs=0.025)


def test_a_past_deadline_ends_training_after_one_step():
    _, checks = run(
        towards(1), towards(1), Schedule(5_000, 10, False, 0, deadline=time.monotonic() - 1)
    )
    assert checks[:, 0].tolist() == [1]


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="diverged"):
        run(towards(float("nan")), towards(0), Schedule(100, 10, True, 0))


def test_a_muon_step_moves_equally_far_in_every_direction():
    generator = torch.Generator().manual_seed(0)
    stack = torch.zeros(2, 16, 8, requires_grad=True)
    gradient = torch.randn(2, 16, 8, generator=generator) * torch.logspace(0, 1, 8)
    bias = torch.zeros(1, requires_grad=True)
    Optimizer([stack, bias], 0).step((stack * gradient).sum() + bias.sum(), 1.0)
    strengths = torch.linalg.svdvals(stack.detach())
    assert strengths.max() / strengths.min() < 2
    assert (stack * gradient).sum() < 0
