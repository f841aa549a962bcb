"""From params to each stage's plan: its settings, and fingerprints of its code and local files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config import Params
from pipeline.datasets.folders import locate
from pipeline.datasets.options import FilterOptions, SourceOptions, is_url
from pipeline.errors import UserError
from pipeline.extractors.catalogue import MODALITIES, Modality
from pipeline.extractors.checkpoints import local_path
from pipeline.models import model_files
from pipeline.ratings.process import installed_versions
from pipeline.stages import fingerprints, paths, plans
from pipeline.store.files import file_digest, files_under, user_path
from pipeline.training.options import TrainingOptions, TuningOptions

if TYPE_CHECKING:
    import pandas as pd

# Lists are written at least this long, whatever the cutoffs.
LIST_LENGTH = 20
_TEMPLATES = list(fingerprints.PACKAGE.glob("report/templates/*"))

Plans = dict[str, dict[str, Any]]


def local_items(params: Params) -> "pd.DataFrame | None":
    if params.dataset.name != "local":
        return None
    from pipeline.datasets.describing import describe_items  # pandas is slow to import.
    from pipeline.datasets.local import load_items

    items = load_items(locate(params.dataset).items, params.dataset)
    return describe_items(items, params.dataset.text_fields, strip_html=False)


def data_plans(params: Params, items: "pd.DataFrame | None") -> Plans:
    source, filters = params.dataset.part(SourceOptions), params.dataset.part(FilterOptions)
    tables, pictures = _source_files(source), None
    if items is not None:
        pictures = fingerprints.stamps(Path(x) for x in items["image"] if x and not is_url(x))
    return {
        **_plan("download", plans.DownloadPlan(source=source, download=params.download), tables),
        **_plan("prepare", plans.PreparePlan(filters=filters)),
        **_plan("images", plans.ImagesPlan(download=params.download), pictures),
        **_plan("split", plans.SplitPlan(filters=filters, split=params.split)),
    }


def extract_plan(params: Params, modality: Modality) -> plans.ExtractPlan:
    impute = params.dataset.missing == "impute"
    return plans.ExtractPlan(request=params.request(modality), impute=impute)


def extraction_plans(params: Params) -> Plans:
    found: Plans = {}
    for modality in MODALITIES:
        plan, files = extract_plan(params, modality), []
        if plan.request.file:
            files = _existing(plan.request.file, f"extractor.{modality}_file")
        elif plan.request.spec and (path := local_path(plan.request.name, plan.request.spec)):
            files = files_under(path)
        found |= _plan(f"extract_{modality}", plan, fingerprints.stamps(files))
    return found


def model_plans(params: Params) -> Plans:
    evaluation, files, metric = params.evaluation, model_files(), params.training.metric
    seeds = list(range(params.seed, params.seed + params.seeds))
    content = plans.ContentPlan(models=params.models, content=params.content)
    found = _plan("content", content, None, *(files[name] for name in params.models))
    for name in params.models:
        plan = plans.TrainPlan(
            settings=params.model_settings.get(name, {}),
            tuning=params.tuning.part(TuningOptions),
            search_space=params.tuning.spaces.get(name),
            training=params.training.part(TrainingOptions),
            seeds=seeds,
            device=params.device,
            list_length=max(LIST_LENGTH, int(metric.split("@")[1]), *evaluation.cutoffs),
            mask_validation=evaluation.mask_validation,
            cold_users=evaluation.cold_users,
            cold_items=evaluation.cold_items,
            only_unseen_items=params.split.method == "cold_items",
        )
        found |= _plan(f"train/{name}", plan, None, files[name])
    evaluate = plans.EvaluatePlan(
        dataset=params.dataset.name,
        models=params.models,
        seeds=seeds,
        evaluation=evaluation,
        metric=metric,
        content=params.content,
    )
    return found | _plan("evaluate", evaluate) | _plan("report", plans.Plan(), None, *_TEMPLATES)


def rating_plans(params: Params) -> Plans:
    options = params.ratings
    if not options.algorithms:
        return _plan("ratings", plans.RatingsPlan())
    sources = [params.dataset.part(SourceOptions), *options.more_datasets]
    versions = installed_versions(options)
    plan = plans.RatingsPlan(
        ratings=options, sources=sources, download=params.download, versions=versions
    )
    inputs = [_source_files(source) for source in sources]
    if options.features and "auto" in options.algorithms:
        inputs.append(fingerprints.stamps(map(paths.features, MODALITIES)))
    code = [*fingerprints.PACKAGE.glob("ratings/*/*.py"), *_TEMPLATES]
    return _plan("ratings", plan, inputs, *code)


def _source_files(source: SourceOptions) -> Any:
    if source.name == "local":
        return [(str(path), file_digest(path)) for path in locate(source).files]
    if source.source and not is_url(source.source):
        return fingerprints.stamps(_existing(source.source, "dataset.source"))
    return None


def _plan(name: str, plan: plans.Plan, inputs: Any = None, *more_code: Path) -> Plans:
    module = name.replace("/", "_").split("_")[0]
    code = fingerprints.code(Path(__file__).with_name(f"{module}.py"), *more_code)
    return {name: {"settings": plan.model_dump(mode="json"), "code": code, "inputs": inputs}}


def _existing(location: str, key: str) -> list[Path]:
    if not (path := user_path(location)).exists():
        raise UserError(f"{path} does not exist. Check {key}.")
    return files_under(path)
