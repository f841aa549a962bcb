import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

from pipeline.cluster.pool import Pool
from pipeline.cluster.shards import through_cache
from pipeline.project.stages import extract, images
from pipeline.store.cache import Cache, Entry
from tests.checkpoints import picture
from tests.nodes import Nodes
from tests.projects import Project, write_shop

pytestmark = pytest.mark.slow

ITEMS, MISSING = 1100, 7  # Three shards of vectors.


def shop_with_addresses(folder, server):
    dataset = write_shop(folder, users=500, items=ITEMS)
    items = pd.read_csv(dataset["items"], dtype=str)
    items["image"] = [f"{server.url}/{i}.png" for i in range(ITEMS)]
    items["description"] = [f"{' '.join(str(i))} red mug" for i in range(ITEMS)]
    items.to_csv(dataset["items"], index=False)
    server.files |= {f"/{i}.png": picture(i) for i in range(ITEMS) if i != MISSING}
    return dataset | {"min_interactions": 0}


def test_a_cluster_that_loses_nodes_gives_the_local_result(
    tmp_path, server, checkpoints, monkeypatch, capsys
):
    params = {
        "dataset": shop_with_addresses(tmp_path / "shop", server),
        "download": {"allow_private_addresses": True},
        "extractors": {name: {"checkpoint": checkpoints[name]} for name in ("resnet50", "sbert")},
        "models": ["freedom"],
        "seeds": 3,
        "device": "cpu",
        "training": {"epochs": 12},
        "tuning": {"method": "optuna", "trials": 8, "batch": 4},
        "ratings": {"algorithms": ["mean", "sklearn_ridge"]},
    }
    local = Project(tmp_path / "local", **params)
    local.run_stages(monkeypatch)
    monkeypatch.setenv("RECEVAL_CACHE", str(tmp_path / "another cache"))
    server.requests.clear()
    server.faults["/300.png"] = ["stall"]  # Keeps a worker busy.

    with Nodes() as nodes:
        spread = Project(tmp_path / "spread", **params, cluster={"address": nodes.address})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        environment, said, kills = spread.environment() | {"PYTHONUNBUFFERED": "1"}, "", 0
        with subprocess.Popen(["dvc", "repro"], cwd=spread.folder, env=environment, **pipes) as run:
            for line in run.stdout:
                said += line
                is_first_trial = line.startswith("Trial") and said.count("Trial {") == 1
                if line.endswith(("stage images\n", "extract visual\n")) or is_first_trial:
                    nodes.kill_a_busy_worker()
                    nodes.add_worker()
                    kills += 1
        assert (run.returncode, kills) == (0, 3), said
        assert list(nodes.folder.glob("node*/checkpoints/*/*/config.json"))
        assert not list(nodes.folder.glob("node*/v1/features"))

    for modality in ("visual", "textual"):
        here, there = (x.table(f"data/features/{modality}.parquet") for x in (local, spread))
        assert there["item_id"].is_unique and list(there["item_id"]) == list(here["item_id"])
        np.testing.assert_allclose(*(np.stack(x["embedding"]) for x in (here, there)), atol=1e-5)
    for file in ("data/images/failures.csv", "ratings.json"):
        assert (spread.folder / file).read_text() == (local.folder / file).read_text()
    assert "HTTP 404" in (spread.folder / "data/images/failures.csv").read_text()
    here, there = (pd.read_csv(x.folder / "data/runs/freedom/trials.csv") for x in (local, spread))
    assert len(there) == 8
    pd.testing.assert_frame_equal(*(x.drop(columns="seconds") for x in (here, there)), atol=0.05)
    metrics = local.json("metrics.json")["freedom"]
    assert spread.json("metrics.json")["freedom"] == pytest.approx(metrics, abs=0.1)

    # The results are in this machine's cache, and where work runs is no reason to run it again.
    server.requests.clear()
    (spread.folder / "params.yaml").write_text((local.folder / "params.yaml").read_text())
    assert spread.dvc("repro") == {"check"}
    monkeypatch.chdir(spread.folder)
    images.run()
    assert set(server.requests) == {f"/{MISSING}.png"}
    capsys.readouterr()
    extract.run("visual")
    assert "encoded 0 new inputs" in capsys.readouterr().out


PRIVATE_CLUSTER = """
import json, os, psutil
from pipeline.cluster.options import ClusterOptions
from pipeline.messages.errors import UserError

def refuse(state):
    raise UserError("said by a worker")

pool = ClusterOptions(address="local").pool(lambda: os.urandom(8).hex())
results = [x() for x in [pool.submit(lambda state: (os.getpid(), state)) for _ in range(12)]]
try:
    pool.submit(refuse)()
except UserError as error:
    message = str(error)
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
sockets = [s for process in family for s in process.net_connections()]
addresses = [s.laddr.ip for s in sockets] + [s.raddr.ip for s in sockets if s.raddr]
print(json.dumps([os.getpid(), results, message, addresses]))
"""


def test_a_private_cluster_keeps_to_loopback_and_builds_one_state_per_worker(tmp_path):
    output = Project(tmp_path / "project").run(sys.executable, "-c", PRIVATE_CLUSTER)
    line = next(line for line in output.splitlines() if line.startswith("["))
    driver, results, message, addresses = json.loads(line)
    assert driver not in dict(results)
    assert len({state for _, state in results}) == len(dict(results))
    assert message == "said by a worker"
    assert addresses and set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


SEVERAL_GPUS = """
import json, os
from pipeline.cluster.options import ClusterOptions

os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"GPU": 2})
pool = ClusterOptions(address="local").pool(dict, wants_gpu=True)
print(json.dumps([pool.submit(lambda state: os.getpid())() for _ in range(3)]))
"""


def test_no_worker_is_used_again_on_a_node_with_several_gpus(tmp_path):
    """Ray only counts these GPUs, so none has to exist."""
    output = Project(tmp_path / "project").run(sys.executable, "-c", SEVERAL_GPUS)
    workers = json.loads(next(line for line in output.splitlines() if line.startswith("[")))
    assert len(set(workers)) == 3


class EagerPool(Pool):
    width = 4

    def submit(self, function, *arguments):
        return partial(dict, function(self.state, *arguments))


def test_shards_under_way_together_make_nothing_twice():
    asked = []

    def work(state, inputs):
        asked.extend(inputs)
        return {key: ValueError(key) if key == "x" else Entry(key.encode()) for key in inputs}

    shards = [(text, dict.fromkeys(text)) for text in ("abx", "bcx", "cd", "a", "ax", "xe")]
    with Cache("letters") as cache:
        finished = list(through_cache(EagerPool(dict), cache, work, shards))
        assert set(cache.get("abcdex")) == set("abcde")
    assert sorted(asked) == list("abcdex")
    assert [shard.made for shard in finished] == [3, 1, 1, 0, 0, 1]
    for text, results, _ in finished:
        assert set(results) == set(text)
        assert all(results[key].value == key.encode() for key in text if key != "x")
