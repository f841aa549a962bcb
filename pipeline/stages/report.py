"""Write the report, and print the results."""

import logging

from pipeline.evaluation.evidence import Evidence
from pipeline.project import has_baseline
from pipeline.report.page import write_report
from pipeline.report.study import Run
from pipeline.stages import paths
from pipeline.stages.results import read_summary
from pipeline.store.files import user_path

log = logging.getLogger(__name__)


def run() -> None:
    summary = read_summary()
    (answer,) = write_report(paths.REPORT, [Run(summary, Evidence.read(paths.PER_USER))], {})
    log.info(f"\n{summary.as_text()}\n\n{answer}\nReport: {paths.REPORT / 'index.html'}")
    if not has_baseline(user_path(".")):
        log.info("`dvc metrics diff` needs a committed baseline. To make this run the baseline:")
        log.info(
            '  git add params.yaml dvc.lock metrics.json ratings.json && git commit -m "Baseline"'
        )
