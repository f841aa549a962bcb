"""The rating track. With no algorithm listed, it writes an empty result and reads no data."""

from pipeline.project import paths
from pipeline.project.stages.plans import RatingsPlan
from pipeline.store.files import write_json, write_text


def run() -> None:
    plan = RatingsPlan.read("ratings")
    metrics = {}
    paths.RATINGS_REPORT.mkdir(parents=True, exist_ok=True)
    if plan.ratings.algorithms:
        from pipeline.project.stages.rating_study import run_study

        metrics = run_study(plan)
    else:  # DVC warns of an empty folder.
        write_text(paths.RATINGS_REPORT / "README", "To run this track, list ratings.algorithms.\n")
    write_json(paths.RATINGS, metrics)
