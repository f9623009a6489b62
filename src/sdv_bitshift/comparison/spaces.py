"""The settings that ``tune`` and ``tune_learner`` search. ``trial`` is Optuna's."""

from collections.abc import Callable
from typing import Any

from sdv_bitshift.synthesizers.sgn import SGNSynthesizer


def suggest_settings(trial: Any, synthesizer: Any) -> tuple[dict[str, Any], float]:
    """The synthesizer's arguments, and the length of its sample relative to the table."""
    choose = trial.suggest_categorical
    if isinstance(synthesizer, SGNSynthesizer) and synthesizer.recipe == "paper":
        return {
            "spec": choose("spec", ["normspec", "neurspec"]),
            "eta": trial.suggest_float("eta", 0, 0.95),
            "length_jitter": trial.suggest_float("length_jitter", 0.01, 1, log=True),
        }, 1
    if isinstance(synthesizer, SGNSynthesizer):
        # Not ``label_sharpness``: a score that rewards false labels must not choose it.
        return {
            "mixed_share": trial.suggest_float("mixed_share", 0, 1, step=0.1),
            "batch_size": choose("batch_size", [256, 512, 1_024, 2_048]),
        }, 1
    if synthesizer.recipe == "paper":  # The ResBit paper's Table 6.
        return {
            "epochs": None,
            "learning_rate": trial.suggest_float("learning_rate", 1e-5, 3e-3, log=True),
            "batch_size": choose("batch_size", [256, 4_096]),
            "timesteps": choose("timesteps", [100, 1_000]),
            "steps": choose("steps", [5_000, 10_000, 20_000]),
            "depth": choose("depth", [2, 4, 6, 8]),
            "width": choose("width", [128, 256, 512, 1_024]),
        }, choose("sample_proportion", [0.25, 0.5, 1, 2, 4, 8])
    return {
        "epochs": None,
        "learning_rate": trial.suggest_float("learning_rate", 1e-3, 1e-2, log=True),
        "batch_size": choose("batch_size", [256, 512, 1_024]),
        "steps": trial.suggest_int("steps", 200, 5_000, log=True),
        "depth": trial.suggest_int("depth", 1, 3),
        "width": choose("width", [32, 64, 128, 192]),
    }, 1


def _catboost(trial: Any) -> dict[str, Any]:
    return {
        "iterations": 350,
        "bootstrap_type": "Bayesian",
        "learning_rate": trial.suggest_float("learning_rate", 1e-3, 1, log=True),
        "depth": trial.suggest_int("depth", 3, 10),
        "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.1, 10),
        "bagging_temperature": trial.suggest_float("bagging_temperature", 0, 1),
        "leaf_estimation_iterations": trial.suggest_int("leaf_estimation_iterations", 1, 10),
    }


def _choices(**options: list[Any]) -> Callable[[Any], dict[str, Any]]:
    return lambda trial: {name: trial.suggest_categorical(name, o) for name, o in options.items()}


# The ResBit paper's Table 7.
LEARNER_SPACES = {
    "catboost": _catboost,
    "xgboost": _choices(
        n_estimators=[10, 50, 100], min_child_weight=[1, 10], max_depth=[5, 10], gamma=[0.0, 1.0]
    ),
    "random_forest": _choices(
        max_depth=[8, 16, None], min_samples_split=[2, 4], min_samples_leaf=[1, 3]
    ),
}
