"""The last run's models and data, for the commands that use them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pipeline.config import PARAMS, load_params, read_params
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.dataset import PARTS
from pipeline.errors import UserError
from pipeline.models import MODELS
from pipeline.serving.layouts import Features, Parts
from pipeline.serving.recommender import Recommender
from pipeline.stages import paths
from pipeline.stages.inputs import read_dataset, read_part
from pipeline.stages.results import read_summary
from pipeline.stages.train import planned_experiment
from pipeline.store.tables import read_table


def open_model(choice: str | None) -> Recommender:
    """A saved file, a model of the last run, or by default that run's best on validation."""
    for listed in read_params().get("models") or [] if PARAMS.exists() else []:
        if ":" in str(listed):  # Its scorer's class is known only once it has been imported.
            MODELS.load(listed)
    if choice and Path(choice).is_file():
        return Recommender.load(choice)
    summary = read_summary()
    name = choice or summary.best_on_validation
    if name not in summary.runs:
        raise UserError(
            f"{name!r} is neither a file nor in the last run: {', '.join(summary.runs)}"
        )
    items = read_table(paths.ITEMS, ["item_id", "title"])
    return replace(Recommender.load(paths.model(name)), titles=dict(items.to_numpy().tolist()))


def refit(model: Recommender) -> Recommender:
    """On the train, validation and test rows together, with the choices made on validation."""
    # A file's own word for its model could be any address, and must not be imported.
    name = next((x for x in read_summary().runs if x == model.name), None)
    if name is None:
        raise UserError(f"The last run has no {model.name}. Add it to models, and run: dvc repro")
    return planned_experiment(name, PARTS).refit(model, name)


def export_data(write: Callable[[Path, Catalogue, Parts, Features], None], folder: Path) -> None:
    dataset = read_dataset(PARTS, load_params().used_modalities)
    write(folder, dataset.catalogue, {name: read_part(name) for name in PARTS}, dataset.features)
