"""RecBole, Cornac and implicit, in an environment of their own."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse

from benchmarks.baby import Baby
from pipeline.models import model_class
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Embeddings
from pipeline.training.loop import Job
from pipeline.training.options import TrainingOptions
from pipeline.training.validation import Validation

HERE = Path(__file__).parent
ENVIRONMENT = HERE.parents[1] / ".venv-peers"
PEER_OF = {
    "bprmf": ("recbole", "BPR"),
    "ngcf": ("recbole", "NGCF"),
    "lightgcn": ("recbole", "LightGCN"),
    "sgl": ("recbole", "SGL"),
    "vbpr": ("cornac",),
}


def install() -> None:
    if not ENVIRONMENT.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    pip = [ENVIRONMENT / "bin/pip", "install", "--quiet", "-r", HERE / "requirements.txt"]
    subprocess.run(pip, check=True)


def _run(baby: Baby, scratch: str, *arguments: str) -> Any:
    sparse.save_npz(Path(scratch) / "train.npz", sparse.csr_matrix(baby.train))
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads()), "OPENBLAS_NUM_THREADS": "1"}
    command = [ENVIRONMENT / "bin/python", HERE / "run.py", *arguments]
    output = subprocess.check_output(command, cwd=scratch, env=os.environ | threads, text=True)
    return json.loads(output.splitlines()[-1])


def epoch_seconds(folder: Path, name: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        return _run(Baby.read(folder), scratch, *PEER_OF[name])


def race_implicit(folder: Path) -> list[dict[str, Any]]:
    """Training seconds to reach a validation Recall@20, with the best of four settings each."""
    baby = Baby.read(folder)
    data = TrainingData(baby.train)
    validation = Validation(data, baby.validation, "recall@20")
    theirs, ours = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for snapshot in _run(baby, scratch, "implicit"):
            tables = np.load(Path(scratch) / snapshot["file"])
            scorer = Embeddings(torch.tensor(tables["users"]), torch.tensor(tables["items"]))
            theirs.append((snapshot["seconds"], validation(scorer)))
    job = Job(model_class("bprmf"), data, validation, TrainingOptions(epochs=10, batch_size=2048))
    for rate, regularization in ((0.003, 0.01), (0.003, 0.05), (0.01, 0.01), (0.01, 0.05)):
        epochs = job.fit({"learning_rate": rate, "regularization": regularization}, 0).epochs
        times = np.cumsum([epoch.seconds for epoch in epochs])
        ours += zip(times, (epoch.validation for epoch in epochs), strict=True)
    best = max(recall for _, recall in theirs)
    return [
        {
            "validation recall@20": target,
            **{
                side: min((seconds for seconds, recall in points if recall >= target), default=None)
                for side, points in (("implicit s", theirs), ("ours s", ours))
            },
        }
        for target in (0.9 * best, best, max(recall for _, recall in ours))
    ]
