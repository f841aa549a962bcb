"""The last run's models and data, for the commands that use them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.layouts import Features, Parts
from pipeline.datasets.splitting import PARTS
from pipeline.errors import UserError
from pipeline.kernels.backend import choose_device
from pipeline.models import model_class
from pipeline.serving.recommender import Recommender
from pipeline.stages import paths
from pipeline.stages.inputs import read_catalogue, read_features, read_part, read_summary
from pipeline.stages.plans import TrainPlan
from pipeline.stages.train import content_maker
from pipeline.store.tables import read_table
from pipeline.training.fitting import build_job, refit_model


def open_model(choice: str | None) -> Recommender:
    """A saved file, a model of the last run, or by default that run's best on validation."""
    if choice and Path(choice).is_file():
        return Recommender.load(choice)
    summary = read_summary()
    name = choice or summary.best_on_validation
    if name not in summary.runs:
        raise UserError(
            f"{name!r} is neither a file nor in the last run: {', '.join(summary.runs)}"
        )
    items = read_table(paths.PREPARED / "items.parquet", ["item_id", "title"])
    return replace(Recommender.load(paths.model(name)), titles=dict(items.to_numpy().tolist()))


def refit(model: Recommender) -> Recommender:
    """On the train, validation and test rows together, with the choices made on validation."""
    plan, kind = TrainPlan.read(f"train/{model.name}"), model_class(model.name)
    rows = pd.concat([read_part(part) for part in PARTS])
    catalogue, device = read_catalogue(rows, True, True), choose_device(plan.device)
    content = content_maker(model.name, catalogue)(device)
    job = build_job(kind, catalogue, rows, read_part("validation"), content, device, plan.training)
    scorer = refit_model(job, model.settings, model.epochs, plan.seeds[0]).scorer
    return replace(
        model,
        scorer=scorer,
        catalogue=catalogue,
        history=job.data.history,
        seen=job.data.matrix,
        unlisted=None,
    )


def export_data(write: Callable[[Path, Catalogue, Parts, Features], None], folder: Path) -> None:
    parts = {name: read_part(name) for name in PARTS}
    catalogue = read_catalogue(parts["train"], cold_users=True, cold_items=True)
    write(folder, catalogue, parts, read_features(catalogue))
