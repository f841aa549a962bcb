"""The names by which a saved file finds its classes."""

import importlib
import inspect
import pkgutil
from contextlib import contextmanager

import pytest
import torch

from pipeline import datasets, models, saved
from pipeline.messages.errors import UserError
from pipeline.models.common.scorers import SameForAll
from pipeline.store.arrays import load_tree, save_tree
from pipeline.store.savable import descendants, name_in_file, plugin_module

# The names that released files hold. Add to them, and never change one.
IN_FILES = """Again AsFitted BestSellers ByFold Catalogue Clocked DenseWeights Embeddings Encoder
Events ItemContent KernelMap LowRank NextItem RandomScores SameForAll Shelf Shortlisted
SparseWeights Taste Timed WeightedSum WithNewItems"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "scorer"


def write(file, kind):
    save_tree(file, "sample", {"scorer": kind(torch.ones(3))})


def read(file):
    return load_tree(file, "sample", lambda fields: None)["scorer"]


def plugin(name, module):
    return type(name, (SameForAll,), {"__module__": module})


@contextmanager
def renamed(kind, name, module):
    before = kind.__name__, kind.__module__
    kind.__name__, kind.__module__ = name, module
    try:
        yield
    finally:
        kind.__name__, kind.__module__ = before


@pytest.fixture(scope="module")
def ours():
    for package in (datasets, models, saved):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    concrete = {x for x in descendants() if not inspect.isabstract(x)}
    return [x for x in concrete if plugin_module(x.__module__) is None]


def test_every_class_of_ours_declares_a_name(ours):
    assert sorted(x.__name__ for x in ours if x.saved_as is None) == []


def test_no_name_is_shared_or_lost(ours):
    names = [name_in_file(x) for x in ours]
    assert len(names) == len(set(names))
    assert set(IN_FILES.split()) <= set(names)


def test_a_renamed_and_moved_class_opens_an_earlier_file(file):
    write(file, SameForAll)
    earlier = file.read_bytes()
    with renamed(SameForAll, "Constant", "pipeline.elsewhere"):
        assert type(read(file)) is SameForAll
        write(file, SameForAll)
    assert file.read_bytes() == earlier


@pytest.mark.parametrize("name", ["Heir", "SameForAll"])
def test_a_plugins_subclass_and_ours_each_come_back_as_themselves(file, name):
    for kind in (plugin(name, "custom_models.heir"), SameForAll):
        write(file, kind)
        assert type(read(file)) is kind


def test_a_plugin_that_has_moved_is_found_by_its_name(file):
    kind = plugin("Wanderer", "custom_models.here")
    write(file, kind)
    with renamed(kind, "Wanderer", "a_package.there"):
        assert type(read(file)) is kind


def test_ours_never_stands_in_for_a_missing_plugin(file):
    kind = plugin("LowRank", "custom_models.missing")
    write(file, kind)
    with (
        renamed(kind, "Gone", "elsewhere"),
        pytest.raises(UserError, match="needs the class LowRank"),
    ):
        read(file)
