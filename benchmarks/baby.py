"""Amazon Baby in MMRec's layout: `baby.inter.gz`, `image_knn10.npz` and `text_knn10.npz`."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.models.common.scorers import Scorer
from pipeline.training.metrics import HeldOut


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help=__doc__)
    return parser


@dataclass(frozen=True)
class Baby:
    folder: Path
    train: sparse.csr_array
    validation: sparse.csr_array
    test: sparse.csr_array

    @classmethod
    def read(cls, folder: Path) -> "Baby":
        rows = pd.read_csv(folder / "baby.inter.gz", sep="\t")
        shape = rows["userID"].max() + 1, rows["itemID"].max() + 1
        parts = [
            sparse.csr_array((np.ones(len(p), np.float32), (p["userID"], p["itemID"])), shape)
            for _, p in rows.groupby("x_label")
        ]
        return cls(folder, *parts)

    def with_real_graphs(self) -> TrainingData:
        """The ten nearest neighbours by the real features, which are not at hand themselves."""
        neighbours = {}
        for modality, name in (("visual", "image"), ("textual", "text")):
            graph = np.load(self.folder / f"{name}_knn10.npz")
            order = np.argsort(graph["row"], kind="stable")
            items, weights = (
                torch.tensor(graph[key][order]).view(-1, 10) for key in ("col", "value")
            )
            neighbours[modality] = items.long(), weights
        return TrainingData(self.train, Content(neighbours=neighbours))

    def random_features(self) -> dict[str, np.ndarray]:
        """Synthetic, with the real features' widths. Only for timing."""
        random, items = np.random.default_rng(0), self.train.shape[1]
        widths = {"visual": 4096, "textual": 384}
        return {
            m: random.standard_normal((items, width), np.float32) for m, width in widths.items()
        }

    def test_metrics(self, scorer: Scorer) -> dict[str, float]:
        """Training items are masked, validation items are not."""
        test = HeldOut(self.test)
        seen = self.train[test.users]
        lists = scorer.rank(test.users, seen, seen, 20).items
        return {key: test.mean(lists, key) for key in ("recall@20", "ndcg@20")}
