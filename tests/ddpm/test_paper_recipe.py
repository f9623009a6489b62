import pickle

import numpy as np
import pytest
import torch
from sdv.errors import SynthesizerInputError
from sdv.sampling import Condition
from sklearn.preprocessing import QuantileTransformer
from tables import customers, describe, fitted

from sdv_bitshift import TRBDSynthesizer, resbit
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


def test_a_target_is_given_to_the_network_and_keeps_its_shares():
    table = customers(2_000)[["plan", "spend"]]
    synthesizer = fitted(table, recipe="paper", target="plan", steps=400, width=32, depth=2)
    rows = pickle.loads(pickle.dumps(synthesizer)).sample(2_000)["t"]
    counts = [part["plan"].value_counts().sort_index() for part in (rows, table)]
    np.testing.assert_allclose(*counts, atol=10)
    assert rows["plan"][:100].nunique() == 3
    medians = table.groupby("plan")["spend"].median()
    np.testing.assert_allclose(rows.groupby("plan")["spend"].median(), medians, rtol=0.2)
    paying = synthesizer.sample_from_conditions([Condition({"plan": "pro"}, 300)])["t"]
    assert paying["spend"].median() == pytest.approx(medians["pro"], rel=0.2)
    highest = table.nlargest(100, "spend")
    completed = synthesizer.sample_remaining_columns(highest[["spend"]])["t"]
    assert (completed["plan"] == highest["plan"]).mean() > 0.8


@pytest.mark.parametrize("columns", [["spend", "plan"], ["plan"]])
def test_a_target_that_is_a_number_or_the_only_column_is_diffused(columns):
    table = customers(200)[columns]
    with_target, without = (
        fitted(table, recipe="paper", target=target, steps=2, width=8).sample(50)["t"]
        for target in (columns[0], None)
    )
    assert with_target.equals(without)


@pytest.mark.parametrize("options", [{"target": "plan"}, {"target": "nobody", "recipe": "paper"}])
def test_a_target_needs_the_papers_recipe_and_a_column(options):
    with pytest.raises(SynthesizerInputError, match="'target'"):
        TRBDSynthesizer(describe(customers(20)), **options)
