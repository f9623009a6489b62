import numpy as np
import pytest
import torch
from sdv.sampling import Condition
from sklearn.preprocessing import QuantileTransformer
from tables import customers, fitted

from sdv_bitshift import resbit
from sdv_bitshift.ddpm.coordinates import LIMIT, Bits
from sdv_bitshift.ddpm.diffusion import Diffusion, cosine_betas
from sdv_bitshift.nn.device import Hardware


def test_bits_follow_equations_8_to_10():
    rng = np.random.default_rng(0)
    indices = rng.integers(0, 6, 20_000) ** 2 % 7
    logs = np.log(resbit.encode(indices, 5).clip(min=0) + 1e-30)
    quantiles = QuantileTransformer(output_distribution="normal", subsample=None).fit(logs[:, :2])
    bits = Bits(np.arange(5.0), np.bincount(indices), LIMIT)
    np.testing.assert_allclose(
        bits.encode(indices * 1.0)[:, :2], quantiles.transform(logs[:, :2]), atol=1e-6
    )
    noisy = rng.normal(size=(5_000, 2))
    published = resbit.decode(np.exp(quantiles.inverse_transform(noisy)).round(), 4)
    assert (
        bits.decode(np.pad(noisy, ((0, 0), (0, 1)), constant_values=-9)) == published
    ).mean() > 0.995


def test_sampling_with_the_exact_noise_of_a_gaussian_gives_that_gaussian():
    diffusion = Diffusion(cosine_betas(1_000), 10, Hardware(torch.device("cpu"), torch.float32))

    def predict(rows, steps):
        kept = diffusion._kept_by_step[steps]
        return (1 - kept).sqrt() * (rows - kept.sqrt() * 2) / (kept * 0.25 + 1 - kept)

    rows = diffusion.sample(
        predict, torch.full((20_000, 1), torch.nan), torch.Generator().manual_seed(0)
    )
    assert (rows.mean().item(), rows.std().item()) == pytest.approx((2, 0.5), abs=0.015)


def test_it_learns_relations_and_no_rules():
    table = customers(3_000)[["plan", "spend", "discount"]].assign(
        tier=lambda t: t["plan"].str.upper()
    )
    synthesizer = fitted(table, recipe="paper", steps=2_500, width=64, depth=2)
    rows = synthesizer.sample(3_000)["t"]
    assert synthesizer.get_learned_rules().empty
    assert rows["discount"].isna().mean() == pytest.approx(
        table["discount"].isna().mean(), abs=0.07
    )
    medians = [part.groupby("plan")["spend"].median() for part in (rows, table)]
    np.testing.assert_allclose(*medians, rtol=0.25)
    paying = synthesizer.sample_from_conditions([Condition({"plan": "pro"}, 500)])["t"]
    assert paying["spend"].median() > 1.5 * table["spend"].median()
