"""Describe each of thousands of categories, or combinations, by what the other columns do there."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.table.counts import MIN_IDENTITIES, Tally

# These three bound the time to learn profiles, and the inputs that each adds to the network.
PROFILE_WIDTH = 12
_MAX_INDICATORS = 24
_MAX_SUMMARIES = 400
_CAUTION = 2
"""The network trains on means that include the row itself, so it trusts them too much."""


def summary(tally: Tally, *, is_number: bool) -> csr_array:
    """A few numbers for each distinct value, ``(n_values, width)``, of unit variance over rows."""
    shares = tally.rows / tally.rows.sum()
    if is_number:
        missing = np.isnan(tally.values)
        scores = np.where(missing, 0, ndtri(shares.cumsum() - shares / 2))
        table = csr_array(np.column_stack([scores, np.abs(scores), missing]))
    else:
        commonest = np.argsort(-shares, kind="stable")[: min(_MAX_INDICATORS, len(shares) - 1)]
        indices = (commonest, np.arange(len(commonest)))
        table = csr_array((np.ones(len(commonest)), indices), shape=(len(shares), len(commonest)))
    variance = table.power(2).T @ shares - (table.T @ shares) ** 2
    # Rare indicators are not blown up: their means are mostly noise.
    return csr_array(table * (1 / np.sqrt(variance.clip(min=0.02))))


def learn_profiles(
    states: Ints, identities: Ints, others: list[tuple[Tally, csr_array]], traits: Features
) -> Features:
    """The main axes of the other columns' means by state, ``(n_states, n_context)``.

    Each mean is shrunk towards what the state's ``traits`` predict, as far as it looks like
    noise. A state with too few identities has that prediction only, so its rows leave no trace.

    Args:
        states: Each row's state, or -1.
        identities: How many identities each state has.
        others: The other columns, with their summaries.
        traits: What is known of each state without looking at its rows.
    """
    commonness = np.log(identities)
    commonness = (commonness - np.average(commonness, weights=identities))[:, None] / 2
    is_common = identities >= MIN_IDENTITIES
    if is_common.sum() < 2 or not others:
        return commonness.astype(np.float32)
    sizes = identities[is_common].astype(np.float32)
    means, variances = _means(states, is_common, others)
    design = np.hstack([np.ones_like(commonness), commonness, traits], dtype=np.float32)
    weighted = design[is_common].T * np.sqrt(sizes)
    ridge = 10 * np.eye(len(weighted), dtype=np.float32)
    estimates = design @ np.linalg.solve(weighted @ design[is_common] + ridge, weighted @ means)
    residuals = means - estimates[is_common]
    estimates[is_common] += residuals * _shrinkage(means, residuals, variances, sizes)
    estimates -= identities.astype(np.float32) @ estimates / np.float32(identities.sum())
    spread, axes = np.linalg.eigh((estimates.T * (identities / identities.sum())) @ estimates)
    main = np.flatnonzero(spread > 0.005)[-PROFILE_WIDTH:]
    axes = (axes[:, main] / spread[main] ** 0.25).astype(np.float32)
    return np.hstack([estimates @ axes, commonness], dtype=np.float32)


def _means(
    states: Ints, is_common: np.ndarray, others: list[tuple[Tally, csr_array]]
) -> tuple[Features, Floats]:
    """The centred summaries' means for each common state, and their variances over all rows."""
    rows = np.flatnonzero(np.append(is_common, False)[states])
    indices = (is_common.cumsum() - 1)[states[rows]]
    weights = 1 / np.bincount(indices)[indices]
    means, variances = [], []
    for tally, table in others:
        shares = tally.rows / tally.rows.sum()
        shape = (is_common.sum(), len(shares))
        mean = (csr_array((weights, (indices, tally.codes[rows])), shape=shape) @ table).toarray()
        overall = table.T @ shares
        means.append((mean - overall).astype(np.float32))
        variances.append(table.power(2).T @ shares - overall**2)
        if sum(map(len, variances)) >= _MAX_SUMMARIES:
            break
    return np.hstack(means), np.concatenate(variances)


def _shrinkage(means: Features, residuals: Features, variances: Floats, sizes: Features) -> Floats:
    """The share of each residual to keep, ``(n_states, n_summaries)``.

    For a state of ``n`` identities it is ``n * signal / (n * signal + _CAUTION * noise)``, the best
    linear unbiased predictor of a random effect. A one-way analysis of variance gives the noise
    within states and the signal between them, which counts only beyond four standard errors.
    """
    n_states, total = len(sizes), sizes.sum()
    noise = ((total * variances - sizes @ means**2) / (total - n_states)).clip(min=1e-3)
    excess = sizes @ residuals**2 - n_states * noise
    signal = np.where(excess > 4 * np.sqrt(2 * n_states) * noise, excess / total, 0)
    return sizes[:, None] * signal / (sizes[:, None] * signal + _CAUTION * noise)
