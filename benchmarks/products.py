"""What our own dense matrix product gains over PyTorch's, in whole epochs and in a fit of Blend."""

import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from tabulate import tabulate

from benchmarks import epochs
from benchmarks.baby import Baby, arguments
from pipeline.models import model_class
from pipeline.training.job import Job
from pipeline.training.options import ContentOptions, TrainingOptions
from pipeline.training.validation import Validation

MODELS = ("vbpr", "ngcf", "bm3", "mgcn")


def blend_seconds(folder: Path) -> float:
    baby = Baby.read(folder)
    data = baby.with_real_graphs()
    validation = Validation(data, baby.validation, "ndcg@20")
    start = time.perf_counter()
    Job(model_class("blend"), data, validation, TrainingOptions()).fit({}, 0)
    return time.perf_counter() - start


def compared(work: str, seconds: Callable[[], float]) -> dict[str, object]:
    ours = seconds()
    with patch("pipeline.kernels.dense.is_compiled", return_value=False):
        theirs = seconds()
    return {"work": work, "PyTorch's s": theirs, "ours s": ours, "gain": theirs / ours}


def main() -> None:
    folder = arguments(__doc__).parse_args().folder
    options = ContentOptions(pca=128)
    rows = [compared(x, lambda x=x: epochs.ours(folder, x, options)) for x in MODELS]
    rows.append(compared("blend", lambda: blend_seconds(folder)))
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
