"""Search the settings of a synthesizer, or of a learner, with Optuna."""

import copy
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sdv.metadata import Metadata
from tqdm.auto import tqdm

from sdv_bitshift.comparison.running import is_out_of_memory
from sdv_bitshift.comparison.spaces import LEARNER_SPACES, suggest_settings
from sdv_bitshift.comparison.splitting import split
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.learners import build_estimator, check_learner
from sdv_bitshift.evaluation.privacy.judge import PrivacyJudge
from sdv_bitshift.evaluation.utility import UtilityJudge
from sdv_bitshift.synthesizers.checks import Tables, check_table, only_table, only_table_of
from sdv_bitshift.synthesizers.sgn import SGNSynthesizer
from sdv_bitshift.synthesizers.trbd import TRBDSynthesizer

_HELD_OUT_SHARE = 0.25  # As in ``compare``.


class Tuned(NamedTuple):
    """What a search found."""

    best: Any
    """The best synthesizer, fitted, or the best learner, ready for ``TSTRReport``."""
    study: Any
    """Optuna's ``Study``. A trial's ``user_attrs`` has ``settings``, ``privacy``, ``refused``."""


def tune(
    data: Tables,
    metadata: Metadata,
    target: str,
    synthesizer: Any = TRBDSynthesizer,
    *,
    validation: Tables | None = None,
    public_columns: list[str] | None = None,
    n_trials: int = 30,
    time_limit: float | None = None,
    storage: Any = None,
    study_name: str = "sdv-bitshift",
    learner: Any = "boosting",
    random_state: int = 0,
    verbose: bool = True,
) -> Tuned:
    """Find the settings whose rows teach a model best, and fit them on all of ``data``.

    Each trial fits on three quarters of the rows. The first has the synthesizer's own settings.
    One whose rows fail ``PrivacyReport``'s attacks is never picked.

    Args:
        data: The real table. Keep your test rows out of it, and out of ``validation``.
        metadata: Its SDV metadata.
        target: The column that a model should predict.
        synthesizer: ``TRBDSynthesizer`` or ``SGNSynthesizer``, or an instance whose recipe,
            constraints and other arguments are kept. An instance is copied, not fitted.
        validation: The rows to score on. By default, the last quarter of ``data``. SGN adapts to
            half of them and is scored on the rest; its best is adapted to all that you give.
        public_columns: Passed to the synthesizer, if that is a class.
        n_trials: The most trials, counting those that ``storage`` already has.
        time_limit: Seconds after which no trial starts or trains. The last fit comes on top.
        storage: Optuna's storage, such as ``"sqlite:///study.db"``, to keep and resume a search.
        study_name: The search's name in that storage.
        learner: The model that predicts ``target``, as in ``TSTRReport``.
        random_state: The seed of the split, the search and the fits.
        verbose: Show progress.
    """
    check_learner(learner)
    name, columns = only_table_of(metadata)
    table = only_table(data, name)
    check_table(table)
    template = _template(synthesizer, metadata, target, public_columns, random_state)
    entity, public = template.entity_column, template.public_columns or ()
    real, held_out = split(table, columns, _HELD_OUT_SHARE, None, entity, random_state)
    scored = held_out if validation is None else only_table(validation, name)
    representative = None
    if isinstance(template, SGNSynthesizer):
        representative, scored = split(scored, columns, 0.5, None, None, random_state)
    # Find out before the long work whether there is anything to score.
    judge = UtilityJudge(Cells.read(real, scored, [], columns), target, learner, random_state)
    if not judge.can_judge:
        raise ValueError(f"There is nothing to tune by. {' '.join(judge.notes)}")
    deadline = time.monotonic() + (time_limit or np.inf)

    def fitted(settings: dict[str, Any], rows: pd.DataFrame, seconds: float = np.inf) -> Any:
        candidate = copy.deepcopy(template)
        vars(candidate).update(settings)
        candidate.max_fit_seconds = min(template.max_fit_seconds or np.inf, max(seconds, 0.001))
        candidate.fit(rows)
        candidate.max_fit_seconds = template.max_fit_seconds
        return candidate

    def score(trial: Any) -> float | str:
        settings, n_samples = suggest_settings(trial, template) if trial.number else ({}, 1)
        trial.set_user_attr("settings", settings)
        try:
            candidate = fitted(settings, real, deadline - time.monotonic())
        except FloatingPointError:
            return "Training diverged."
        if trial.number and time.monotonic() > deadline:
            return "The time limit cut its training short."
        n_rows = max(int(n_samples * len(real)), 1)
        rows = candidate.sample(max(n_rows, len(real)))[name]
        # A longer sample tells more, so every trial is attacked on as many rows.
        shown = rows[: len(real)]
        cells = Cells.read(real, held_out, [shown], columns)
        audit = PrivacyJudge(
            cells, (real, held_out), columns, random_state, entity_column=entity, public=public
        ).judge(0, shown)
        trial.set_user_attr("privacy", audit.verdict)
        if audit.verdict == "fail":
            return " ".join(["Its rows fail the privacy attacks.", *audit.findings])
        trial.set_user_attr("doubts", audit.notes)
        if representative is not None:
            candidate.adapt(representative)
            rows = candidate.sample(n_rows)[name]
        cells = Cells.read(real, scored, [rows[:n_rows]], columns)
        return UtilityJudge(cells, target, learner, random_state).main_metric(cells.synthetic[0])

    subject = [type(template).__name__, template.recipe, target, _fingerprint(table, scored)]
    search = _Search(n_trials, time_limit, storage, study_name, random_state, verbose)
    study = search.run(score, subject)
    for doubt in study.best_trial.user_attrs.get("doubts", []):
        warnings.warn(f"The best trial's privacy is in doubt. {doubt}", stacklevel=2)
    best = fitted(study.best_trial.user_attrs["settings"], table)
    if representative is not None and validation is not None:
        best.adapt(validation)
    return Tuned(best, study)


def tune_learner(
    data: Tables,
    metadata: Metadata,
    target: str,
    learner: str = "catboost",
    *,
    n_trials: int = 20,
    time_limit: float | None = None,
    storage: Any = None,
    study_name: str = "sdv-bitshift learner",
    random_state: int = 0,
    verbose: bool = True,
) -> Tuned:
    """Tune ``"catboost"``, ``"xgboost"`` or ``"random_forest"`` on real rows, for ``TSTRReport``.

    The spaces are those of the ResBit paper's Table 7. The arguments are as in ``tune``.
    """
    if learner not in LEARNER_SPACES:
        raise ValueError(
            f"Cannot tune the learner {learner!r}. Choose from {list(LEARNER_SPACES)}."
        )
    check_learner(learner)
    name, columns = only_table_of(metadata)
    table = only_table(data, name)
    real, held_out = split(table, columns, _HELD_OUT_SHARE, None, None, random_state)
    cells = Cells.read(real, held_out, [], columns)

    def built(settings: dict[str, Any]) -> Any:
        estimator = build_estimator(learner, target not in cells.categories, random_state)
        return estimator.set_params(**settings)

    def score(trial: Any) -> float:
        trial.set_user_attr("settings", settings := LEARNER_SPACES[learner](trial))
        return UtilityJudge(cells, target, built(settings), random_state).main_metric(cells.real)

    search = _Search(n_trials, time_limit, storage, study_name, random_state, verbose)
    study = search.run(score, [learner, target, _fingerprint(table)])
    return Tuned(built(study.best_trial.user_attrs["settings"]), study)


class _Search(NamedTuple):
    n_trials: int
    time_limit: float | None
    storage: Any
    name: str
    seed: int
    verbose: bool

    def run(self, score: Callable[[Any], float | str], subject: list[str]) -> Any:
        """``score`` gives a trial's value, or the reason to refuse it."""
        if self.n_trials < 1 or (self.time_limit is not None and not self.time_limit > 0):
            raise ValueError("'n_trials' and 'time_limit' must be above 0.")
        try:
            optuna = import_module("optuna")
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "Tuning needs the 'tune' extra, or: pip install optuna"
            ) from error
        storage = self.storage
        if isinstance(storage, str) and storage != "sqlite://" and ":memory:" not in storage:
            # Optuna never closes its pool of connections, and the study outlives this call.
            unpooled = {"poolclass": import_module("sqlalchemy.pool").NullPool}
            storage = optuna.storages.RDBStorage(storage, engine_kwargs=unpooled)
        options = {"storage": storage, "study_name": self.name, "load_if_exists": True}
        study = optuna.create_study(direction="maximize", **options)
        if study.user_attrs.get("subject", subject) != subject:
            raise ValueError(
                f"The stored study {self.name!r} is of other data, or another target or model. "
                "Choose another 'study_name'."
            )
        study.set_user_attr("subject", subject)
        states = optuna.trial.TrialState
        n_done = len(study.get_trials(states=[states.COMPLETE, states.PRUNED]))
        # With the same seed, a resumed search would repeat its first trials.
        study.sampler = optuna.samplers.TPESampler(seed=self.seed + len(study.trials))
        deadline = time.monotonic() + (self.time_limit or np.inf)
        bar = tqdm(initial=n_done, total=self.n_trials, desc="Tuning", disable=not self.verbose)
        with bar:
            for _ in range(n_done, self.n_trials):
                if isinstance(value := _unless_out_of_memory(score, trial := study.ask()), str):
                    trial.set_user_attr("refused", value)
                    study.tell(trial, state=states.PRUNED)
                else:
                    study.tell(trial, value)
                    bar.set_postfix(best=study.best_value, refresh=False)
                bar.update()
                if time.monotonic() > deadline:
                    break
        if not study.get_trials(states=[states.COMPLETE]):
            reasons = (trial.user_attrs.get("refused", "") for trial in study.trials)
            raise ValueError(
                f"Every trial was refused. The first: {next(filter(None, reasons), '')}"
            )
        return study


def _unless_out_of_memory(score: Callable[[Any], float | str], trial: Any) -> float | str:
    try:
        return score(trial)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return "It ran out of memory."


def _template(
    synthesizer: Any, metadata: Metadata, target: str, public: list[str] | None, seed: int
) -> Any:
    if synthesizer is SGNSynthesizer:
        synthesizer = SGNSynthesizer(metadata, target, public_columns=public)
    elif synthesizer is TRBDSynthesizer:
        synthesizer = TRBDSynthesizer(metadata, public_columns=public)
    elif not isinstance(synthesizer, TRBDSynthesizer | SGNSynthesizer):
        raise TypeError(f"Only TRBDSynthesizer and SGNSynthesizer can be tuned: {synthesizer!r}.")
    template = copy.deepcopy(synthesizer)
    if template.random_state is None:
        template.random_state = seed
    return template


def _fingerprint(*tables: pd.DataFrame) -> str:
    return " ".join(str(pd.util.hash_pandas_object(t, index=False).sum()) for t in tables)
