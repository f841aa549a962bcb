"""Does the race find the best encoder, and what does it cost?

It runs in a project that lists several encoders, and in which `dvc repro split` has run.
"""

import argparse
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from tabulate import tabulate

from pipeline import api
from pipeline.evaluation.race import Encoded, Race, Runner
from pipeline.project.stages import racing
from pipeline.project.stages.inputs import read_part
from pipeline.project.stages.plans import RacePlan

Field = Callable[[], list[Runner]]
DRAWS = 10


def given(file: Path) -> Runner:
    """Row n of the file is the item n."""
    vectors = np.load(file).astype(np.float32)

    def encode(ids: pd.Index) -> Encoded:
        return Encoded(vectors[ids.astype(int)], len(ids), seconds_for_all=0)

    return Runner("given", file.stem, encode)


def draws(plan: RacePlan, field: Field, items: int) -> Iterator[dict[str, object]]:
    """Each draw keeps another four fifths of the rows, which changes the most taken items."""
    train = read_part("train")
    validation = read_part("validation")
    rows = pd.concat([train, validation])[["user_id", "item_id"]]
    catalogue = pd.Index(rows["item_id"].unique())
    groups = racing.same_content(catalogue, dict.fromkeys(x.request.modality for x in plan.runners))
    judge = Race(train, validation, plan.metric, groups, plan.seed, plan.tolerance)
    everyone = judge.heat(field(), len(catalogue))
    print(tabulate([{"encoder": x.label, **x.gain.finding} for x in everyone], "keys", "pipe"))
    for runner in everyone:
        judge.probe.show(runner.label, runner.encoded.vectors)
    for seed in range(DRAWS):
        drawn = api.split(rows, seed=seed)
        race = Race(drawn["train"], drawn["validation"], plan.metric, groups, seed, plan.tolerance)
        runners = field()
        start = time.process_time()
        winners = race.run(runners, [], items)
        seconds = time.process_time() - start
        beside = ()
        for modality, winner in winners.items():
            teams = [(*beside, x.label) for x in everyone if x.modality == modality]
            best = max(teams, key=judge.score)
            if winner:
                beside += (winner.label,)
            gap = judge.gap(best, beside)
            yield {
                "draw": seed,
                "modality": modality,
                "winner": winner.name if winner else "none",
                "best on all items": best[-1],
                "gap": gap.value,
                "verdict": gap.verdict,
                "CPU s": seconds,
                "encoded": [x.encoded.items for x in runners if x.modality == modality],
            }


def cost(plan: RacePlan) -> dict[str, float]:
    """With an empty cache. What the losers would cost in full is extrapolated from their sample."""
    with TemporaryDirectory() as folder, patch.dict(os.environ, RECEVAL_CACHE=folder):
        start = time.process_time()
        runners = racing.race(plan)[1]
        seconds = time.process_time() - start
        winners = [x for x in runners if x.outcome == "won"]
        everything = len(read_part("items"))
    print(tabulate([(x.label, x.outcome, *x.encoded[1:]) for x in runners]))
    beyond = seconds - sum(
        x.encoded.seconds_for_all * x.encoded.items / everything for x in winners
    )
    in_full = sum(x.encoded.seconds_for_all for x in runners if x not in winners)
    return {"beyond the winner, s": beyond, "losers in full, s": in_full, "share": beyond / in_full}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=["draws", "cost"])
    parser.add_argument("project", type=Path)
    parser.add_argument("--files", nargs="+", type=Path, help="vectors that race in their place")
    parser.add_argument("--items", type=int, help="in place of extractor.race_items")
    options = parser.parse_args()
    files = [file.resolve() for file in options.files or []]
    with contextlib.chdir(options.project):
        plan = RacePlan.read("race")

        def field() -> list[Runner]:
            return [*map(given, files)] or [*map(racing.runner, plan.runners)]

        if options.question == "cost":
            rows = [cost(plan)]
        else:
            rows = list(draws(plan, field, options.items or plan.items))
    print(tabulate(rows, "keys", "pipe", floatfmt=".3f"))


if __name__ == "__main__":
    main()
