"""Time one peer library. Runs in the peers' own environment, and prints JSON on its last line."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

BATCH_SIZE, WIDTH = 2048, 64


def recbole(train: sparse.csr_matrix, model: str) -> float:
    """Seconds per epoch, from the batches that fit in three seconds."""
    import torch
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model

    Path("baby").mkdir(exist_ok=True)
    header = "user_id:token\titem_id:token"
    np.savetxt(
        "baby/baby.inter", np.transpose(train.nonzero()), "%d", "\t", header=header, comments=""
    )
    settings = {
        "data_path": ".",
        "use_gpu": False,
        "train_batch_size": BATCH_SIZE,
        "embedding_size": WIDTH,
        "n_layers": 3,
        "eval_args": {"split": {"RS": [1, 0, 0]}},
    }
    config = Config(model=model, dataset="baby", config_dict=settings)
    loader = data_preparation(config, create_dataset(config))[0]
    network = get_model(model)(config, loader.dataset)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
    network.train()
    marks = [time.perf_counter()]
    for batch in loader:
        optimizer.zero_grad()
        network.calculate_loss(batch).backward()
        optimizer.step()
        marks.append(time.perf_counter())
        if len(marks) > 4 and marks[-1] - marks[1] > 3:
            break
    return float(np.median(np.diff(marks[1:]))) * len(loader)


def cornac(train: sparse.csr_matrix) -> float:
    """VBPR's seconds per epoch: the difference between runs of no epoch and of one."""
    from cornac.data import Dataset, ImageModality
    from cornac.models import VBPR

    rows = Dataset.from_uir([(u, i, 1.0) for u, i in zip(*train.nonzero(), strict=True)], seed=0)
    features = np.random.default_rng(0).standard_normal((train.shape[1], 4096 + 384), np.float32)
    rows.add_modalities(item_image=ImageModality(features=features).build())
    seconds = []
    for epochs in (0, 1):
        start = time.perf_counter()
        VBPR(k=WIDTH, k2=WIDTH, n_epochs=epochs, batch_size=BATCH_SIZE, verbose=False).fit(rows)
        seconds.append(time.perf_counter() - start)
    return seconds[1] - seconds[0]


def implicit(train: sparse.csr_matrix) -> list[dict]:
    """BPR's tables after more and more epochs, for a few settings, with the time to reach them."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    snapshots = []
    for rate, regularization in ((0.01, 0.01), (0.01, 0.05), (0.05, 0.05), (0.05, 0.1)):
        threads = int(os.environ["OMP_NUM_THREADS"])
        model = BayesianPersonalizedRanking(
            WIDTH, rate, regularization, num_threads=threads, random_state=0
        )
        seconds = 0.0
        for model.iterations in (10, 15, 25, 50, 100, 200):
            start = time.perf_counter()
            model.fit(train, show_progress=False)
            seconds += time.perf_counter() - start
            file = f"implicit-{len(snapshots)}.npz"
            np.savez(file, users=model.user_factors, items=model.item_factors)
            snapshots.append({"file": file, "seconds": seconds, "settings": [rate, regularization]})
    return snapshots


if __name__ == "__main__":
    _, peer, *arguments = sys.argv
    del sys.argv[1:]  # RecBole reads the command line by itself.
    run = {"recbole": recbole, "cornac": cornac, "implicit": implicit}[peer]
    print(json.dumps(run(sparse.csr_matrix(sparse.load_npz("train.npz")), *arguments)))
