import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from fixtures.make import bars
from tables import fitted

from sdv_bitshift import SGNImageGenerator, SGNSynthesizer
from sdv_bitshift.adaptation.movement import Movement
from sdv_bitshift.nn.device import Hardware
from sdv_bitshift.sgn.core import Autoencoder, Loss, pick_partners
from sdv_bitshift.sgn.networks import ImageAutoencoder, TableAutoencoder

CPU = Hardware(torch.device("cpu"), torch.float32)


@pytest.mark.parametrize(("spec", "similarity"), [("normspec", 0), ("neurspec", (3**2 + 8**2) / 4)])
def test_the_loss_by_hand(spec, similarity):
    network = Autoencoder({}, "tanh", CPU)
    network.encode = network.decode = lambda values: values
    rows, uniforms = torch.tensor([[2.0, 0], [0, 3.0]]), torch.tensor([[1.0], [0.25]])
    loss = Loss(spec, 0.25, 0.4)(network, rows, torch.tensor([0, 1]), uniforms)
    assert loss.shape == (2,)
    assert loss.mean().item() == pytest.approx(0.25 * similarity + 0.75 * (0.4 + 0.2) / 2 / 2**0.5)


@pytest.mark.parametrize("spec", ["normspec", "neurspec"])
def test_latents_of_different_labels_become_orthogonal(spec):
    rng = np.random.default_rng(0)
    kind = np.arange(1_200) % 4
    table = (
        pd.DataFrame(rng.normal(kind[:, None] * [4, 2, 0], 0.5))
        .add_prefix("x")
        .assign(kind=kind.astype(str))
    )

    def cosines(eta):
        options = {"recipe": "paper", "spec": spec, "eta": eta, "epochs": 30, "batch_size": 1_200}
        model = fitted(table, cls=SGNSynthesizer, target="kind", **options)._model
        features = model.inputs(model.layout, np.stack(list(model.layout.read(table).values())))
        latents = model.encode(features, CPU)
        assert latents.shape == (1_200, 4 + 3)
        assert np.abs(model.decode(latents, CPU) - features).mean() < 0.15
        units = latents / np.linalg.norm(latents, axis=1, keepdims=True)
        products, is_same = units @ units.T, kind[:, None] == kind
        return products[is_same].mean(), np.abs(products[~is_same]).mean()

    same, different = cosines(0.98)
    assert same > 0.9
    assert different < 0.1 < 0.3 < cosines(0)[1]


def test_a_partner_is_another_row_of_the_same_label():
    labels, rows = np.array([2, 0, 2, 1, 0, 2]), np.tile(np.arange(6), 50)
    partners = pick_partners(labels, rows, np.random.default_rng(0))
    pairs = {(0, 2), (0, 5), (2, 5), (1, 4)}
    assert set(zip(rows, partners, strict=True)) == pairs | {pair[::-1] for pair in pairs} | {
        (3, 3)
    }


@pytest.mark.parametrize("follows", [True, False])
def test_a_correlated_column_follows_only_if_the_new_rows_show_it(follows):
    rng = np.random.default_rng(0)
    source, target = (
        rng.normal(size=(n, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]] for n in (3_000, 100)
    )
    shift = [5, 4 * follows, 0]
    movement = Movement.learn(source, target + shift, (source.mean(axis=0),) * 2)
    moved = source + movement.changes(source)
    np.testing.assert_allclose(moved.mean(axis=0), shift, atol=0.25)
    assert [step.index for step in movement.steps] == [0]
    np.testing.assert_allclose(moved + movement.reversed().changes(moved), source, atol=1e-9)


def test_a_shift_that_is_small_beside_the_gaps_between_labels_is_found():
    rng = np.random.default_rng(0)
    centres = tuple(np.resize([[0.0], [20.0]], (n, 1)) for n in (3_000, 100))
    source, target = (own + rng.normal(size=own.shape) for own in centres)
    changes = Movement.learn(source, target + 1, centres).changes(source)
    assert changes.mean() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("spec", ["normspec", "neurspec"])
def test_generated_images_show_their_label_and_follow_the_seed(spec):
    images, labels = bars(200)
    generator = SGNImageGenerator(spec, steps=150, random_state=0).fit(images, labels)
    loaded = pickle.loads(pickle.dumps(generator))
    made, made_labels = generator.generate(images[:30], labels[:30], 100)
    np.testing.assert_array_equal(loaded.generate(images[:30], labels[:30], 100)[0], made)
    is_top = made[:, :5].sum(axis=(1, 2)) > made[:, 5:].sum(axis=(1, 2))
    np.testing.assert_array_equal(is_top, made_labels == "top")
    assert is_top.sum() == 50


def test_colour_floats_come_back_and_bad_images_are_refused():
    images, labels = bars(8, (10, 7, 3))
    generator = SGNImageGenerator(steps=1).fit(images / 255, labels)
    assert generator.generate(images / 255, labels, 5)[0].shape == (5, 10, 7, 3)
    for bad, message in [
        ((images * 1.0, labels), "from 0 to 1"),
        ((images[:, 1:], labels), "height"),
        ((images[:3], labels[:3]), "bottom"),
    ]:
        with pytest.raises(ValueError, match=message):
            generator.generate(*bad, 5)


def test_both_networks_stay_on_their_device():
    meta, rng = Hardware(torch.device("meta"), torch.float32), np.random.default_rng(0)
    for network, shape in [
        (TableAutoencoder.untrained(5, 7, meta, rng), (5,)),
        (ImageAutoencoder.untrained((3, 9, 9), 7, meta, rng), (3, 9, 9)),
    ]:
        rows, labels, uniforms = (torch.empty(4, *s, device="meta") for s in (shape, (), (1,)))
        assert Loss("normspec", 0.5, 0.1)(network, rows, labels, uniforms).is_meta
