"""Where a training step's time goes: the share of each kind of kernel, and of all the rest."""

import cProfile
import pstats
from collections import Counter
from itertools import islice

from tabulate import tabulate

from benchmarks import epochs
from benchmarks.baby import arguments
from pipeline.models.common.sampler import BatchSampler
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

KINDS = {
    "dense products": "kernels/cpu/dense.py",
    "sparse products": "kernels/cpu/sparse.py",
    "contrastive terms": "kernels/cpu/contrast.py",
    "Adam": "kernels/cpu/adam.py",
    "row kernels": "kernels/cpu/rowwise.py",
}
BATCHES = 3


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="*", default=list(TWINS), choices=TWINS)
    options = parser.parse_args()
    data, rows = epochs.baby_data(options.folder, ContentOptions(pca=128), "cpu"), []
    for name in options.models:
        model = epochs.build(name, data)
        step = epochs.our_step(model)
        batches = iter(BatchSampler(data, "edge", epochs.BATCH_SIZE, model.uses_negatives))
        model.start_epoch()
        for batch in islice(batches, 2):
            step(batch)
        with cProfile.Profile(builtins=True) as profile:
            for batch in islice(batches, BATCHES):
                step(batch)
        seconds: Counter[str] = Counter()
        for (file, _, _), (_, _, own, _, _) in pstats.Stats(profile).stats.items():
            kind = next((k for k, end in KINDS.items() if file.endswith(end)), "PyTorch and Python")
            seconds[kind] += own
        shares = {
            kind: 100 * seconds[kind] / seconds.total() for kind in [*KINDS, "PyTorch and Python"]
        }
        rows.append({"model": name, "ms a step": 1000 * seconds.total() / BATCHES, **shares})
    print(tabulate(rows, "keys", "pipe", floatfmt=".0f"))


if __name__ == "__main__":
    main()
