"""The recall and the speed of the approximate neighbour search, against the exact one."""

import argparse
import time
from pathlib import Path

import torch
from tabulate import tabulate

from pipeline.kernels.neighbours import MOST_EXACT_ROWS, approximate, exact
from pipeline.kernels.rows import normalize
from pipeline.store.features import FeatureStore

SEARCHED, JUDGED, QUERIES = 40, 10, 2000


def synthetic(rows: int, width: int = 384) -> torch.Tensor:
    """Clusters in a 48-dimensional subspace, with a little noise outside it."""
    torch.manual_seed(0)
    points = torch.randn(1000, 48)[torch.randint(1000, (rows,))] + torch.randn(rows, 48)
    return points @ torch.randn(48, width) + torch.randn(rows, width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", type=Path, nargs="*", help="feature stores")
    tables = {
        str(p): torch.tensor((s := FeatureStore(p)).vectors(s.ids))
        for p in parser.parse_args().stores
    }
    rows = []
    for name, x in {**tables, "synthetic": synthetic(MOST_EXACT_ROWS + 1)}.items():
        unit, start = normalize(x), time.perf_counter()
        found = approximate(unit, SEARCHED)[1][:QUERIES, :JUDGED]
        middle = time.perf_counter()
        truth = exact(unit, SEARCHED, unit[:QUERIES])[1]
        exact_seconds = (time.perf_counter() - middle) * len(x) / len(truth)
        recall = (found >= truth[:, [JUDGED - 1]] - 1e-5).float().mean()
        rows.append([name, *x.shape, 100 * float(recall), middle - start, exact_seconds])
    headers = ["features", "items", "width", f"recall@{JUDGED} %", "seconds", "exact, extrapolated"]
    print(tabulate(rows, headers, "pipe", floatfmt=".1f"))


if __name__ == "__main__":
    main()
