import math

import numpy as np
import pytest

from sdv_bitshift.sgn.trees import Trees


def fitted_trees(targets_of, n_outputs, deadline=math.inf):
    rng = np.random.default_rng(0)
    features, unseen = rng.uniform(-1, 1, (2, 2_000, 3)).astype(np.float32)
    trees = Trees.fit(features, targets_of(features), np.zeros(n_outputs), 60, deadline, rng)
    return trees.predict(unseen), targets_of(unseen)


def test_trees_find_a_step_that_two_features_make():
    guesses, truth = fitted_trees(lambda x: 3.0 * ((x[:, :1] > 0.5) & (x[:, 1:2] < 0)), 1)
    assert np.abs(guesses - truth).mean() < 0.05


@pytest.mark.parametrize("n_classes", [2, 12])
def test_trees_tell_few_and_many_classes_apart(n_classes):
    def stripes(features):
        return np.eye(n_classes)[((features[:, 2] + 1) / 2 * n_classes).astype(int)]

    guesses, truth = fitted_trees(stripes, n_classes)
    assert (guesses.argmax(axis=1) == truth.argmax(axis=1)).mean() > 0.9


def test_a_past_deadline_leaves_one_tree():
    guesses, _ = fitted_trees(lambda x: x[:, :1].astype(float), 1, deadline=0)
    assert 1 < len(np.unique(guesses)) <= 16
