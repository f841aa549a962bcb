"""Our epochs and evaluation beside the plain twins' and the peers', on equal threads."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from tabulate import tabulate

from benchmarks import epochs, peers, ranking
from benchmarks.baby import arguments
from pipeline.training.options import ContentOptions
from tests.twins import TWINS

TRAIN_FEATURES = {"lightgcn_m", "lattice", "bm3", "freedom", "mgcn", "smore", "pgl"}
WITH_PCA = {"vbpr", "lattice", "bm3", "freedom"}
PCA_WIDTH = 128


def show(rows: list[dict]) -> None:
    print(f"\n{tabulate(rows, 'keys', 'pipe', floatfmt='.3g')}", flush=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="*", default=list(TWINS), choices=TWINS)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not options.no_peers:
        peers.install()
    # Two processes, because our training changes the allocator's settings. They take turns.
    we, they = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))

    def ours(name: str, settings: dict, device: str = "cpu", **content: object) -> float:
        given = options.folder, name, settings, ContentOptions(**content), device
        return we.submit(epochs.ours, *given).result()

    cases = [(name, name, {}) for name in options.models]
    if "freedom" in options.models:
        cases.append(("freedom, λ = 0", "freedom", {"regularization": 0}))
    rows = []
    for label, name, settings in cases:
        twin, frozen = (
            they.submit(epochs.twin, options.folder, name, settings).result(),
            ours(name, settings),
        )
        same = ours(name, settings, trainable_features=True) if name in TRAIN_FEATURES else frozen
        row = {"model": label, "twin s": twin, "ours s": frozen, "gain": twin / frozen}
        row |= {"same mathematics": twin / same, "by freezing": same / frozen}
        if label in WITH_PCA:
            row["gain with PCA"] = twin / ours(name, settings, pca=PCA_WIDTH)
        if name in peers.PEER_OF and not options.no_peers:
            row["gain on peer"] = peers.epoch_seconds(options.folder, name) / frozen
        if torch.cuda.is_available():
            row["CUDA s"] = ours(name, settings, "cuda")
        print(row, flush=True)
        rows.append(row)
    if rows:
        means = {
            key: statistics.geometric_mean(row[key] for row in rows[: len(options.models)])
            for key in ("gain", "same mathematics", "by freezing")
        }
        show([*rows, {"model": "geometric mean", **means}])

    times = {"plain": they.submit(ranking.plain, options.folder).result()}
    times |= we.submit(ranking.ours, options.folder).result()
    show(
        [
            {"evaluation": k, "seconds": s, "against ours": s / times["ours"]}
            for k, s in times.items()
        ]
    )
    if not options.no_peers:
        show(we.submit(peers.race_implicit, options.folder).result())
    print(f"\n{torch.get_num_threads()} threads; CUDA: {torch.cuda.is_available()}")


if __name__ == "__main__":
    main()
