"""A random forest on source rows and representative rows together, with equal weight on each."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from sdv_bitshift.arrays import Floats
from sdv_bitshift.table.counts import MIN_IDENTITIES

SOURCE_ROWS = 1_000
"""Many times the representative rows, and few enough to keep each tree quick."""
_FOLDS, _FEATURE_SHARE = 4, 0.3
_LEAST_PROBABILITY = 0.003


class PooledForest:
    """It leans on whichever columns tell the label in both domains.

    Each tree lacks one fold, since a weighted bootstrap would never leave a representative row out.
    ``held_out`` are the outputs for those rows, by the trees that lacked each.
    """

    def __init__(
        self,
        source: tuple[Floats, Floats],
        own: tuple[Floats, Floats],
        n_rounds: int,
        rng: np.random.Generator,
    ) -> None:
        """Both are features, and targets: the indicators of classes, or one column of levels."""
        n_source, n_own = len(source[0]), len(own[0])
        features = np.vstack([source[0], own[0]], dtype=np.float32)
        targets = np.vstack([source[1], own[1]])
        weights = np.repeat([min(n_own / n_source, 1), 1], [n_source, n_own])
        self._trees, sums = list[DecisionTreeRegressor](), np.zeros_like(own[1])
        for _ in range(n_rounds):
            for is_in in rng.permutation(len(features)) % _FOLDS != np.arange(_FOLDS)[:, None]:
                tree = DecisionTreeRegressor(
                    max_features=_FEATURE_SHARE,
                    min_samples_leaf=MIN_IDENTITIES,
                    random_state=rng.integers(2**32),
                ).fit(features[is_in], targets[is_in], weights[is_in], check_input=False)
                self._trees.append(tree)
                sums += _predict(tree, features[n_source:]) * ~is_in[n_source:, None]
        self.held_out = _outputs(sums / n_rounds)

    def __call__(self, features: Floats) -> Floats:
        """``(n_rows, n_outputs)``: the log probability of each class, or the level."""
        single = features.astype(np.float32)
        first, *others = self._trees
        total = sum((_predict(tree, single) for tree in others), _predict(first, single))
        return _outputs(total / len(self._trees))


def _predict(tree: DecisionTreeRegressor, features: np.ndarray) -> Floats:
    return tree.predict(features, check_input=False).reshape(len(features), tree.n_outputs_)


def _outputs(means: Floats) -> Floats:
    return means if means.shape[1] == 1 else np.log(means + _LEAST_PROBABILITY)
