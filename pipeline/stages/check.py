"""Validate params.yaml and write each stage's plan. The one stage that always runs."""

from typing import TYPE_CHECKING

from pipeline.cluster.connection import require_ray
from pipeline.config import Params, load_params
from pipeline.errors import UserError
from pipeline.extractors.catalogue import WITHOUT_ENCODER
from pipeline.models import model_class
from pipeline.stages import planning
from pipeline.stages.plans import plan_file
from pipeline.store.files import write_json

if TYPE_CHECKING:
    import pandas as pd


def run() -> None:
    params = load_params()
    for stage, plan in checked_plans(params).items():
        write_json(plan_file(stage), plan)
    write_json(plan_file("cluster"), params.cluster.model_dump())


def checked_plans(params: Params) -> planning.Plans:
    if params.cluster.address:
        require_ray()
    items = planning.local_items(params)
    # `dvc repro ratings` needs no content. If the other stages run too, they name what they lack.
    if not params.ratings.algorithms:
        _require_content_for_models(params)
        if items is not None:
            require_input_for_encoders(params, items)
    plans = planning.data_plans(params, items) | planning.extraction_plans(params)
    return plans | planning.model_plans(params) | planning.rating_plans(params)


def require_input_for_encoders(params: Params, items: "pd.DataFrame") -> None:
    for modality, column in (("visual", "image"), ("textual", "text")):
        chosen = getattr(params.extractor, modality)
        if chosen not in WITHOUT_ENCODER and (items[column] == "").all():
            raise UserError(
                f"extractor.{modality} is {chosen}, but no item has any {column}. Give "
                f"dataset.items a table that has it, or set extractor.{modality} to "
                f"{' or '.join(reversed(WITHOUT_ENCODER))}."
            )


def _require_content_for_models(params: Params) -> None:
    if params.extractor.visual == params.extractor.textual == "none":
        kinds = {name: model_class(name) for name in params.models}
        needy = [name for name, kind in kinds.items() if kind.uses_content and kind.needs_content]
        if needy:
            raise UserError(
                f"Both extractors are none, but these models need item features: "
                f"{', '.join(needy)}. Choose an extractor, or take them out of models."
            )
