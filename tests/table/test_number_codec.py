import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from tables import layout_of

RNG = np.random.default_rng(0)
N = 10_000


def resample(cells):
    """What the codec alone makes of the column."""
    codec = layout_of(pd.DataFrame({"x": cells, "row": np.arange(len(cells))})).codecs[0]
    rng = np.random.default_rng(1)
    classes = rng.choice(len(codec.class_shares), 100_000, p=codec.class_shares)
    drawn = codec.decode(classes, rng.random(len(classes)))
    np.testing.assert_array_equal(codec.classes(drawn), classes)
    return drawn


@pytest.mark.parametrize(
    "cells",
    [
        RNG.normal(size=N),
        RNG.normal(size=N) * 1e-12,
        RNG.normal(size=N) * 1e15,
        RNG.poisson(3, N).astype(float),
        np.where(RNG.random(N) < 0.9, 0, RNG.lognormal(5, 2, N)),
        np.where(RNG.random(N) < 0.3, np.nan, RNG.random(N)),
    ],
)
def test_the_distribution_and_its_tails_survive(cells):
    drawn = resample(cells)
    assert np.isnan(drawn).mean() == pytest.approx(np.isnan(cells).mean(), abs=0.01)
    assert ks_2samp(drawn, cells, nan_policy="omit").statistic < 0.01
    assert np.nanquantile(drawn, 0.998) == pytest.approx(np.nanquantile(cells, 0.998), rel=0.2)
    assert np.nanmin(cells) <= np.nanmin(drawn) <= np.nanmax(drawn) <= np.nanmax(cells)


def test_a_gap_between_clusters_stays_empty():
    drawn = resample(RNG.random(N) + 100 * (RNG.random(N) < 0.4))
    assert not ((drawn > 2) & (drawn < 99)).any()


def test_an_outlier_leaves_no_trace():
    assert resample(np.append(RNG.normal(size=500), 1e6)).max() < 4


def test_measurements_are_not_replayed():
    cells = RNG.normal(size=100)
    assert not np.isin(resample(cells), cells).any()


def test_codes_come_back_as_codes_that_exist():
    codes = RNG.choice(90_000, 800, replace=False)[RNG.zipf(1.3, N) % 800]
    counts, drawn = pd.Series(codes).value_counts(), resample(codes)
    between_tails = drawn[
        (drawn >= counts[counts > 7].index.min()) & (drawn <= counts[counts > 7].index.max())
    ]
    assert np.isin(between_tails, counts[counts >= 5].index).all()


def test_small_values_beside_huge_ones_do_not_become_zero():
    drawn = resample(10 ** np.random.default_rng(0).uniform(-30, 30, N))
    assert (drawn > 0).all()
    assert np.median(np.log10(drawn)) == pytest.approx(0, abs=1.5)


def test_large_amounts_keep_their_usual_decimals_beside_one_that_has_more():
    cells = np.append(np.random.default_rng(0).uniform(1e3, 6e4, 2_000).round(3), 12_345.678912)
    drawn = resample(cells)
    assert (np.abs(drawn - drawn.round(3)) < 1e-8).mean() > 0.95


def test_common_values_amid_unrounded_ones_are_read_as_their_own_class():
    rng = np.random.default_rng(0)
    cells = np.where(rng.random(N) < 0.4, rng.choice([-0.3, 0, 0.28], N), rng.normal(size=N))
    codec = layout_of(pd.DataFrame({"x": cells, "row": np.arange(N)})).codecs[0]
    assert codec.are_points(np.array([-0.3, 0, 0.28])).all()
    np.testing.assert_allclose(
        np.bincount(codec.classes(cells)) / N, codec.class_shares, atol=0.003
    )


def test_a_lattice_has_the_sites_that_were_whole_before_a_conversion():
    rng = np.random.default_rng(0)
    celsius = rng.normal(12, 8, N)
    celsius = np.where(rng.random(N) < 0.3, celsius.round(), celsius.round(1))
    table = pd.DataFrame({"x": (celsius * 1.8 + 32).round(2), "is_whole": celsius % 1 == 0})
    flags = layout_of(table).codecs[0].features(table["x"].to_numpy()).T
    assert any(np.array_equal(own, table["is_whole"]) for own in flags)


def test_a_liking_for_even_numbers_is_kept():
    rng = np.random.default_rng(0)
    cells = rng.integers(1_000, 9_000, 2_000)
    cells = np.where(rng.random(2_000) < 0.5, cells // 2 * 2, cells).astype(float)
    assert (resample(cells) % 2 == 0).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("least", [0, 1e7])
def test_whole_numbers_among_unrounded_ones_are_kept(least):
    rng = np.random.default_rng(0)
    cells = least + rng.uniform(0, 9_000, 2_000)
    cells = np.where(rng.random(2_000) < 0.5, cells.round(), cells)
    assert (resample(cells) % 1 == 0).mean() == pytest.approx(0.5, abs=0.03)


def test_the_endings_of_prices_keep_their_shares():
    rng = np.random.default_rng(0)
    cents = rng.choice([99, 49, 0, -1], 2_000, p=[0.5, 0.2, 0.1, 0.2])
    cents = np.where(cents < 0, rng.integers(100, size=2_000), cents)
    drawn = (resample(rng.lognormal(6, 1, 2_000).round() + cents / 100) * 100).round() % 100
    for ending in (99, 49, 0):
        assert (drawn == ending).mean() == pytest.approx((cents == ending).mean(), abs=0.03)
