import numpy as np
import pytest

from sdv_bitshift.masked.importance import balance


def test_a_balanced_choice_has_the_weighted_shares_though_none_is_kept_twice():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 2, 20_000)
    logs = np.where(bins == 1, rng.normal(-1, 1.7, len(bins)), 0)
    logs[:100] = -np.inf
    wanted = np.average(bins, weights=np.exp(logs))

    def kept(own):
        return np.argsort(-own - rng.exponential(size=len(own)))[:10_000]

    assert bins[kept(logs)].mean() < wanted - 0.1
    chosen = kept(balance(logs, [bins], 10_000))
    assert bins[chosen].mean() == pytest.approx(wanted, abs=0.02)
    assert chosen.min() >= 100
