"""What every model must do. Adding a model's file enrols it here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.kernels.adam import Adam
from pipeline.messages.errors import UserError
from pipeline.models import model_class
from pipeline.models.common.content import Content
from pipeline.models.common.sampler import BatchSampler
from pipeline.saved.recommender import Recommender
from pipeline.training.job import Job
from pipeline.training.loop import run_epoch
from pipeline.training.options import TrainingOptions
from pipeline.training.recipe import Recipe
from pipeline.training.tuning import grid_points
from pipeline.training.validation import Validation
from tests import planted
from tests.planted import BOTH, FIVE, MODELS, TRAINED, WITH_CONTENT

PERSONAL = [name for name in MODELS if name not in ("pop", "random", "buy_again", "trending")]


def fitted(name, data, epochs=3, seed=0):
    """Validation has one row and runs after the last epoch, so it cannot leak the answers."""
    settings = {"learning_rate": 0.01} if name in TRAINED else {}
    validation = Validation(data, planted.held_out([0], data.matrix.shape), "ndcg@20")
    options = TrainingOptions(epochs=epochs, batch_size=256, validate_every=epochs)
    if name == "auto":  # Its search depends on the clock, and has tests of its own.
        members = {member: {"settings": {}, "epochs": epochs} for member in ("freedom", "itemknn")}
        settings = {"members": members, "weights": dict.fromkeys(members, 1.0)}
    return Job(model_class(name), data, validation, options).fit(settings, seed).scorer


def lists(scorer, data, k=5, users=None, masked=None):
    users = np.arange(data.users) if users is None else np.array(users)
    masked = data.matrix if masked is None else sparse.csr_array(masked)
    return scorer.rank(users, data.shown_to(scorer)[users], masked[users], k)


@pytest.mark.parametrize("name", PERSONAL)
@pytest.mark.slow
def test_finds_each_users_hidden_item(name):
    dense, answers = planted.groups()
    data = planted.as_data(dense)
    first = lists(fitted(name, data, epochs=30), data).items[: len(answers), 0]
    assert (first == answers).mean() >= 0.9


def share_of_right_newcomers(name, modalities, bought, seed=0):
    dense, answers = planted.newcomers(bought)
    data = planted.as_data(dense, modalities)
    old_items = np.broadcast_to(np.arange(data.items) < answers.min(), dense.shape)
    first = lists(fitted(name, data, 15, seed), data, masked=old_items).items[: len(answers), 0]
    return (first == answers).mean()


@pytest.mark.parametrize("modalities", [BOTH, BOTH[:1], BOTH[1:]])
@pytest.mark.parametrize("name", [name for name in WITH_CONTENT if name not in ("bm3", "mmgcn")])
def test_finds_what_only_content_reveals(name, modalities):
    assert share_of_right_newcomers(name, modalities, model_class(name).content_needs_rows) >= 0.9


@pytest.mark.parametrize("modalities", [BOTH, BOTH[:1], BOTH[1:]])
@pytest.mark.slow
def test_mmgcn_finds_it_well_above_chance(modalities):
    """One run's share lies between 0.4 and 0.9, by its seed and the processor's rounding."""
    shares = [share_of_right_newcomers("mmgcn", modalities, False, seed) for seed in range(4)]
    assert np.mean(shares) >= 3 / planted.GROUPS


@pytest.mark.parametrize("name", [name for name in WITH_CONTENT if name != "bm3"])
def test_finds_what_only_the_third_modality_reveals(name):
    """The other two are as strong, and group the items in a way that says nothing."""
    dense, answers = planted.newcomers(model_class(name).content_needs_rows)
    features = planted.features(dense.shape[1], FIVE[:3], 0.3)
    for seed, modality in enumerate(BOTH):
        features[modality] = features[modality][
            np.random.default_rng(seed).permutation(len(dense.T))
        ]
    data = replace(planted.as_data(dense), content=Content(features))
    old_items = np.broadcast_to(np.arange(data.items) < answers.min(), dense.shape)
    first = lists(fitted(name, data, 15), data, masked=old_items).items[: len(answers), 0]
    # Equal weights find a third or more, by the seed and rounding. Without it, under a tenth.
    assert (first == answers).mean() >= 2 / planted.GROUPS


@pytest.mark.parametrize("bought", [False, True])
@pytest.mark.parametrize("name", ["itemknn", "bprmf", "lightgcn"])
def test_interactions_alone_cannot_reveal_it(name, bought):
    assert share_of_right_newcomers(name, BOTH, bought) <= 0.5


def test_bm3_cannot_either_because_content_trains_only_its_predictor():
    def gradients(modalities):
        torch.manual_seed(0)
        data, kind = planted.scattered(modalities=modalities), model_class("bm3")
        batch = next(iter(BatchSampler(data, "edge", 256, False)))
        model = kind(kind.config_class()(dropout=0), data)
        model.predictor.weight.data, model.predictor.bias.data = torch.eye(64), torch.zeros(64)
        model.loss(batch).backward()
        return model.ids.grad, model.predictor.weight.grad

    with_pictures, with_text = gradients(BOTH[:1]), gradients(BOTH[1:])
    assert torch.allclose(with_pictures[0], with_text[0])
    assert not torch.allclose(with_pictures[1], with_text[1])


@pytest.mark.parametrize("name", MODELS)
def test_lists_are_masked_ordered_and_repeatable(name):
    data = planted.scattered()
    scorer = fitted(name, data)
    found = lists(scorer, data)
    assert np.isfinite(found.scores).all()
    assert (np.diff(found.scores) <= 0).all()
    assert not np.take_along_axis(data.matrix.toarray(), found.items, 1).any()
    assert all(len(set(row)) == 5 for row in found.items)
    assert np.array_equal(lists(scorer, data, users=[7]).items[0], found.items[7])
    assert np.array_equal(lists(fitted(name, data), data).scores, found.scores)


@pytest.mark.parametrize("name", MODELS)
def test_a_reloaded_model_gives_the_same_lists(name, tmp_path):
    data = planted.scattered()
    ids = Catalogue(*(pd.Index([f"{n:03}" for n in range(size)]) for size in data.matrix.shape))
    log = Events.of_matrix(data.matrix, ids)
    recipe = Recipe(model=name).model_dump(mode="json")
    model = Recommender(name=name, recipe=recipe, scorer=fitted(name, data), catalogue=ids, log=log)
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    assert loaded.recommend().equals(model.recommend())
    assert loaded.recommend_for_items(["001", "002"]).equals(
        model.recommend_for_items(["001", "002"])
    )


@pytest.mark.parametrize("name", TRAINED)
def test_the_seed_matters(name):
    data = planted.scattered()
    assert not torch.equal(*(fitted(name, data, 1, seed).items for seed in (0, 1)))


@pytest.mark.parametrize("name", MODELS)
def test_config_round_trips_and_rejects_unknown_keys(name):
    config = model_class(name).config_class()
    assert config.parse(config().model_dump(mode="json")) == config()
    with pytest.raises(UserError, match="unknown key 'layres'"):
        config.parse({"layres": 2})
    assert all(config.parse(point) for point in grid_points(config.space))


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_training_leaves_the_shared_features_alone(name):
    data = planted.scattered(trainable=True)
    before = data.content.features("visual").clone()
    fitted(name, data, 1)
    assert torch.equal(data.content.features("visual"), before)


class LargestTensor(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.size = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_sparse:
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize("name", TRAINED)
def test_no_dense_matrix_of_items_by_items_or_users(name):
    size = 2600
    data = planted.as_data(sparse.random_array((size, size), density=2e-3, rng=0).toarray() > 0)
    kind = model_class(name)
    with LargestTensor() as largest:
        model = kind(kind.config_class()(), data)
        batch = next(iter(BatchSampler(data, "edge", 256, kind.uses_negatives)))
        run_epoch(model, [batch], Adam(model.parameters()), 0.01)
        lists(model.scorer(), data)
    assert size < largest.size < size * size / 2
