"""What somebody who has a saved model can compute: its likelihood of any row."""

import numpy as np
import torch
from sklearn.metrics import roc_auc_score, roc_curve

from sdv_bitshift.masked.distribution import class_probabilities
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.table.codes import find_indices

FLOOR = 1e-5


def cells_of(layout, table):
    cells = np.full((len(layout.fields), len(table)), np.nan)
    for field, column in enumerate(layout.columns):
        cells[field] = column.format.read(table[column.name])
    for field in layout.derived:
        cells[field] = layout.derive(field, cells)
    for field, combination in layout.combinations.items():
        columns = combination.link.columns
        cells[field] = combination.link.match(cells[columns], list(range(len(columns))))[1]
    return cells


@torch.no_grad()
def log_likelihoods(model, table):
    """Of each field's class given the earlier fields, and of a category within its class."""
    layout, conditionals = model.layout, model.conditionals(Hardware.choose(enable_gpu=False))
    cells, states = cells_of(layout, table), conditionals.blank(len(table))
    totals, rows = np.zeros(len(table)), np.arange(len(table))
    for field in model.order:
        codec, classes = layout.codecs[field], layout.codecs[field].classes(cells[field])
        odds = class_probabilities(conditionals.distributions(states, field)).numpy()
        odds = odds ** model.corrections.powers[field] * model.corrections.class_factors[field]
        odds = odds * (codec.class_shares if field in layout.combinations else 1)
        own = odds[rows, classes] / odds.sum(axis=1) * (classes >= 0)
        if field in layout.categories:
            shares = codec.weights / codec.weights.sum() / codec.class_shares[codec.class_of_value]
            own *= shares[find_indices(codec.values, cells[field])]
        for equation in layout.equations:
            if equation.columns[-1] == field and layout.solves(equation, field):
                own[
                    ~np.isnan(equation.solve(cells[equation.columns], -1 % len(equation.columns)))
                ] = 1
        totals += np.log(own + FLOOR)
        for revealed in conditionals.plan.revealed_with(field):
            conditionals.reveal(states, revealed, cells[revealed])
    return totals


def likelihood_attack(model, members, others):
    """The AUROC, and the share of members that are caught while 1% of the others are accused."""
    is_member = np.repeat([1, 0], [len(members), len(others)])
    scores = np.concatenate([log_likelihoods(model, rows) for rows in (members, others)])
    return roc_auc_score(is_member, scores), np.interp(0.01, *roc_curve(is_member, scores)[:2])
