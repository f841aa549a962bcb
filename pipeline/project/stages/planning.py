"""From params to each stage's plan: its settings, and fingerprints of its code and local files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.datasets.names import SOURCES
from pipeline.datasets.options import FilterOptions, SourceOptions, is_url
from pipeline.datasets.reading.formats import FORMATS
from pipeline.datasets.sources.folders import locate
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.catalogue import AUTO
from pipeline.extractors.checkpoints import local_path
from pipeline.messages.errors import UserError
from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.config import Params
from pipeline.project.decisions import Resolution
from pipeline.project.departures import departures
from pipeline.project.recipes import encoding_of, fixes_items, recipe_of
from pipeline.project.stages import plans
from pipeline.ratings.process import installed_versions
from pipeline.settings.modalities import BEFORE_TEXT, MAIN_COLUMNS
from pipeline.store import fingerprints
from pipeline.store.files import digest, files_under, item_file, read_json, user_path
from pipeline.store.fingerprints import PACKAGE
from pipeline.training.options import ContentOptions
from pipeline.training.recipe import Recipe

if TYPE_CHECKING:
    import pandas as pd

# Lists are written at least this long, whatever the cutoffs.
_LIST_LENGTH = 20
_TEMPLATES = list(PACKAGE.glob("report/templates/*"))

Plans = dict[str, dict[str, Any]]
Inputs = dict[str, "pd.DataFrame"]


def data_plans(params: Params, inputs: Inputs) -> Plans:
    source = params.dataset.part(SourceOptions)
    prepare = prepare_plan(params)
    download = plans.DownloadPlan(source=source, download=params.download)
    images = plans.ImagesPlan(download=params.download)
    split = plans.SplitPlan(
        filters=_without_text(prepare.filters), split=params.split, fixes_items=fixes_items(params)
    )
    return {
        **_plan("download", download, source_files(source), *_reading_code(source)),
        **_plan("prepare", prepare),
        **_plan("images", images, _item_files(inputs, "visual")),
        **_plan("split", split),
    }


def _reading_code(source: SourceOptions) -> list[Path]:
    return [SOURCES.file(source.family), *map(FORMATS.file, FORMATS.entries())]


def _without_text(filters: FilterOptions) -> FilterOptions:
    """For the stages that get a screened shop, so that other text does not make them run again."""
    return filters.model_copy(update={"text_fields": None})


def prepare_plan(params: Params) -> plans.PreparePlan:
    filters = params.dataset.part(FilterOptions)
    return plans.PreparePlan(filters=filters, modalities=params.every_modality)


def extract_plan(params: Params, modality: str, name: str | None = None) -> plans.ExtractPlan:
    """No filter looks at a further modality, so the items that lack its input get the mean."""
    request = params.request(modality, name)
    is_further = modality not in MAIN_COLUMNS and request.has_encoder
    impute = is_further or params.dataset.missing != "drop"
    fetches = is_further and params.every_modality[modality].names_files
    download = {"download": params.download} if fetches else {}
    return plans.ExtractPlan(request=request, impute=impute, **download)


def extraction_plans(params: Params, inputs: Inputs) -> Plans:
    found: Plans = {}
    for modality in params.every_modality:
        first, *others = (_extraction(params, modality, x, inputs) for x in params.field(modality))
        if others:
            rivals = [x["settings"]["request"] for x in (first, *others)]
            first |= {"settings": first["settings"] | {"rivals": rivals}, "others": digest(others)}
        found[f"extract_{modality}"] = first
    if not params.raced_modalities:
        idle = plans.RacePlan(modalities=list(params.every_modality))
        return found | _plan("race", idle)
    return found | _plan("race", race_plan(params), digest(found))


def race_plan(params: Params) -> plans.RacePlan:
    raced = params.raced_modalities
    settled = [m for m in params.used_modalities if m not in raced and params.chosen(m) != "noise"]
    return plans.RacePlan(
        modalities=list(params.every_modality),
        runners=[extract_plan(params, m, name) for m in raced for name in params.field(m)],
        may_fail=[m for m in raced if getattr(params.extractor, m) == "auto"],
        settled=[extract_plan(params, m) for m in settled],
        items=params.extractor.race_items,
        metric=params.training.metric,
        tolerance=params.answer.tolerance,
        seed=params.split.seed,
    )


def _extraction(params: Params, name: str, extractor: str, inputs: Inputs) -> dict[str, Any]:
    modality = params.every_modality[name]
    plan = extract_plan(params, name, extractor)
    request = plan.request
    files = []
    code = []
    if request.file:
        files = _existing(request.file, f"extractor.{name}_file")
    elif request.spec and (path := local_path(request.name, request.spec)):
        files = files_under(path)
    elif request.has_encoder and not request.spec:
        code = [EXTRACTORS.file(request.name)]
    fetches = request.has_encoder and modality.names_files and name != "visual"
    stamps = [_named_contents(files), _item_files(inputs, name) if fetches else None]
    return _plan("extract", plan, stamps, *code)["extract"]


def model_plans(resolution: Resolution) -> Plans:
    params = resolution.params
    seeds = list(range(params.seed, params.seed + params.seeds))
    cutoffs = [_LIST_LENGTH, int(params.training.metric.split("@")[1]), *params.evaluation.cutoffs]
    found: Plans = {}
    for name, cause in resolution.skipped_models.items():
        skipped = plans.TrainPlan(recipe=Recipe(model=name), skipped_because=cause)
        found |= _plan(f"train/{name}", skipped)
    for name in params.models:
        recipe = recipe_of(params, name)
        left_out: dict[str, Any] = {
            "filters": _without_text(recipe.filters),
            "content": ContentOptions(),
        }
        recipe = recipe.model_copy(update=left_out | {"may_stop_early": resolution.may_stop_early})
        found |= _train_plan(plans.TrainPlan(recipe=recipe, seeds=seeds, list_length=max(cutoffs)))
    # DVC looks for a digest for a skipped model too.
    listed = [*params.models, *resolution.skipped_models]
    content = plans.ContentPlan(
        models={name: params.model_settings.get(name, {}) for name in listed},
        encodings={
            m: [encoding_of(params, m, name) for name in params.field(m)]
            for m in params.used_modalities
        },
        content=params.content,
    )
    masks_both = params.evaluation.mask_validation or params.split.catches_up
    masked = "training and validation" if masks_both else "training"
    evaluate = plans.EvaluatePlan(
        dataset=params.dataset.name,
        seeds=seeds,
        evaluation=params.evaluation,
        metric=params.training.metric,
        modalities=params.shown_modalities,
        split=params.split,
        raced=params.raced_modalities,
        rivals={m: _rivals(params, m) for m in params.used_modalities if _rivals(params, m)},
        source=Path(params.dataset.interactions or "").name.partition(".")[0],
        protocol=params.protocol,
        departures=departures(params),
        masked="" if params.dataset.keep_repeats else f"their {masked} items",
        repeats=params.dataset.keep_repeats,
        answer=params.answer,
        models=params.models,
        content=params.content,
        decisions=[decision.as_record() for decision in resolution.decisions],
    )
    probe = plans.ProbePlan(
        modalities=params.used_modalities,
        content=ContentOptions(shuffle=params.content.shuffle),
        metric=params.training.metric,
        seed=params.split.seed,
    )
    found |= _plan("probe", probe)
    found |= _plan("content", content, None, *map(MODELS.file, content.models))
    return found | _plan("evaluate", evaluate) | _plan("report", plans.Plan(), None, *_TEMPLATES)


def _train_plan(plan: plans.TrainPlan) -> Plans:
    """Settings can declare files and other models."""
    name = plan.recipe.model
    words = set(_words([plan.recipe.settings, plan.recipe.search_space]))
    files = None
    if name not in MODELS.built_in:
        files = fingerprints.contents(sorted(fingerprints.declared(words, MODELS.file(name))))
    return _plan(f"train/{name}", plan, files, *_model_files(name, words))


def _rivals(params: Params, modality: str) -> list[str]:
    """A field that the answer can offer, where one encoder ran alone."""
    request = params.request(modality)
    if modality in params.raced_modalities or not request.has_encoder:
        return []
    field = list(dict.fromkeys([request.name, *AUTO[request.kind]]))
    return field if len(field) > 1 else []


def rating_plans(params: Params, others: Plans) -> Plans:
    options = params.ratings
    if not options.algorithms:
        return _plan("ratings", plans.RatingsPlan())
    sources = [params.dataset.part(SourceOptions), *options.more_datasets]
    inputs = [source_files(source) for source in sources]
    content = dict[str, Any]()
    if options.features and "auto" in options.algorithms:
        # The track has a split of its own, on which no race was run.
        single = [m for m in params.used_modalities if m not in params.raced_modalities]
        requests = [params.request(modality) for modality in single]
        content = {"prepare": prepare_plan(params), "requests": requests}
        content["features_came_later"] = _features_came_later()
        inputs += [x for name, x in others.items() if name.startswith(("images", "extract_"))]
    plan = plans.RatingsPlan(
        ratings=options,
        sources=sources,
        download=params.download,
        versions=installed_versions(options),
        **content,
    )
    code = [
        *PACKAGE.glob("ratings/*/*.py"),
        *_TEMPLATES,
        *(file for source in sources for file in _reading_code(source)),
    ]
    return _plan("ratings", plan, inputs, *code)


def _features_came_later() -> bool:
    """Whether the track first ran without them. It then stays true, so that it reruns once."""
    if not paths.RATINGS_FEATURES.exists():
        return False
    last = read_json(paths.RATINGS_FEATURES)
    return last["came_later"] or (not last["existed"] and any(paths.FEATURES.glob("*.parquet")))


def _model_files(name: str, words: set[str]) -> set[Path]:
    """With those of the models that its code or its settings name, as `auto` does."""
    known = MODELS.entries().keys()
    waiting = {name} | (words & known)
    files = set()
    while waiting:
        file = MODELS.file(waiting.pop())
        if file not in files:
            files.add(file)
            waiting |= fingerprints.own_texts(file) & known
    return files


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _words(part)


def _item_files(inputs: Inputs, modality: str) -> str:
    cells = inputs[modality]["input"] if modality in inputs else []
    locations = (cell.partition(BEFORE_TEXT)[0] for cell in cells)
    return fingerprints.contents(item_file(x) for x in locations if not is_url(x))


def source_files(source: SourceOptions) -> Any:
    if source.name == "local":
        return _named_contents(locate(source).files)
    if source.folder:
        return _named_contents(_existing(source.folder, "dataset.source"))
    return None


def _named_contents(files: list[Path]) -> str:
    return digest([[file.name for file in files], fingerprints.contents(files)])


def _plan(name: str, plan: plans.Plan, inputs: Any = None, *more: Path) -> Plans:
    """`more` is code that the stage runs without importing it."""
    stage = re.split("[/_]", name)[0]
    code = fingerprints.code(PACKAGE / f"project/stages/{stage}.py", *more)
    return {name: {"settings": plan.model_dump(mode="json"), "code": code, "inputs": inputs}}


def _existing(location: str, key: str) -> list[Path]:
    if not (path := user_path(location)).exists():
        raise UserError(f"{path} does not exist. Check {key}.")
    return files_under(path)
