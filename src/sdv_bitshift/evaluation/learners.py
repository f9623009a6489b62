"""The models that are trained on synthetic or real rows, each with the inputs that suit it."""

import warnings
from collections.abc import Collection
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from sdv_bitshift.arrays import Floats

_FEW_CATEGORIES = 100  # A feature for each of more would make learners slow.

# The module, the classifier, the regressor, and their settings.
_LEARNERS: dict[str, tuple[str, str, str, dict[str, Any]]] = {
    "boosting": (
        "sklearn.ensemble",
        "HistGradientBoostingClassifier",
        "HistGradientBoostingRegressor",
        {"learning_rate": 0.07, "max_iter": 150, "l2_regularization": 1, "early_stopping": False},
    ),
    "catboost": (
        "catboost",
        "CatBoostClassifier",
        "CatBoostRegressor",
        {"verbose": False, "allow_writing_files": False},
    ),
    "xgboost": ("xgboost", "XGBClassifier", "XGBRegressor", {}),
    "random_forest": (
        "sklearn.ensemble",
        "RandomForestClassifier",
        "RandomForestRegressor",
        {"min_samples_leaf": 3},
    ),
    "decision_tree": (
        "sklearn.tree",
        "DecisionTreeClassifier",
        "DecisionTreeRegressor",
        {"min_samples_leaf": 10},
    ),
    "mlp": ("sklearn.neural_network", "MLPClassifier", "MLPRegressor", {"max_iter": 100}),
    "linear": ("sklearn.linear_model", "LogisticRegression", "Ridge", {"max_iter": 1_000}),
}


def check_learner(learner: Any) -> None:
    if not isinstance(learner, str):
        if not (hasattr(learner, "fit") and hasattr(learner, "get_params")):
            raise TypeError(f"'learner' must be a name or a scikit-learn estimator: {learner!r}.")
    elif learner not in _LEARNERS:
        raise ValueError(f"Unknown learner {learner!r}. Choose from {list(_LEARNERS)}.")
    else:
        _module_of(learner)


def fit_predict(
    learner: Any,
    features: pd.DataFrame,
    target: Floats,
    test: pd.DataFrame,
    categorical: Collection[str],
    classes: Floats | None,
    seed: int,
) -> Floats:
    """Predicted numbers ``(n_rows,)``, or the chances ``(n_rows, n_classes)`` of ``classes``."""
    seen, labels = np.unique(target, return_inverse=True)
    informative = [name for name in features if features[name].nunique(dropna=False) > 1]
    features, test = features[informative], test[informative]
    if len(seen) < 2 or not informative:
        return predict_trivially(target, len(test), classes)
    model = _pipeline(learner, features, categorical, classes is None, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if classes is None:
            model.fit(features, (target - target.mean()) / target.std())
            return model.predict(test) * target.std() + target.mean()
        model.fit(features, labels)
    chances = pd.DataFrame(_chances(model, test, len(seen)), columns=seen)
    return chances.reindex(columns=classes, fill_value=0.0).to_numpy()


def predict_trivially(target: Floats, n_rows: int, classes: Floats | None) -> Floats:
    """The mean, or each class's share, for every row."""
    if classes is None:
        return np.full(n_rows, target.mean())
    return np.tile([(target == label).mean() for label in classes], (n_rows, 1))


def _chances(model: Any, test: pd.DataFrame, n_classes: int) -> Floats:
    """A classifier without probabilities gives its margins, or else its verdicts."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(test)
    if hasattr(model, "decision_function"):
        margins = model.decision_function(test)
        return softmax(margins if margins.ndim == 2 else np.outer(margins, [0, 1]), axis=1)
    return np.eye(n_classes)[model.predict(test)]


def _pipeline(
    learner: Any,
    features: pd.DataFrame,
    categorical: Collection[str],
    is_regression: bool,
    seed: int,
) -> Any:
    numbers = [name for name in features if name not in categorical]
    sizes = features.drop(columns=numbers).nunique()
    few, many = (
        list(sizes.index[sizes <= _FEW_CATEGORIES]),
        list(sizes.index[sizes > _FEW_CATEGORIES]),
    )
    folds = KFold(5, shuffle=True, random_state=seed)
    means = TargetEncoder(target_type="continuous" if is_regression else "auto", cv=folds)
    model = build_estimator(learner, is_regression, seed)
    if learner == "boosting":
        # Trees that get only target means of few categories cannot see how those interact.
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
        model.set_params(categorical_features=list(range(len(few))) or None)
        inputs = make_column_transformer((codes, few), (means, many), ("passthrough", numbers))
    else:
        indicators = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        filled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        scaled_means = make_pipeline(means, StandardScaler())
        inputs = make_column_transformer((indicators, few), (scaled_means, many), (filled, numbers))
    return make_pipeline(inputs, model)


def build_estimator(learner: Any, is_regression: bool, seed: int) -> Any:
    if isinstance(learner, str):
        _, classifier, regressor, settings = _LEARNERS[learner]
        cls = getattr(_module_of(learner), regressor if is_regression else classifier)
        return cls(random_state=seed, **settings)
    if (is_classifier if is_regression else is_regressor)(learner):
        kinds = ("classifier", "numerical") if is_regression else ("regressor", "made of classes")
        raise ValueError("The 'learner' is a {}, but the target is {}.".format(*kinds))
    model = clone(learner)
    unseeded = [
        k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def _module_of(name: str) -> Any:
    try:
        return import_module(_LEARNERS[name][0])
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"The learner {name!r} needs sdv-bitshift's {name!r} extra, or: pip install {name}"
        ) from error
