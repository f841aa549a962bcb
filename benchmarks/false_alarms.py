"""How often two draws of noise get a verdict, and how often real features beat shuffled ones.

It reads the split and the textual features of a project in which `dvc repro` has run.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterable
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.evaluation.evidence import Ranks
from pipeline.evaluation.measuring import for_test, measure
from pipeline.evaluation.probe.probe import Probe
from pipeline.evaluation.significance import Scores, difference
from pipeline.extractors.encoding import Encoding
from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.config import Params, load_params
from pipeline.project.recipes import recipe_of
from pipeline.project.stages.inputs import read_known, read_part
from pipeline.project.stages.resolving import resolve
from pipeline.store.features import FeatureStore
from pipeline.training.vectors import Vectors
from pipeline.training.workshop import Workshop

SHUFFLED_SHARES = (0.25, 0.5, 1)
Scorer = Callable[[np.ndarray], Scores]


def on_test(items: pd.Index, params: Params, model: str) -> Scorer:
    split = read_known()
    test = read_part("test")
    users = pd.Index(test["user_id"].unique())
    encodings = {"textual": Encoding.given("textual")}
    recipe = recipe_of(params, model).model_copy(update={"encodings": encodings})
    seeds = range(params.seed, params.seed + params.seeds)
    seeded = [model] if MODELS.load(model).uses_seed else []

    def scores(features: np.ndarray) -> Scores:
        vectors = {"textual": Vectors(pd.DataFrame(features, items))}
        fits = [x.tested for x in measure(split, recipe, seeds, vectors, Workshop())]
        lists = [for_test(x.lister, recipe, users).recommend(users, 20) for x in fits]
        return Ranks.of(test, {model: lists}, seeded).scores(model, "ndcg@20")

    return scores


def by_probe(items: pd.Index, params: Params) -> Scorer:
    probe = Probe(pd.concat([read_part("train"), read_part("validation")]), "ndcg@20")
    names = map(str, range(1000))
    question = "new_items" if params.split.method == "cold_items" else "known_items"

    def scores(features: np.ndarray) -> Scores:
        name = next(names)
        probe.show(name, features[items.get_indexer(probe.items)])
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


def alarms(scores: Scorer, x: np.ndarray, draws: int, shuffles: int) -> dict[str, str]:
    random = np.random.default_rng(0)
    real = scores(x)
    noise = [scores(random.standard_normal(x.shape, np.float32)) for _ in range(draws)]
    row = {"false alarms": count(combinations(noise, 2), "better", "worse")}
    for share in SHUFFLED_SHARES:
        worse = (scores(partly_shuffled(x, share, random)) for _ in range(shuffles))
        row[f"found with {share:.0%} shuffled"] = count(((y, real) for y in worse), "better")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--models", nargs="+", default=["probe", "content_knn", "blend", "freedom"])
    parser.add_argument("--draws", type=int, default=8, help="of noise")
    parser.add_argument("--shuffles", type=int, default=3, help="for each share")
    options = parser.parse_args()
    with contextlib.chdir(options.project):
        params = resolve(load_params()).params
        store = FeatureStore(paths.features("textual"))
        items = store.ids
        for model in options.models:
            scores = by_probe(items, params) if model == "probe" else on_test(items, params, model)
            row = alarms(scores, store.vectors(items), options.draws, options.shuffles)
            print(params.split.method, model, row, flush=True)


if __name__ == "__main__":
    main()
