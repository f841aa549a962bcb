"""Does speed cost accuracy? Models beside their twins, and with and without PCA.

It reads the split and the features of a project in which `dvc repro` has run.
"""

import argparse
import contextlib
import statistics
from pathlib import Path

import torch
from tabulate import tabulate

from benchmarks.epochs import twin_step
from pipeline.datasets.dataset import PARTS
from pipeline.models.common.sampler import BatchSampler
from pipeline.models.common.scorers import Embeddings, Scorer
from pipeline.project.config import load_params
from pipeline.project.stages.inputs import read_dataset
from pipeline.training.experiment import Experiment
from pipeline.training.job import Job
from pipeline.training.loop import is_recovering
from pipeline.training.metrics import HeldOut
from pipeline.training.options import ContentOptions, FitOptions, TrainingOptions
from tests.twins import TWINS

OPTIONS = TrainingOptions(batch_size=2048, patience=10)
WAYS = {
    "ours": ContentOptions(),
    "pca": ContentOptions(pca=128),
    "twin": ContentOptions(trainable_features=True),
}


def train_twin(name: str, job: Job, seed: int) -> Scorer:
    """With stock Adam, and the loop's own rule for stopping."""
    torch.manual_seed(seed)
    model = job.kind(job.kind.config_class()(), job.data)
    twin = TWINS[name](model)
    step, results = twin_step(twin, model.config.learning_rate), []
    for epoch in range(OPTIONS.epochs):
        twin.training = True
        twin.start_epoch()
        for batch in BatchSampler(job.data, "edge", OPTIONS.batch_size, model.uses_negatives):
            step(batch)
        twin.training = False
        scorer = Embeddings(*job.data.all_nodes.split(twin.table().detach().clone()))
        results.append((job.validation(scorer), -epoch, scorer))
        is_stale = epoch + max(results)[1] >= OPTIONS.patience
        if is_stale and not is_recovering([x[0] for x in results]):
            break
    return max(results)[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument(
        "--models", nargs="+", default=["lightgcn", "bm3", "freedom"], choices=TWINS
    )
    parser.add_argument("--ways", nargs="+", default=["ours", "twin"], choices=WAYS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with contextlib.chdir(options.project):
        dataset = read_dataset(PARTS, load_params().used_modalities)
    held_out = HeldOut(dataset.catalogue.held_out(dataset.rows("test")))
    seen = dataset.catalogue.matrix(dataset.rows("train", "validation"))[held_out.users]
    rows = []
    for name in options.models:
        rows.append({"model": name})
        for way in options.ways:
            fitting = FitOptions(training=OPTIONS, device="cpu")
            job, scores = Experiment(dataset, fitting, WAYS[way]).job(name), []
            for seed in range(options.seeds):
                scorer = train_twin(name, job, seed) if way == "twin" else job.fit({}, seed).scorer
                lists = scorer.rank(held_out.users, seen, seen, 20)
                scores.append(held_out.mean(lists.items, "ndcg@20"))
            rows[-1][way] = f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}"
        print(rows[-1], flush=True)
    print(f"Test nDCG@20, mean ± deviation over seeds\n{tabulate(rows, 'keys', 'pipe')}")


if __name__ == "__main__":
    main()
