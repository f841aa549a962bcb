import pytest

from pipeline.cluster.pool import Pool
from pipeline.messages.errors import UserError
from pipeline.models import model_class
from pipeline.settings import log_range
from pipeline.training.job import Job
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.tuning import Search
from pipeline.training.validation import Validation
from tests import planted

RATES = {"learning_rate": log_range(1e-6, 0.1)}


def job(epochs=3):
    dense, answers = planted.groups()
    data = planted.as_data(dense)
    validation = Validation(data, planted.held_out(answers, dense.shape), "ndcg@20")
    return Job(model_class("bprmf"), data, validation, TrainingOptions(epochs=epochs, patience=0))


def study(identity="a", epochs=3, announce=lambda trial: None, **options):
    pool = Pool(lambda: job(epochs))
    return Search(pool, {"factors": 8}, TuningOptions(**options), 0, identity, announce)


def outcomes(done):
    return [(trial.settings, trial.state, trial.validation) for trial in done.trials]


def test_a_grid_survives_a_diverging_point_and_keeps_the_best():
    grid = study(method="grid")
    best = grid.run({"learning_rate": [1e30, 1e-6, 0.1]})
    assert [trial.state for trial in grid.trials] == ["diverged", "complete", "complete"]
    assert (best.config.learning_rate, best.config.factors) == (0.1, 8)
    with pytest.raises(UserError, match="BPRMF diverged in every trial"):
        study(method="grid").run({"learning_rate": [1e30]})


@pytest.mark.parametrize("method", ["grid", "optuna"])
def test_budgets(method):
    by_count, by_time = study("a", method=method, trials=2), study("b", method=method, seconds=1e-6)
    by_count.run(RATES)
    by_time.run(RATES)
    assert len(by_count.trials) == 2
    assert [(trial.state, len(trial.curve)) for trial in by_time.trials] == [("out of time", 1)]


def test_an_interrupted_search_resumes_to_the_same_result(monkeypatch):
    options = {"method": "optuna", "trials": 10, "epochs": 14}
    whole = study("whole", **options)
    expected = whole.run(RATES)
    assert "pruned" in {trial.state for trial in whole.trials}

    def interrupt(_):
        if len(cut.trials) == 8:
            raise KeyboardInterrupt

    cut = study("cut", announce=interrupt, **options)
    with pytest.raises(KeyboardInterrupt):
        cut.run(RATES)
    fits, real = [], Job.fit
    monkeypatch.setattr(Job, "fit", lambda *given: fits.append(1) or real(*given))
    resumed = study("cut", **options)
    found = resumed.run(RATES)
    assert outcomes(resumed) == outcomes(whole)
    assert len(fits) <= 3
    assert found.config == expected.config and found.scorer.items.equal(expected.scorer.items)


def test_a_small_budget_spans_the_grid():
    grid = study(method="grid", trials=2, epochs=1)
    grid.run({"learning_rate": [1e-4, 5e-4, 1e-3, 5e-3, 1e-2]})
    assert [trial.settings["learning_rate"] for trial in grid.trials] == [1e-3, 1e-2]
