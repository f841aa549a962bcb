"""Seconds for one full evaluation: ours, a plain one, and the bare matrix product."""

import math
import timeit
from pathlib import Path

import torch

from benchmarks.baby import Baby
from pipeline.kernels.backend import keep_freed_memory
from pipeline.kernels.dense import linear
from pipeline.kernels.ranking import row_blocks
from pipeline.models.common.scorers import Embeddings


def _tables(baby: Baby) -> list[torch.Tensor]:
    random = torch.Generator().manual_seed(0)
    return [torch.randn(size, 64, generator=random) for size in baby.train.shape]


def ours(folder: Path) -> dict[str, float]:
    keep_freed_memory()
    baby = Baby.read(folder)
    users, items = _tables(baby)
    columns, blocks = items.T.contiguous(), list(row_blocks(*baby.train.shape, users.device))

    def products(multiply) -> None:
        for block in blocks:
            multiply(users[block], columns)

    actions = {
        "ours": lambda: baby.test_metrics(Embeddings(users, items)),
        "our product alone": lambda: products(linear),
        "PyTorch's product alone": lambda: products(torch.mm),
    }
    return {
        name: min(timeit.repeat(action, number=1, repeat=5)) for name, action in actions.items()
    }


def plain(folder: Path) -> float:
    baby = Baby.read(folder)
    users, items = _tables(baby)
    answers = [set(row) for row in baby.test.tolil().rows]

    def evaluate() -> tuple[float, float]:
        lists = []
        for start in range(0, len(users), 4096):
            scores = users[start : start + 4096] @ items.T
            scores[baby.train[start : start + 4096].nonzero()] = -1e10
            lists += scores.topk(20).indices.tolist()
        recall = ndcg = 0.0
        for found, wanted in zip(lists, answers, strict=True):
            hits = [rank for rank, item in enumerate(found) if item in wanted]
            ideal = sum(1 / math.log2(rank + 2) for rank in range(min(len(wanted), 20)))
            recall += len(hits) / len(wanted)
            ndcg += sum(1 / math.log2(rank + 2) for rank in hits) / ideal
        return recall, ndcg

    return min(timeit.repeat(evaluate, number=1, repeat=3))
