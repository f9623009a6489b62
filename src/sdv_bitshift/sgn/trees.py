"""Boosted trees as plain arrays, which a saved file can hold whatever scikit-learn becomes."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeRegressor

from sdv_bitshift.arrays import Features, Floats, Ints
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.sgn.targets import slopes
from sdv_bitshift.table.counts import MIN_IDENTITIES

# Usual settings for gradient boosting (Friedman, 2001).
_DEPTH, _RATE = 4, 0.09
_N_NODES = 2 ** (_DEPTH + 1) - 1
# No leaf and no threshold may trace a single row.
_MIN_LEAF_ROWS = 2 * MIN_IDENTITIES
_FEATURE_STEPS = 64
# These keep the fit to about a second.
_MAX_ROWS, _MAX_CELLS = 20_000, 500_000
_ROWS_PER_TREE, _SKETCHED_OUTPUTS, _FEATURES_PER_SPLIT = 3_000, 8, 30
_CHUNK_ROWS = 1_024
"""Keeps a prediction's arrays in the cache."""


@dataclass(eq=False)
class Trees(Saved, kind="boosted trees"):
    """Each array has an entry for every node of every tree. A leaf is its own child."""

    columns: Ints
    thresholds: Features
    children: Ints
    """``(n_nodes, 2)``: where to go at or below the threshold, and above it."""
    outputs: Features
    """``(n_nodes, n_outputs)``. A row's leaves add up to its logits, or its level."""
    depth: int

    @classmethod
    def fit(
        cls,
        features: Features,
        targets: Floats,
        prior: Floats,
        n_trees: int,
        deadline: float,
        rng: np.random.Generator,
    ) -> Self:
        """``targets`` are the indicators of classes, or one column of numbers."""
        kept = rng.permutation(len(targets))[: min(_MAX_ROWS, _MAX_CELLS // len(prior))]
        features = (features[kept] * _FEATURE_STEPS).round() / np.float32(_FEATURE_STEPS)
        targets = targets[kept]
        sums, parts = np.tile(prior, (len(targets), 1)), []
        for number in range(n_trees):
            errors, curvatures = slopes(sums, targets)
            learner = _grow(features, errors, rng)
            tree = learner.tree_
            leaves = learner.apply(features, check_input=False)
            membership = (leaves == np.arange(_N_NODES)[:, None]).astype(np.float64)
            outputs = _RATE * (membership @ errors) / (membership @ curvatures + 1)
            sums += outputs[leaves]
            children = np.column_stack([tree.children_left, tree.children_right])
            children = np.where(children < 0, np.arange(tree.node_count)[:, None], children)
            padding = 0, _N_NODES - tree.node_count
            parts.append(
                (
                    np.pad(tree.feature.clip(min=0), padding),
                    np.pad(tree.threshold, padding).astype(np.float32),
                    np.pad(children, (padding, (0, 0))) + number * _N_NODES,
                    (outputs + prior * (number == 0)).astype(np.float32),
                )
            )
            if time.monotonic() > deadline:
                break
        columns, thresholds, children, outputs = map(np.concatenate, zip(*parts, strict=True))
        return cls(columns, thresholds, children, outputs, _DEPTH)

    def predict(self, features: Features) -> Features:
        """``(n_rows, n_outputs)``."""
        sums = []
        for chunk in np.array_split(features, len(features) // _CHUNK_ROWS + 1):
            starts = np.arange(len(chunk)) * chunk.shape[1]
            nodes = np.arange(0, len(self.columns), 2 ** (self.depth + 1) - 1)[:, None]  # Roots.
            for _ in range(self.depth):
                is_above = chunk.take(starts + self.columns[nodes]) > self.thresholds[nodes]
                nodes = self.children.take(2 * nodes + is_above)
            row_starts = np.arange(len(chunk) + 1) * len(nodes)
            ones, shape = np.ones(nodes.size, np.float32), (len(chunk), len(self.outputs))
            sums.append(csr_array((ones, nodes.T.ravel(), row_starts), shape) @ self.outputs)
        return np.concatenate(sums)


def _grow(features: Features, errors: Floats, rng: np.random.Generator) -> DecisionTreeRegressor:
    rows = rng.permutation(len(errors))[:_ROWS_PER_TREE]
    errors = errors[rows]
    if errors.shape[1] > _SKETCHED_OUTPUTS:  # A few random blends of many classes split as well.
        errors = errors @ rng.normal(size=(errors.shape[1], _SKETCHED_OUTPUTS))
    return DecisionTreeRegressor(
        max_depth=_DEPTH,
        min_samples_leaf=_MIN_LEAF_ROWS,
        max_features=min(_FEATURES_PER_SPLIT, features.shape[1]),
        random_state=rng.integers(2**32),
    ).fit(features[rows], errors)
