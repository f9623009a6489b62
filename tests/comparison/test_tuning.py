import pandas as pd
import psutil
import pytest
import torch
from tables import customers, describe

from sdv_bitshift import SGNSynthesizer, TRBDSynthesizer, TSTRReport, tune, tune_learner

TABLE = customers(600)
METADATA = describe(TABLE)


@pytest.fixture(autouse=True)
def brief_trials(monkeypatch):
    """A space whose trials are short, and whose first setting is far too short."""

    def suggest(trial, synthesizer):
        return {"steps": trial.suggest_int("steps", 100, 150)}, 1

    monkeypatch.setattr("sdv_bitshift.comparison.tuning.suggest_settings", suggest)


def run(**options):
    return tune(
        TABLE, METADATA, "plan", TRBDSynthesizer(METADATA, steps=1), verbose=False, **options
    )


def test_a_search_resumes_and_returns_the_best_fitted(tmp_path):
    storage = f"sqlite:///{tmp_path}/study.db"
    first = run(n_trials=2, storage=storage).study.trials
    best, study = run(n_trials=3, storage=storage)
    assert [trial.value for trial in study.trials[:2]] == [trial.value for trial in first]
    assert len(study.trials) == 3
    assert study.best_value > max(0.9, first[0].value + 0.02)
    assert best.steps == study.best_params["steps"]
    assert best.max_fit_seconds is None
    assert len(best.sample(5)["t"]) == 5
    with pytest.raises(ValueError, match="other data"):
        tune(TABLE[1:], METADATA, "plan", storage=storage)
    assert not [file for file in psutil.Process().open_files() if file.path.endswith("study.db")]


def test_a_setting_that_memorises_is_never_picked(monkeypatch):
    class Copier(TRBDSynthesizer):
        def fit(self, data):
            super().fit(data)
            copies = data[: self.n_copies].assign(spend=lambda rows: rows["spend"] + 0.01)
            self.rows = pd.concat([copies, customers(len(data), seed=1)[self.n_copies :]])

        def sample(self, num_rows):
            return {"t": self.rows} if self.steps > 1 else super().sample(num_rows)

    for Copier.n_copies in (450, 20):
        best, study = tune(
            TABLE, METADATA, "plan", Copier(METADATA, steps=1), n_trials=2, verbose=False
        )
        assert best.steps == 1
        assert [trial.user_attrs["privacy"] for trial in study.trials] == ["pass", "fail"]
        assert "near copies" in study.trials[1].user_attrs["refused"]


def test_too_few_rows_to_pass_give_a_warning():
    with pytest.warns(UserWarning, match="privacy is in doubt.*too few"):
        tune(
            TABLE[:200],
            METADATA,
            "spend",
            TRBDSynthesizer(METADATA, steps=1),
            n_trials=1,
            verbose=False,
        )


def test_a_time_limit_ends_the_search():
    assert len(run(time_limit=1e-6).study.trials) == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"recipe": "paper"}, {"cls": SGNSynthesizer}, {"cls": SGNSynthesizer, "recipe": "paper"}],
)
def test_every_space_gives_valid_arguments(options):
    import optuna

    from sdv_bitshift.comparison.spaces import suggest_settings

    cls, kept = options.get("cls", TRBDSynthesizer), {"recipe": options.get("recipe", "default")}
    trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
    settings, _ = suggest_settings(trial, cls(METADATA, **kept))
    assert settings.items() <= cls(METADATA, **kept, **settings).get_parameters().items()


def test_sgn_is_scored_on_the_new_domain_and_adapted_to_it():
    few = customers(400, seed=1).assign(spend=lambda t: t["spend"] * 100)
    template = SGNSynthesizer(METADATA, "plan", epochs=20)
    best, study = tune(TABLE, METADATA, "plan", template, validation=few, n_trials=1, verbose=False)
    assert study.best_value > 0.9
    assert best.sample(500)["t"]["spend"].median() > 1_000


@pytest.mark.parametrize("learner", ["random_forest", "xgboost", "catboost"])
def test_a_tuned_learner_serves_the_report(learner):
    if learner != "random_forest":
        pytest.importorskip(learner)
    best, study = tune_learner(TABLE, METADATA, "spend", learner, n_trials=2, verbose=False)
    assert study.best_params.items() <= best.get_params().items()
    report = TSTRReport("spend", best)
    report.generate(TABLE, TABLE, METADATA, customers(300, seed=1), verbose=False)
    assert report.get_score() == 1


@pytest.mark.parametrize("allocate", [bytearray, torch.empty])
def test_a_trial_that_runs_out_of_memory_fails_alone(allocate):
    class Greedy(TRBDSynthesizer):
        def fit(self, data):
            allocate(2**60 * (self.steps == 1))
            super().fit(data)

    study = tune(
        TABLE, METADATA, "plan", Greedy(METADATA, steps=1), n_trials=2, verbose=False
    ).study
    assert [trial.user_attrs.get("refused") for trial in study.trials] == [
        "It ran out of memory.",
        None,
    ]
