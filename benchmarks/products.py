"""What our own dense matrix product gains over PyTorch's, in whole epochs and in a fit of Blend."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tabulate import tabulate

from benchmarks import epochs
from benchmarks.baby import Baby, arguments
from pipeline.models import model_class
from pipeline.training.job import Job
from pipeline.training.options import ContentOptions, TrainingOptions
from pipeline.training.validation import Validation

EPOCHS = {
    "128 components": (ContentOptions(pca=128), ["vbpr", "ngcf", "bm3", "mgcn"]),
    "whole features": (ContentOptions(), ["vbpr", "freedom"]),
    "trained features": (ContentOptions(trainable_features=True), ["freedom"]),
}


def blend_seconds(folder: Path) -> float:
    baby = Baby.read(folder)
    data = baby.with_real_graphs()
    validation = Validation(data, baby.validation, "ndcg@20")
    start = time.perf_counter()
    Job(model_class("blend"), data, validation, TrainingOptions()).fit({}, 0)
    return time.perf_counter() - start


def compared(work: str, seconds: Callable[[], float], turns: int) -> dict[str, object]:
    """The two take turns, after a run that loads the kernels."""
    seconds()
    gains = []
    for _ in range(turns):
        ours = seconds()
        with patch("pipeline.kernels.dense.is_compiled", new=lambda tensor: False):
            gains.append(seconds() / ours)
    return {"work": work, "gain": median(gains), "least": min(gains), "most": max(gains)}


def main() -> None:
    folder = arguments(__doc__).parse_args().folder
    rows = []
    for features, (options, models) in EPOCHS.items():
        for name in models:
            seconds = partial(epochs.ours, folder, name, options)
            rows.append(compared(f"{name}, {features}", seconds, turns=5))
    rows.append(compared("blend", partial(blend_seconds, folder), turns=3))
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
