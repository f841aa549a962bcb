"""Each heavy stage on a private Ray beside the local run: a synthetic shop, tiny encoders."""

import os
import tempfile
from pathlib import Path

from tabulate import tabulate

from benchmarks.scale import SIZES, measured, write_shop
from tests.checkpoints import Checkpoints
from tests.projects import Project

TIMED = ["extract visual", "extract textual", "train freedom"]
STAGES = ["check", "download", "prepare", "images", "split", *TIMED[:2], "content", TIMED[2]]


def main() -> None:
    rows = {stage: {"stage": stage} for stage in TIMED}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tiny, shop = Checkpoints(folder / "weights"), write_shop(folder, *SIZES["baby"])
        for name, address in (("no Ray", None), ("Ray", "local")):
            os.environ["RECEVAL_CACHE"] = str(folder / f"cache {name}")
            project = Project(
                folder / name,
                dataset=shop,
                extractors={x: {"checkpoint": tiny[x]} for x in ("resnet50", "sbert")},
                models=["freedom"],
                seeds=4,
                training={"epochs": 5, "batch_size": 2048},
                cluster={"address": address},
            )
            for stage in STAGES:
                seconds, _ = measured(project, f"python -m pipeline stage {stage}")
                rows.get(stage, {})[f"{name}, s"] = seconds
    print(tabulate(rows.values(), "keys", "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
