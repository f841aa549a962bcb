"""Write the report, and print the results."""

import logging

from pipeline.project import paths
from pipeline.project.results import read_run
from pipeline.project.tools import has_baseline
from pipeline.report.page import write_report
from pipeline.report.reasons import gaps
from pipeline.report.study import Study
from pipeline.store.files import user_path

log = logging.getLogger(__name__)


def run() -> None:
    (answer,) = write_report(paths.REPORT, [last := read_run()], {})
    if not has_baseline(user_path(".")):
        results = paths.METRICS, paths.RATINGS, paths.GAINS, paths.ANSWER
        files = " ".join(str(x) for x in results if x.exists())
        log.info("To make this run the baseline of `dvc metrics diff`:")
        log.info(f'  git add params.yaml dvc.lock {files} && git commit -m "Baseline"')
    parts = [
        last.summary.as_text(),
        *gaps(Study([last])),
        answer,
        f"Report: {paths.REPORT / 'index.html'}",
    ]
    if last.summary.is_benchmark:
        parts.append(parts.pop(0))
    log.info("\n" + "\n\n".join(parts))
