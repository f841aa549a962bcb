"""Seconds per epoch of each model and of its plain twin."""

import statistics
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from benchmarks.baby import Baby
from pipeline.kernels.adam import Adam
from pipeline.kernels.backend import keep_freed_memory
from pipeline.models import model_class
from pipeline.models.common.base import TrainedModel
from pipeline.models.common.batches import Batch
from pipeline.models.common.data import TrainingData
from pipeline.models.common.sampler import BatchSampler
from pipeline.training.content import build_content
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

BATCH_SIZE, RATE = 2048, 1e-3
# A slow model is timed on the batches that fit in this time, and on three at least.
SECONDS = 1.0


@cache
def baby_data(folder: Path, options: ContentOptions, device: str) -> TrainingData:
    baby, where = Baby.read(folder), torch.device(device)
    return TrainingData(baby.train, build_content(baby.random_features(), options, where), where)


def build(name: str, data: TrainingData) -> TrainedModel:
    torch.manual_seed(0)
    kind = model_class(name)
    return kind(kind.config_class()(), data).to(data.device)


def our_step(model: TrainedModel) -> Callable[[Batch], None]:
    keep_freed_memory()
    optimizer = Adam(model.parameters())

    def step(batch: Batch) -> None:
        model.loss(batch).backward()
        optimizer.step(RATE)

    return step


def twin_step(twin, rate: float = RATE) -> Callable[[Batch], None]:
    optimizer = torch.optim.Adam(twin.p.values(), lr=rate)

    def step(batch: Batch) -> None:
        roles = (batch.user, batch.positive, batch.negative)
        optimizer.zero_grad()
        twin.loss(*(batch.index[role] for role in roles)).backward()
        optimizer.step()

    return step


def ours(folder: Path, name: str, options: ContentOptions, device: str = "cpu") -> float:
    model = build(name, baby_data(folder, options, device))
    return epoch_seconds(model, model.start_epoch, our_step(model))


def twin(folder: Path, name: str) -> float:
    model = build(name, baby_data(folder, ContentOptions(trainable_features=True), "cpu"))
    plain = TWINS[name](model)
    return epoch_seconds(model, plain.start_epoch, twin_step(plain))


def epoch_seconds(
    model: TrainedModel, start_epoch: Callable, step: Callable[[Batch], None]
) -> float:
    """Sampling, the epoch's start with its first batch, and the median of the other batches."""

    def timed(action: Callable, *given: object) -> float:
        start = time.perf_counter()
        action(*given)
        if model.data.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    sampler = BatchSampler(model.data, "edge", BATCH_SIZE, model.uses_negatives)
    first, *others = sampler
    start_epoch()
    for _ in range(2):  # Compiles, allocates the optimiser's state, and lets the heap settle.
        step(first)
    opening = timed(list, sampler) + timed(start_epoch) + timed(step, first)
    steps: list[float] = []
    for batch in others:
        steps.append(timed(step, batch))
        if len(steps) >= 3 and sum(steps) > SECONDS:
            break
    return opening + len(others) * statistics.median(steps)
