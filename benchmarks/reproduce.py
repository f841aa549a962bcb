"""BPRMF, LightGCN and FREEDOM on Baby under MMRec's protocol, beside the reported Recall@20."""

import sys
import time
from dataclasses import replace
from functools import partial

from tabulate import tabulate

from benchmarks.baby import Baby, arguments
from pipeline.cluster.pool import Pool
from pipeline.models import model_class
from pipeline.project.config import parse_params
from pipeline.training.job import Job
from pipeline.training.tuning import Search
from pipeline.training.validation import Validation

REPORTED_RECALL = {"bprmf": 5.75, "lightgcn": 7.54, "freedom": 9.92}
# Part of each of MMRec's grids. FREEDOM's λ is 0 because only its graph is at hand.
SMALL_GRIDS = {
    "bprmf": {"regularization": [1, 0.1, 0.01]},
    "lightgcn": {"layers": [3, 4], "regularization": [0.01]},
    "freedom": {"edge_dropout": [0.8]},
}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--whole-grid", action="store_true", help="all of MMRec's grid points")
    options = parser.parse_args()
    baby = Baby.read(options.folder)
    params = parse_params(
        {
            "protocol": "mmrec",
            "model_settings": {"freedom": {"regularization": 0}},
            "tuning": {"spaces": {} if options.whole_grid else SMALL_GRIDS},
        }
    )
    data = baby.with_real_graphs()
    validation, rows = Validation(data, baby.validation, params.training.metric), []
    for name, reported in REPORTED_RECALL.items():
        job, start = Job(model_class(name), data, validation, params.training), time.time()
        study = Search(
            Pool(partial(replace, job)),
            params.model_settings[name],
            params.tuning,
            params.seed,
            None,
        )
        space = params.tuning.spaces[name]
        best = study.run(space)
        metrics = baby.test_metrics(best.scorer)
        rows.append(
            {
                "model": name,
                "chosen on validation": best.config.model_dump(include=set(space)),
                "best epoch": best.best_epoch,
                **metrics,
                "reported recall@20": reported,
                "difference %": 100 * (metrics["recall@20"] / reported - 1),
                "seconds": round(time.time() - start),
            }
        )
        print(name, [(t.settings, t.validation) for t in study.trials], rows[-1], flush=True)
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))
    if any(row["difference %"] < -5 for row in rows):
        sys.exit("A model is more than 5% below its reported recall.")


if __name__ == "__main__":
    main()
