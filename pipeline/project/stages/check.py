"""Validate params.yaml and write each stage's plan. The one stage that always runs."""

import platform
from typing import TYPE_CHECKING

from pipeline.cluster.connection import require_ray
from pipeline.extractors import checkpoints, languages
from pipeline.extractors.catalogue import WITHOUT_ENCODER
from pipeline.messages.errors import NoContentError, UserError
from pipeline.project.config import Params, load_params
from pipeline.project.decisions import Resolution, models_needing_content
from pipeline.project.scaffold import require_current_stages
from pipeline.project.stages import planning
from pipeline.project.stages.plans import plan_file
from pipeline.project.stages.resolving import catalogue, resolve
from pipeline.store.files import write_json

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.datasets.shop import Shop


def run() -> None:
    require_current_stages()
    params = load_params()
    _require_file_names(params.models)
    resolution = resolve(params)
    _require_runners(resolution.params)
    for stage, plan in checked_plans(params, resolution).items():
        write_json(plan_file(stage), plan)
    write_json(plan_file("cluster"), params.cluster.model_dump())


def _require_file_names(models: list[str]) -> None:
    """DVC names each model's files after it."""
    for name in models:
        if ":" in name and platform.system() == "Windows":
            dotted = name.replace(":", ".")
            raise UserError(f"Windows allows no colon in a file's name. In models, write {dotted}")


def _require_runners(params: Params) -> None:
    """An encoder that the user listed must be at hand before any other has worked."""
    for modality in params.raced_modalities:
        if getattr(params.extractor, modality) == "auto":
            continue
        for name in params.field(modality):
            if spec := params.request(modality, name).spec:
                checkpoints.resolve(name, spec)


def checked_plans(
    written: Params, resolution: Resolution, shop: "Shop | None" = None
) -> planning.Plans:
    """`shop` spares a second reading, if the caller has the tables already."""
    params = resolution.params
    if params.cluster.address:
        require_ray()
    # `dvc repro ratings` needs no content. If the other stages run too, they name what they lack.
    is_strict = not params.ratings.algorithms
    inputs = {}
    if params.dataset.name == "local":
        inputs = checked_inputs(params, *catalogue(params, shop), is_strict)
    if is_strict:
        _require_content_for_models(written, params)
    plans = planning.data_plans(params, inputs) | planning.extraction_plans(params, inputs)
    # The rating track has its own rows and split, so `auto` must not change its items either.
    for_ratings = params.model_copy(update={"dataset": written.dataset})
    return plans | planning.model_plans(resolution) | planning.rating_plans(for_ratings, plans)


def checked_inputs(
    params: Params, items: "pd.DataFrame", folder: str | None, is_strict: bool = True
) -> planning.Inputs:
    from pipeline.datasets.preparing.describing import modality_inputs, require_columns

    found = {}
    as_saved = params.dataset.model_copy(update={"strip_html": False})
    for name, modality in params.every_modality.items():
        found[name] = modality_inputs(name, modality, items, folder, as_saved)
        if is_strict and modality.kind == "text" and len(params.field(name)) == 1:
            texts = languages.some_of(found[name]["input"].tolist())
            lost = languages.share_in_other_scripts(params.request(name), texts)
            languages.require_readable(params.request(name), lost)
        if is_strict and params.request(name).has_encoder and found[name].empty:
            if name in params.modalities or name == "attributes":
                key = "dataset.attributes" if name == "attributes" else f"modalities.{name}.columns"
                require_columns(items, modality.columns, key)
            raise NoContentError(
                f"extractor.{name} is {params.chosen(name)}, but no item has any "
                f"{' or '.join(modality.columns)}. If a column holds it, name that in "
                "dataset.items_columns. Or give dataset.items a table that has it, or set "
                f"extractor.{name} to {' or '.join(reversed(WITHOUT_ENCODER))}."
            )
    return found


def _require_content_for_models(written: Params, params: Params) -> None:
    if params.used_modalities or not (needy := models_needing_content(params)):
        return
    if skipped := written.used_modalities:
        raise UserError(
            f"No item has {' or '.join(skipped)} input, but every listed model needs item "
            f"features: {', '.join(needy)}. Give dataset.items a table with content, or add a "
            "model such as blend to models."
        )
    raise UserError(
        f"Every extractor is none, but these models need item features: "
        f"{', '.join(needy)}. Choose an extractor, or take them out of models."
    )
