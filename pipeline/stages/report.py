"""Write the report, and print the results."""

from pipeline.project import has_baseline
from pipeline.report.page import render
from pipeline.stages import paths
from pipeline.stages.inputs import read_summary
from pipeline.store.files import user_path, write_text


def run() -> None:
    summary = read_summary()
    write_text(paths.REPORT / "index.html", render(summary))
    print(f"\n{summary.as_text()}\n\nReport: {paths.REPORT / 'index.html'}")
    if not has_baseline(user_path(".")):
        print("`dvc metrics diff` needs a committed baseline. To make this run the baseline:")
        print('  git add params.yaml dvc.lock metrics.json && git commit -m "Baseline"')
