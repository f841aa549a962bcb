from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.multiprocessing.reductions import StorageWeakRef

from pipeline.messages.errors import UserError
from pipeline.models import model_class
from pipeline.models.common.data import TrainingData
from pipeline.models.common.sampler import BatchSampler
from pipeline.training import checkpoints, loop, neighbours
from pipeline.training.job import Job
from pipeline.training.loop import run_epoch
from pipeline.training.options import TrainingOptions
from pipeline.training.validation import Validation
from tests import planted


class Scripted:
    """A validation that gives these scores in turn."""

    def __init__(self, scores):
        self.scores, self.seen = iter(scores), []

    def __call__(self, scorer):
        self.seen.append(scorer)
        return next(self.scores)


def train(validation, settings=None, **options):
    options = {"outlast_popularity": False} | options
    job = Job(model_class("bprmf"), planted.scattered(), validation, TrainingOptions(**options))
    return job.fit(settings or {}, 0)


def triples(batches):
    roles = ("user", "positive", "negative")
    return [torch.cat([b.index[getattr(b, role)] for b in batches]).numpy() for role in roles]


def test_stops_early_and_keeps_the_first_best_epoch():
    validation = Scripted([1, 3, 2, 3, 1, 9])
    result = train(validation, patience=3)
    assert (result.best_epoch, result.validation, len(result.epochs)) == (2, 3, 5)
    assert result.scorer is validation.seen[1]
    assert not torch.equal(result.scorer.items, validation.seen[-1].items)


def test_patience_starts_once_the_model_beats_popularity():
    result = train(Scripted([5, 2, 1, 1, 1, 6, 1, 1, 9]), patience=2, outlast_popularity=True)
    assert (result.best_epoch, len(result.epochs)) == (5, 7)


@pytest.mark.parametrize(
    ("scores", "waits", "best_and_last"),
    [
        ([8, 2, 3, 4, 5, 6, 7, 7.5, 9, *[1] * 6], True, (9, 15)),
        ([8, 2, 3, 4, 5, 6, 7, 7.5, 9], False, (1, 7)),
        ([1, 8, 2, 3, 4, 5, 6, 7, 9, *[1] * 6], True, (9, 15)),
        ([8, 7, 6, 5, 4, 3, 2, 9], True, (1, 7)),
        ([*range(1, 12), 1, 2, 3, 4, 5, 6, 99], True, (11, 17)),
    ],
)
def test_patience_outlasts_a_climb_after_a_good_start(scores, waits, best_and_last):
    result = train(Scripted([0] * waits + scores), patience=6, outlast_popularity=waits)
    assert (result.best_epoch, len(result.epochs)) == best_and_last


@pytest.mark.parametrize("name", [*planted.TRAINED, "sasrec"])
def test_a_killed_fit_goes_on_to_the_same_bytes(name, tmp_path, monkeypatch):
    def die(epoch):
        if epoch.number == 3:
            raise KeyboardInterrupt

    data = planted.scattered()
    validation = Validation(data, planted.held_out([0, 1], data.matrix.shape), "ndcg@20")
    job = Job(model_class(name), data, validation, TrainingOptions(epochs=4, validate_every=2))
    whole, job = job.fit({}, 0), replace(job, checkpoints=tmp_path)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    with pytest.raises(KeyboardInterrupt):
        job.fit({}, 0, die)
    monkeypatch.setattr(loop, "run_epoch", counted := Mock(wraps=run_epoch))
    for resumed in (job.fit({}, 0), job.fit({}, 0)):
        assert [x.loss for x in resumed.epochs] == [x.loss for x in whole.epochs]
        assert torch.equal(resumed.scorer.items, whole.scorer.items) and counted.call_count == 2


def test_validates_at_intervals_and_at_the_end():
    result = train(Scripted([3, 2, 1]), epochs=5, validate_every=2, patience=0)
    assert [epoch.validation for epoch in result.epochs] == [None, 3, None, 2, 1]


def test_a_diverging_model_fails_by_name():
    with pytest.raises(UserError, match=r"BPRMF diverged in epoch \d+.*learning_rate"):
        train(Scripted(range(9)), {"learning_rate": 1e30})


@pytest.mark.parametrize("kind", ["edge", "user", "distinct_user"])
def test_samplers_draw_seen_positives_and_unseen_negatives(kind):
    data = planted.scattered()
    batches, dense = list(BatchSampler(data, kind, 50, True)), data.matrix.toarray()
    u, i, j = triples(batches)
    assert len(u) == data.matrix.nnz
    assert dense[u, i - data.users].all()
    assert not dense[u, j - data.users].any()
    assert data.item_degrees[j - data.users].all()
    assert (len(set(zip(u, i, strict=True))) == len(u)) == (kind == "edge")
    assert all(len(batch.users) == batch.size for batch in batches) == (kind == "distinct_user")


def test_a_user_with_every_item_is_left_out_rather_than_waited_for():
    data = planted.as_data(np.array([[1, 1, 1], [1, 0, 0]]))
    assert triples(list(BatchSampler(data, "edge", 8, True)))[0].tolist() == [1]


def test_neighbours_are_cached_by_the_features_themselves(monkeypatch):
    first, second = torch.randn(2, 60, 8)
    expected = neighbours.cached_neighbours(first, 5)[0]
    assert not torch.equal(neighbours.cached_neighbours(second, 5)[0], expected)
    monkeypatch.delattr(neighbours, "nearest_neighbours")
    assert torch.equal(neighbours.cached_neighbours(first.clone(), 10)[0], expected)


@pytest.mark.parametrize(("name", "settings"), [("ease", {}), ("lightgcn", {"factors": 10**6})])
def test_a_model_that_cannot_fit_says_so_first(name, settings):
    data = TrainingData(sparse.eye_array(10**6, dtype=np.float32, format="csr"))
    with pytest.raises(UserError, match="needs about .* GB for 1,000,000 users"):
        Job(model_class(name), data, None, TrainingOptions()).fit(settings, 0)


def test_an_epoch_gives_the_mean_loss_and_keeps_nothing_of_its_steps():
    """Kept tensors split the heap: 780 steps on 300,000 nodes then take 22 GB, and not 2."""
    weight, storages, alive = torch.ones((), requires_grad=True), [], []

    def loss(batch):
        alive.append(sum(not storage.expired() for storage in storages))
        value = weight * batch
        storages.append(StorageWeakRef(value.untyped_storage()))
        return value

    model = Mock(loss=loss, data=Mock(device="cpu"))
    assert run_epoch(model, range(9), Mock(), rate=0.1) == 4
    assert max(alive) == 1


def test_the_batch_and_the_rate_follow_the_data_unless_a_batch_is_given():
    free, given = TrainingOptions(), TrainingOptions(batch_size=4096)
    assert [free.batch(rows, 16) for rows in (500, 65_536)] == [1024, 4096]
    assert [free.rate(0.003, batch) for batch in (1024, 4096, 10**6)] == [0.003, 0.006, 0.01]
    assert given.batch(10**7, 16) == 4096 and given.rate(0.003, 4096) == 0.003
