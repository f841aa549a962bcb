"""What every model must do. Adding a model's file enrols it here."""

import numpy as np
import pytest
import torch
from scipy import sparse

from pipeline.errors import UserError
from pipeline.models import model_class
from pipeline.training.loop import fit
from pipeline.training.options import TrainingOptions
from pipeline.training.validation import Validation
from tests import planted
from tests.planted import BOTH, MODELS, TRAINED, WITH_CONTENT

PERSONAL = [name for name in MODELS if name not in ("pop", "random")]


def fitted(name, data, epochs=3, seed=0):
    """Validation runs once, after the last epoch, so it cannot leak the planted answers."""
    kind = model_class(name)
    config = kind.config_class().parse({"learning_rate": 0.01} if name in TRAINED else {})
    validation = Validation(data, planted.held_out([0], data.matrix.shape), "ndcg@20")
    options = TrainingOptions(epochs=epochs, batch_size=256, validate_every=epochs)
    return fit(kind, config, data, validation, options, seed).scorer


def lists(scorer, data, k=5, users=None, masked=None):
    users = np.arange(data.users) if users is None else np.array(users)
    masked = data.matrix if masked is None else sparse.csr_array(masked)
    return scorer.rank(users, data.history[users], masked[users], k)


@pytest.mark.parametrize("name", PERSONAL)
def test_finds_each_users_hidden_item(name):
    dense, answers = planted.groups()
    data = planted.as_data(dense)
    first = lists(fitted(name, data, epochs=30), data).items[: len(answers), 0]
    assert (first == answers).mean() >= 0.9


def share_of_right_newcomers(name, modalities):
    dense, answers = planted.newcomers()
    data = planted.as_data(dense, modalities)
    old_items = np.broadcast_to(np.arange(data.items) < answers.min(), dense.shape)
    first = lists(fitted(name, data, epochs=30), data, masked=old_items).items[:-1, 0]
    return (first == answers).mean()


@pytest.mark.parametrize("modalities", [BOTH, BOTH[:1], BOTH[1:]])
@pytest.mark.parametrize("name", WITH_CONTENT)
def test_finds_what_only_content_reveals(name, modalities):
    assert share_of_right_newcomers(name, modalities) >= 0.75


@pytest.mark.parametrize("name", ["itemknn", "bprmf", "lightgcn"])
def test_interactions_alone_cannot_reveal_it(name):
    assert share_of_right_newcomers(name, BOTH) <= 0.5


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


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_training_leaves_the_shared_features_alone(name):
    data = planted.scattered(trainable=True)
    before = data.content.features("visual").clone()
    fitted(name, data, 1)
    assert torch.equal(data.content.features("visual"), before)
