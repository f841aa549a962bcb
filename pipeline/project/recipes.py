"""A recipe from params.yaml, or from a saved model."""

import os
from typing import TYPE_CHECKING, Any

from pipeline.datasets.options import FilterOptions
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.request import TRUSTED
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project.config import Params
from pipeline.training.options import TrainingOptions, TuningOptions
from pipeline.training.recipe import Recipe, Trust

if TYPE_CHECKING:
    from pipeline.saved.state import ModelState


def recipe_of(params: Params, model: str) -> Recipe:
    """Without any modality, and with its choices still open."""
    return Recipe(
        model=model,
        reading=params.dataset.reading,
        filters=params.dataset.part(FilterOptions),
        content=params.content,
        cold_items=params.evaluation.cold_items,
        training=params.training.part(TrainingOptions),
        seed=params.seed,
        device=params.device,
        tuning=params.tuning.part(TuningOptions),
        search_space=params.tuning.spaces.get(model),
        mask_validation=params.evaluation.mask_validation,
        only_unseen_items=params.split.method == "cold_items",
        settings=params.model_settings.get(model, {}),
    )


def encoding_of(params: Params, modality: str, extractor: str | None = None) -> Encoding:
    request = params.request(modality, extractor)
    return Encoding(
        request=request,
        modality=params.every_modality[modality],
        text_fields=params.dataset.text_fields,
        strip_html=params.dataset.strip_html,
    )


def fixes_items(params: Params) -> bool:
    """The papers' protocols, a published split and `cold_items` rank a catalogue that is given."""
    return params.protocol in ("paper", "mmrec") or params.split.method in ("given", "cold_items")


def is_whole(model: "ModelState") -> bool:
    """Files before version 3 hold only a part of their recipe."""
    return "training" in model.recipe


def saved_recipe(model: "ModelState", params: Params) -> Recipe:
    """The project says where the work runs, where vectors lie, and which code may run."""
    if not MODELS.is_named(model.name) and model.name not in params.models:
        raise UserError(
            f"The model {model.name} is not in this project or an installed package. If you trust "
            "that class, add it to models in params.yaml."
        )
    recipe = Recipe.parse(model.recipe) if is_whole(model) else _completed(model, params)
    encodings = {m: _in_project(x, params) for m, x in recipe.encodings.items()}
    return recipe.model_copy(update={"encodings": encodings, "device": params.device})


def _completed(model: "ModelState", params: Params) -> Recipe:
    own = model.recipe
    content = model.content
    modalities = own.get("encodings")
    if modalities is None:
        kept = content.maps if content else params.used_modalities
        modalities = kept if MODELS.load(model.name).uses_content else []
    encoders = content.encoders if content else {}
    parts: dict[str, Any] = {
        "filters": params.dataset.part(FilterOptions).model_copy(update=own["filters"]),
        "encodings": {
            m: encoders[m].encoding if m in encoders else encoding_of(params, m) for m in modalities
        },
    }
    if content and modalities:
        parts["trust"] = Trust(weights=content.weights, scale=content.scale)
    return recipe_of(params, model.name).model_copy(update=own | parts)


def _in_project(encoding: Encoding, params: Params) -> Encoding:
    """A file never names code that runs: neither an address, nor the hub's own code."""
    request = encoding.request
    request.require_allowed()
    changes: dict[str, Any] = {"device": params.device}
    if not request.has_encoder:
        file = getattr(params.extractor, f"{request.modality}_file", None)
        if request.name == "precomputed" and file:
            changes["file"] = file
    elif spec := request.spec:
        trusted = [x.checkpoint for x in params.extractors.values() if x.trust_remote_code]
        trusted += os.environ.get(TRUSTED, "").split(",")
        runs_code = spec.trust_remote_code and spec.checkpoint in trusted
        changes["spec"] = spec.model_copy(update={"trust_remote_code": runs_code})
    elif not EXTRACTORS.is_named(request.name):
        named = [name for modality in params.every_modality for name in params.field(modality)]
        if request.name not in named:
            raise UserError(
                f"The extractor {request.name} is not in this project or an installed package. If "
                f"you trust that class, name it in extractor.{request.modality}."
            )
    return encoding.model_copy(update={"request": request.model_copy(update=changes)})
