"""How often two draws of noise get a verdict, and how often real features beat shuffled ones.

It reads the split and the textual features of a project in which `dvc repro` has run.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from pipeline.datasets.dataset import PARTS, Dataset
from pipeline.evaluation.probe.probe import Probe
from pipeline.evaluation.significance import Scores, difference
from pipeline.project.config import Params, load_params
from pipeline.project.stages.inputs import read_dataset
from pipeline.training.experiment import Experiment
from pipeline.training.metrics import HeldOut

SHUFFLED_SHARES = (0.25, 0.5, 1)
Scorer = Callable[[np.ndarray], Scores]


def on_test(dataset: Dataset, params: Params, model: str) -> Scorer:
    held_out = HeldOut(dataset.catalogue.held_out(dataset.rows("test")))

    def scores(features: np.ndarray) -> Scores:
        own = replace(dataset, features={"textual": features})
        fits = list(Experiment(own, params.fitting(model), params.content).fit(model))
        ranks = [held_out.ranks(x.model.rank(held_out.users, 20).items) for x in fits]
        return Scores.of(held_out, np.stack(ranks), "ndcg@20", fits[0].job.kind.uses_seed)

    return scores


def by_probe(dataset: Dataset, params: Params) -> Scorer:
    probe, names = Probe(dataset, "ndcg@20"), map(str, range(1000))
    question = "new_items" if params.split.method == "cold_items" else "known_items"

    def scores(features: np.ndarray) -> Scores:
        probe.show(name := next(names), features[dataset.catalogue.items.get_indexer(probe.items)])
        found = probe.scores(question, (name,))
        probe.forget(name)
        return found

    return scores


def partly_shuffled(x: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    moved, out = random.permutation(len(x))[: round(share * len(x))], x.copy()
    out[moved] = x[np.roll(moved, 1)]
    return out


def count(pairs: Iterable[tuple[Scores, Scores]], *verdicts: str) -> str:
    found = [difference(*pair).verdict in verdicts for pair in pairs]
    return f"{sum(found)} of {len(found)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--models", nargs="+", default=["probe", "content_knn", "blend", "freedom"])
    parser.add_argument("--draws", type=int, default=8, help="of noise")
    parser.add_argument("--shuffles", type=int, default=3, help="for each share")
    options = parser.parse_args()
    with contextlib.chdir(options.project):
        params, dataset = load_params(), read_dataset(PARTS, ["textual"])
    x = dataset.features["textual"]
    for model in options.models:
        scores = by_probe(dataset, params) if model == "probe" else on_test(dataset, params, model)
        random, real = np.random.default_rng(0), scores(x)
        noise = [scores(random.standard_normal(x.shape, np.float32)) for _ in range(options.draws)]
        row = {"false alarms": count(combinations(noise, 2), "better", "worse")}
        for share in SHUFFLED_SHARES:
            worse = (scores(partly_shuffled(x, share, random)) for _ in range(options.shuffles))
            row[f"found with {share:.0%} shuffled"] = count(((y, real) for y in worse), "better")
        print(params.split.method, model, row, flush=True)


if __name__ == "__main__":
    main()
