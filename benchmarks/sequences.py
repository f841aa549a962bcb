"""Seconds for an epoch of SASRec and of its plain twin, on a project's training rows."""

import argparse
import contextlib
import random
import time
from pathlib import Path

import torch

from pipeline.datasets.preparing.splitting import VALIDATION
from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import keep_freed_memory
from pipeline.project.stages.inputs import read_known
from pipeline.training.fitting import fit
from pipeline.training.loop import run_epoch
from pipeline.training.recipe import Recipe
from tests.twins.sequential import SASRecTwin

BATCH, TWIN_STEPS = 1024, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    with contextlib.chdir(parser.parse_args().project):
        job = fit(read_known().before(VALIDATION), Recipe(model="sasrec", epochs=1)).job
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
