"""Validate params.yaml and write each stage's plan. The one stage that always runs."""

from pathlib import Path
from typing import Any

from pipeline.config import Params, load_params
from pipeline.datasets.options import FilterOptions, SourceOptions, is_url
from pipeline.errors import UserError
from pipeline.extractors.catalogue import MODALITIES, WITHOUT_ENCODER
from pipeline.extractors.checkpoints import local_path
from pipeline.models import model_class, model_files
from pipeline.stages import fingerprints, plans
from pipeline.store.files import file_digest, files_under, user_path, write_json
from pipeline.training.options import TrainingOptions, TuningOptions

# Lists are written at least this long, whatever the cutoffs.
LIST_LENGTH = 20


def run() -> None:
    params = load_params()
    _require_content_for_models(params)
    _plan_data(params)
    _plan_extraction(params)
    _plan_models(params)


def _write(name: str, plan: plans.Plan, inputs: Any = None, *more_code: Path) -> None:
    module = name.replace("/", "_").split("_")[0]
    code = fingerprints.code(Path(__file__).with_name(f"{module}.py"), *more_code)
    content = {"settings": plan.model_dump(mode="json"), "code": code, "inputs": inputs}
    write_json(plans.plan_file(name), content)


def _plan_data(params: Params) -> None:
    source, filters = params.dataset.part(SourceOptions), params.dataset.part(FilterOptions)
    tables: Any = None
    pictures = None
    if source.name == "local":
        pictures = _check_local_items(params)
        given = [user_path(path) for path in (source.interactions, source.items) if path]
        if not given[0].is_file():
            raise UserError(f"{given[0]} does not exist. Check dataset.interactions.")
        tables = [(str(path), file_digest(path)) for path in given]
    elif source.source and not is_url(source.source):
        tables = fingerprints.stamps(files_under(user_path(source.source)))
    _write("download", plans.DownloadPlan(source=source, download=params.download), tables)
    _write("prepare", plans.PreparePlan(filters=filters))
    _write("images", plans.ImagesPlan(download=params.download), pictures)
    _write("split", plans.SplitPlan(filters=filters, split=params.split))


def _check_local_items(params: Params) -> str:
    """Refuse an encoder that would have no input. Gives the picture files' fingerprint."""
    from pipeline.datasets.filtering import describe_items  # pandas is slow to import.
    from pipeline.datasets.local import load_items

    items = describe_items(load_items(params.dataset), params.dataset.text_fields)
    for modality, column in (("visual", "image"), ("textual", "text")):
        chosen = getattr(params.extractor, modality)
        if chosen not in WITHOUT_ENCODER and (items[column] == "").all():
            raise UserError(
                f"extractor.{modality} is {chosen}, but no item has any {column}. Give "
                f"dataset.items a table that has it, or set extractor.{modality} to "
                f"{' or '.join(WITHOUT_ENCODER)}."
            )
    return fingerprints.stamps(Path(x) for x in items["image"].tolist() if x and not is_url(x))


def _plan_extraction(params: Params) -> None:
    for modality in MODALITIES:
        request = params.request(modality)
        path = local_path(request.name, request.spec) if request.spec else None
        weights = fingerprints.stamps(files_under(path)) if path else None
        plan = plans.ExtractPlan(request=request, impute=params.dataset.missing == "impute")
        _write(f"extract_{modality}", plan, weights)


def _plan_models(params: Params) -> None:
    evaluation, files = params.evaluation, model_files()
    seeds = list(range(params.seed, params.seed + params.seeds))
    content = plans.ContentPlan(models=params.models, content=params.content)
    _write("content", content, None, *(files[name] for name in params.models))
    for name in params.models:
        plan = plans.TrainPlan(
            settings=params.model_settings.get(name, {}),
            tuning=params.tuning.part(TuningOptions),
            search_space=params.tuning.spaces.get(name),
            training=params.training.part(TrainingOptions),
            seeds=seeds,
            device=params.device,
            list_length=max(LIST_LENGTH, *evaluation.cutoffs),
            mask_validation=evaluation.mask_validation,
            cold_users=evaluation.cold_users,
            cold_items=evaluation.cold_items,
        )
        _write(f"train/{name}", plan, None, files[name])
    _write(
        "evaluate",
        plans.EvaluatePlan(
            dataset=params.dataset.name, models=params.models, seeds=seeds, evaluation=evaluation
        ),
    )
    _write("report", plans.Plan(), None, *(fingerprints.PACKAGE / "report").glob("templates/*"))


def _require_content_for_models(params: Params) -> None:
    if params.extractor.visual == params.extractor.textual == "none":
        kinds = {name: model_class(name) for name in params.models}
        needy = [name for name, kind in kinds.items() if kind.uses_content and kind.needs_content]
        if needy:
            raise UserError(
                f"Both extractors are none, but these models need item features: "
                f"{', '.join(needy)}. Choose an extractor, or take them out of models."
            )
