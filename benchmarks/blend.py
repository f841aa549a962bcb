"""`blend` and `auto` on Baby with its real graphs. Training items are masked, validation not."""

import time

from tabulate import tabulate

from benchmarks.baby import Baby, arguments
from pipeline.models import model_class
from pipeline.training.job import Job
from pipeline.training.options import TrainingOptions
from pipeline.training.validation import Validation


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--models", nargs="+", default=["blend", "auto"], choices=["blend", "auto"])
    parser.add_argument("--seconds", type=float, default=900, help="auto's budget")
    options = parser.parse_args()
    baby = Baby.read(options.folder)
    data = baby.with_real_graphs()
    validation = Validation(data, baby.validation, "ndcg@20")
    for name in options.models:
        job = Job(model_class(name), data, validation, TrainingOptions(batch_size=2048))
        settings, start = (
            {"seconds": options.seconds} if name == "auto" else {},
            time.perf_counter(),
        )
        fitted = job.fit(
            settings,
            0,
            announce=lambda t: print(t.settings, t.state, t.validation, flush=True),
        )
        seconds = time.perf_counter() - start
        print(tabulate(fitted.contributions, "keys", "pipe", floatfmt=".2f"))
        print(fitted.config.model_dump(exclude={"weights", "members"}))
        result = {"model": name, "seconds": seconds, "validation ndcg@20": fitted.validation}
        print(tabulate([result | baby.test_metrics(fitted.scorer)], "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
