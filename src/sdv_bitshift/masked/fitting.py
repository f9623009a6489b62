"""Train the network, and calibrate it."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from sdv_bitshift.masked.batches import Batches
from sdv_bitshift.masked.calibration import calibrate
from sdv_bitshift.masked.conditionals import Conditionals
from sdv_bitshift.masked.loss import Loss
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.masked.network import GatedNetwork, Network
from sdv_bitshift.masked.order import choose_order
from sdv_bitshift.masked.plan import Plan
from sdv_bitshift.masked.sizing import choose_mixture, choose_size
from sdv_bitshift.masked.temperature import fit_powers
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.nn.training import MAX_TRAINING_FEATURES, Budget, split_rows, train
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.layout import Layout


def fit_model(
    layout: Layout,
    table: RealRows,
    budget: Budget,
    hardware: Hardware,
    rng: np.random.Generator,
    *,
    verbose: bool,
    leading: Collection[int] = (),
) -> MaskedModel:
    plan = Plan(layout, choose_order(layout, table, leading), choose_mixture(layout))
    size, n_features = choose_size(plan, budget), plan.n_features
    max_rows = min(MAX_TRAINING_FEATURES // n_features, size.schedule.steps * size.batch_size)
    held_out, training = split_rows(table.identities.groups, max_rows, rng)

    with hardware.isolated(training=True):
        batches = Batches(plan, table, training, held_out, hardware, size.next_weight)
        loss, prior = Loss(plan, hardware), plan.prior_outputs()
        network = GatedNetwork.untrained(n_features, prior, size.width, size.depth, hardware, rng)
        endless, fixed = batches.training(size.batch_size, rng), batches.validation(rng)

        def batch_losses(network: Network) -> Tensor:
            return loss(network, next(endless))

        def validation_losses(network: Network) -> tuple[Tensor, Tensor]:
            seen, unseen = (torch.cat([loss(network, batch) for batch in part]) for part in fixed)
            return seen, unseen

        checks = train(network, batch_losses, validation_losses, size.schedule, verbose=verbose)

    with hardware.isolated(training=False):
        trained = Network(network.weights(), network.activation, hardware)
        conditionals = Conditionals(plan, trained, hardware)
        powers = fit_powers(conditionals, table, held_out)
        corrections = calibrate(conditionals, table, powers, batches.class_counts, rng)
    return MaskedModel(
        layout=layout,
        order=plan.order,
        weights=trained.weights(),
        activation=network.activation,
        mixture=plan.mixture,
        corrections=corrections,
        losses=checks / [size.steps_per_epoch, 1, 1],
    )
