"""Every trained model agrees with its plain twin on loss, gradients and final table."""

import contextlib
from collections import Counter

import pytest
import torch

from pipeline.kernels import noise
from pipeline.kernels.backend import pytorch_path
from pipeline.models import model_class
from pipeline.models.common.sampler import BatchSampler
from tests.planted import BOTH, FIVE, TRAINED, WITH_CONTENT, scattered
from tests.twins import TWINS, plain

VARIANTS = [
    ("bprmf", {"penalty": "frobenius"}),
    ("lightgcn", {"penalty": "frobenius", "layers": 1}),
    ("lightgcn", {"factors": 70}),
    ("vbpr", {"penalty": "frobenius"}),
    ("freedom", {"regularization": 0}),
    ("dgcf", {"layers": 2, "intents": 2, "independence": 0.5}),
    ("dgcf", {"iterations": 1}),
    ("sgl", {"augmentation": "node", "layers": 1}),
    ("sgl", {"augmentation": "walk"}),
    ("mmgcn", {"layers": 3}),
    ("lgmrec", {"hypergraph_layers": 2, "keep": 1}),
    ("pgl", {"mode": "global", "regularization": 0}),
]


class Draws:
    """The n-th draw of a width is the same for both sides, and for all rows of a table."""

    def __init__(self):
        self.calls = Counter()

    def uniform_like(self, x):
        width = x.shape[-1]
        self.calls[width] += 1
        random = torch.Generator().manual_seed(1000 * width + self.calls[width])
        return torch.rand(width, generator=random).to(x.device).expand_as(x)

    def dropout(self, x, rate, training=True):
        return x * (self.uniform_like(x) >= rate) / (1 - rate) if training and rate else x

    def weighted_draw(self, weights, size):
        return (-torch.log1p(-self.uniform_like(weights)) / weights).argsort()[:size]


@pytest.fixture(autouse=True)
def same_draws(monkeypatch):
    ours, theirs = Draws(), Draws()
    for name in ("uniform_like", "dropout"):
        monkeypatch.setattr(noise, name, getattr(ours, name))
    for name in ("uniform_like", "dropout", "weighted_draw"):
        monkeypatch.setattr(plain, name, getattr(theirs, name))


def assert_close(ours, theirs, what):
    error = (ours.to_dense().cpu() - theirs).norm()
    assert error <= 5e-4 * theirs.norm() + 1e-7, f"{what}: {error} against {theirs.norm()}"


def assert_agree(name, settings=None, device="cpu", **data_options):
    def build(device):
        torch.manual_seed(0)
        # Large enough that a wrong penalty shows.
        config = kind.config_class().parse({"regularization": 0.3, **(settings or {})})
        return kind(config, scattered(device=device, **data_options)).to(device)

    kind = model_class(name)
    model, twin = build(device), TWINS[name](build("cpu"))
    model.start_epoch()
    twin.start_epoch()
    batches = list(BatchSampler(model.data, "edge", 200, model.uses_negatives))
    for batch in (batches[0], batches[-1]):
        triples = (batch.index[role].cpu() for role in (batch.user, batch.positive, batch.negative))
        loss, expected = model.loss(batch), twin.loss(*triples)
        assert_close(loss, expected, "loss")
        loss.backward()
        expected.backward()
        for key, parameter in model.named_parameters():
            assert (parameter.grad is None) == (twin.p[key].grad is None), key
            if parameter.grad is not None:
                assert_close(parameter.grad, twin.p[key].grad, key)
            parameter.grad = twin.p[key].grad = None
    twin.training, scorer = False, model.scorer()
    assert_close(torch.cat([scorer.users, scorer.items]), twin.table(), "Z")


@pytest.mark.parametrize("path", [contextlib.nullcontext, pytorch_path])
@pytest.mark.parametrize("name", TRAINED)
def test_agrees(name, path):
    with path():
        assert_agree(name)


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_variant_agrees(name, settings):
    assert_agree(name, settings)


@pytest.mark.parametrize("modalities", [BOTH, BOTH[:1], BOTH[1:], FIVE])
@pytest.mark.parametrize("name", [name for name in TRAINED if name in WITH_CONTENT])
def test_agrees_with_trainable_features_and_any_modalities(name, modalities):
    assert_agree(name, modalities=modalities, trainable=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", TRAINED)
def test_agrees_on_cuda(name):
    assert_agree(name, device="cuda", trainable=True)
