"""Seconds for an epoch of SASRec and of its plain twin, on a project's training rows."""

import argparse
import contextlib
import random
import time
from pathlib import Path

import torch

from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import keep_freed_memory
from pipeline.project.stages.inputs import read_dataset
from pipeline.training.experiment import Experiment
from pipeline.training.loop import run_epoch
from tests.twins.sequential import SASRecTwin

BATCH, TWIN_STEPS = 1024, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    with contextlib.chdir(parser.parse_args().project):
        job = Experiment(read_dataset(("train", "validation"))).job("sasrec")
    model = job.kind(job.kind.config_class()(), job.data)
    twin, batches = SASRecTwin(model), list(model.batches(BATCH))
    optimizer, size = torch.optim.Adam(twin.p.values()), len(twin.pieces) // len(batches)
    keep_freed_memory()
    run_epoch(model, batches[:2], ours := Adam(model.parameters()), 1e-3)
    start = time.perf_counter()
    run_epoch(model, model.batches(BATCH), ours, 1e-3)
    middle = time.perf_counter()
    for _ in range(TWIN_STEPS):
        optimizer.zero_grad()
        twin.loss(random.sample(twin.pieces, size)).backward()
        optimizer.step()
    plain = (time.perf_counter() - middle) * len(batches) / TWIN_STEPS
    print(f"ours {middle - start:.1f} s, twin {plain:.1f} s, gain {plain / (middle - start):.1f}")


if __name__ == "__main__":
    main()
