"""Damaged files, scarce memory, forks, threads, and what other systems and libraries do."""

import importlib.metadata
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import api
from pipeline.cluster.connection import require_ray
from pipeline.extractors import pretrained
from pipeline.kernels import neighbours
from pipeline.kernels.backend import choose_device
from pipeline.messages.errors import UserError
from pipeline.models.bprmf import BPRMF
from pipeline.training.memory import require_memory
from tests import planted
from tests.projects import REPOSITORY, Project, write_shop


@pytest.fixture
def rows(tmp_path):
    return pd.read_csv(write_shop(tmp_path / "shop")["interactions"], dtype=str)


def test_every_changed_byte_of_a_saved_model_is_refused(rows, tmp_path):
    api.fit(rows, "itemknn").save(file := tmp_path / "model")
    saved, random = file.read_bytes(), np.random.default_rng(0)
    assert api.load(file).name == "itemknn"
    for place in [*random.integers(len(saved), size=200), *range(180)]:
        other = saved[place] ^ random.choice([1, random.integers(1, 256)])
        file.write_bytes(saved[:place] + bytes([other]) + saved[place + 1 :])
        with pytest.raises(UserError, match="is damaged"):
            api.load(file)


@pytest.mark.parametrize(
    "exhaust",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: np.empty(2**60, np.uint8),
        lambda: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA")),
        lambda: (_ for _ in ()).throw(RuntimeError("MPS backend out of memory")),
    ],
    ids=["PyTorch", "NumPy", "CUDA", "MPS"],
)
def test_a_trial_that_runs_out_of_memory_does_not_lose_the_search(rows, exhaust):
    class Greedy(BPRMF):
        def start_epoch(self):
            if self.config.factors == 8:
                exhaust()

    def fit(*factors):
        tuning = {"method": "grid", "spaces": {"Greedy": {"factors": list(factors)}}}
        return api.fit(rows, Greedy, training={"epochs": 1}, tuning=tuning)

    assert fit(8, 10**12, 4).settings["factors"] == 4
    with pytest.raises(UserError, match="ran out of memory"):
        fit(8)


def test_a_gpus_estimate_grows_with_the_batch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (4e9, 4e9))
    data = replace(planted.scattered(), device=SimpleNamespace(type="cuda"))
    require_memory(BPRMF, BPRMF.config_class()(), data, 1024)
    with pytest.raises(UserError, match="4.0 GB are free"):
        require_memory(BPRMF, BPRMF.config_class()(), data, 10**6)


FORK_AND_THREADS = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from pipeline import api

model = api.load(sys.argv[1])
expected = model.recommend()
with ThreadPoolExecutor(8) as threads:
    assert all(threads.map(lambda _: model.recommend().equals(expected), range(200)))
if not os.fork():
    os._exit(not model.recommend().equals(expected))
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.slow
def test_a_model_serves_threads_and_a_forked_child(rows, tmp_path, layer):
    api.fit(rows, "itemknn").save(tmp_path / "model")
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-c", FORK_AND_THREADS, str(tmp_path / "model")]
    subprocess.run(command, cwd=REPOSITORY, env=os.environ | variables, check=True, timeout=200)


def test_the_main_track_needs_nothing_that_windows_lacks(tmp_path, monkeypatch):
    chosen = {"visual": "noise", "textual": "tfidf"}
    project = Project(tmp_path / "p", dataset=write_shop(tmp_path / "shop"), extractor=chosen)
    project.set(models=["vbpr"], training={"epochs": 1})
    monkeypatch.setitem(sys.modules, "resource", None)
    for name in ("killpg", "symlink", "fork"):
        monkeypatch.delattr(os, name)
    project.run_stages(monkeypatch)
    assert project.json("costs.json")["models"]["vbpr"]["peak_mb"] > 0
    project.set(ratings={"algorithms": ["mean"]})
    with pytest.raises(UserError, match="needs Linux or macOS"):
        project.run_stages(monkeypatch)


def test_macos_trains_on_the_cpu_and_never_loads_faiss(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [choose_device(x, for_training=True).type for x in ("auto", "mps")] == ["cpu", "mps"]
    monkeypatch.setattr(neighbours, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(neighbours, "MOST_EXACT_ROWS", 1)
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert neighbours.nearest_neighbours(torch.eye(3), 1)[0].tolist() == [[0], [1], [2]]


def test_a_ray_without_tokens_is_refused(monkeypatch):
    require_ray()
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "2.50.1")
    with pytest.raises(UserError, match="without a token"):
        require_ray()


ITEMS = pd.DataFrame({"item_id": ["1"], "title": ["Mug"]})


def test_weights_are_loaded_with_the_hubs_conversion_off(monkeypatch, checkpoints):
    from transformers.modeling_utils import is_env_variable_true

    def load(*given):
        seen.append(is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION"))
        return real(*given)

    seen, real = [], pretrained.load_network
    monkeypatch.setattr(pretrained, "load_network", load)
    api.encode(
        ITEMS, "textual", "sbert", extractors={"sbert": {"checkpoint": checkpoints["sbert"]}}
    )
    assert seen == [True] and "DISABLE_SAFETENSORS_CONVERSION" not in os.environ


def test_a_403_from_the_hub_is_named(server, monkeypatch, tmp_path):
    from huggingface_hub import constants

    address = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    server.faults["/some/model/resolve/main/config.json"] = [403] * 9
    with pytest.raises(UserError, match=r"refused access \(HTTP 403\)"):
        api.encode(ITEMS, "textual", "sbert", extractors={"sbert": {"checkpoint": "some/model"}})
    assert server.requests
