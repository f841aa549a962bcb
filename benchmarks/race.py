"""Train on Baby with either release's defaults, and print each epoch's seconds and scores."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.baby import Baby
from pipeline.config import parse_params
from pipeline.models import model_class
from pipeline.training.validation import Validation

try:
    from pipeline.training.job import Job

    fit = Job.fit
except ImportError:  # The first release.
    from pipeline.training.fitting import fit_model as fit

    from pipeline.training.loop import Job


class Watched(Validation):
    def __call__(self, scorer):
        self.scorer = scorer
        return super().__call__(scorer)


def main(folder: str, name: str) -> None:
    baby, epochs = Baby.read(Path(folder)), []
    data = baby.with_real_graphs()
    validation = Watched(data, baby.validation, "ndcg@20")
    job = Job(model_class(name), data, validation, parse_params({}).training)
    # Only FREEDOM's graph is at hand, and not its features.
    settings = {"regularization": 0} if name == "freedom" else {}
    fit(replace(job, options=job.options.model_copy(update={"epochs": 1})), settings, 1)
    start = time.perf_counter()

    def watch(epoch) -> None:
        """The clock stands still while the test rows are scored. They choose nothing."""
        nonlocal start
        seconds = time.perf_counter() - start
        if epoch.validation > max((x["validation"] for x in epochs), default=0):
            test = baby.test_metrics(validation.scorer)["ndcg@20"]
            epochs.append({"seconds": seconds, "validation": epoch.validation, "test": test})
        start = time.perf_counter() - seconds

    fit(job, settings, 0, watch=watch)
    print(json.dumps({"seconds": time.perf_counter() - start, "improvements": epochs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
