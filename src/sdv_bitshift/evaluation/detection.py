"""A classifier two-sample test (Lopez-Paz and Oquab, 2017), and what the classifier went by."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.clues import Clue, find_clues

_FOLDS = 3
_MIN_ROWS = 10 * _FOLDS
_MAX_CELLS, _ENOUGH_ROWS, _MAX_ROWS = 1e6, 2_000, 20_000
"""On each side. These rows give the AUROC to between 0.01 and 0.003, in a few seconds."""
_PERMUTED_ROWS = 500
_CLEAR_ERRORS = 3
"""Standard errors above 0.5. Below that, the classifier's reasons are noise."""
_MAX_GIVEAWAYS, _LEAST_SHARE = 3, 0.2
"""A clue is named if it matters this much, as a share of the one that matters most."""


class Side(NamedTuple):
    """Held-out or synthetic rows, in random order."""

    cells: pd.DataFrame
    owners: Ints
    """Rows of one owner resemble each other, so they stay in one fold."""
    context: Mapping[Clue, Floats]
    """Clues that other rows give, such as the change from the row before."""

    def select(self, rows: Flags | slice) -> Side:
        context = {clue: values[rows] for clue, values in self.context.items()}
        return Side(self.cells[rows], self.owners[rows], context)


class Detection(NamedTuple):
    auroc: float
    giveaways: list[Clue]
    """The clues that tell the most, if the rows can clearly be told apart."""


class Detector:
    """Boosted trees on the columns, and on the clues that the training rows suggest."""

    def __init__(self, cells: Cells, seed: int) -> None:
        self._readers, self._seed = find_clues(cells), seed

    def detect(self, real: Side, synthetic: Side) -> Detection:
        clues = [*self._readers, *real.context]
        most = int(np.clip(_MAX_CELLS / len(clues), _ENOUGH_ROWS, _MAX_ROWS))
        size = min(len(real.cells), len(synthetic.cells), most)
        if size < _MIN_ROWS:
            return Detection(np.nan, [])
        sides = [side.select(slice(size)) for side in (real, synthetic)]
        features, is_real = np.vstack(list(map(self._features, sides))), np.arange(2 * size) < size
        owners = [pd.factorize(side.owners)[0] for side in sides]
        owners = [o if o.max() + 1 >= _MIN_ROWS // 2 else np.arange(size) for o in owners]
        folds, scores = np.concatenate(owners) % _FOLDS, []
        for fold in range(_FOLDS):
            is_test = folds == fold
            seen, test = features[~is_test], features[is_test]
            seen[:, np.isnan(seen).all(axis=0)] = 0  # The trees refuse a column without values.
            model = self._model(clues).fit(seen, is_real[~is_test])
            scores.append(roc_auc_score(is_real[is_test], model.decision_function(test)))
        auroc, error = float(np.mean(scores)), np.sqrt(sum(1 / (o.max() + 1) for o in owners) / 12)
        if auroc < 0.5 + _CLEAR_ERRORS * error:
            return Detection(auroc, [])
        losses = self._importances(model, test, is_real[is_test])
        # A relation among several columns is a clue of each of them, and is named once.
        ranked = pd.Series([(clue.kind, frozenset(clue.columns)) for clue in clues])
        telling = (
            ranked[np.argsort(-losses, kind="stable")].drop_duplicates().index[:_MAX_GIVEAWAYS]
        )
        return Detection(
            auroc, [clues[i] for i in telling if losses[i] > _LEAST_SHARE * max(losses)]
        )

    def _features(self, side: Side) -> Floats:
        columns = [read(side.cells) for read in self._readers.values()]
        return np.column_stack([*columns, *side.context.values()])

    def _model(self, clues: list[Clue]) -> Any:
        return HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=60,
            max_leaf_nodes=16,
            max_bins=127,
            l2_regularization=1,
            early_stopping=False,
            categorical_features=[clue.is_category for clue in clues],
            random_state=self._seed,
        )

    def _importances(self, model: Any, test: Floats, is_real: Flags) -> Floats:
        """How much the log loss on unseen rows grows when each clue is shuffled (Breiman, 2001)."""
        rng = np.random.default_rng(self._seed)
        rows = rng.permutation(len(test))[:_PERMUTED_ROWS]
        test, signs = test[rows], np.where(is_real[rows], -1, 1)

        def loss(features: Floats) -> float:
            return np.logaddexp(0, signs * model.decision_function(features)).mean()

        usual, losses = loss(test), np.zeros(test.shape[1])
        for index, column in enumerate(test.T.copy()):
            test[:, index] = np.roll(column, 1)
            losses[index], test[:, index] = loss(test) - usual, column
        return losses
