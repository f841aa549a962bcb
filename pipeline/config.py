"""params.yaml as typed, strict settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from pipeline.cluster.pool import ClusterOptions
from pipeline.datasets.options import DownloadOptions, FilterOptions, SourceOptions, SplitOptions
from pipeline.errors import UserError
from pipeline.evaluation.options import EvaluationOptions
from pipeline.extractors.catalogue import (
    BUILT_IN,
    MODALITIES,
    WITHOUT_ENCODER,
    ExtractorSpec,
    Modality,
    Precision,
)
from pipeline.extractors.request import Request
from pipeline.models import model_class, model_files
from pipeline.ratings.options import RatingOptions
from pipeline.settings import Device, Range, Settings, Space
from pipeline.training.options import (
    ContentOptions,
    Fusion,
    Shuffle,
    TrainingOptions,
    TuningOptions,
)

PARAMS = Path("params.yaml")
PROTOCOLS = Path(__file__).parent / "protocols"


class DatasetOptions(FilterOptions, SourceOptions):
    pass


class ExtractorOptions(Settings):
    visual: str = "resnet50"
    textual: str = "sbert"
    visual_file: str | None = None
    textual_file: str | None = None
    noise_width: int = Field(384, ge=1, le=16_384)
    shuffle: Shuffle = "none"
    precision: Precision = "float32"
    batch_size: int | None = Field(None, ge=1)
    normalize: bool | None = None
    max_tokens: int | None = Field(None, ge=3)
    fusion: Fusion = "none"
    pca: int | None = Field(None, ge=1)


class TrainingParams(TrainingOptions):
    trainable_features: bool = False


class TuningParams(TuningOptions):
    spaces: dict[str, Space] = Field(default_factory=dict)
    """By model: a space that replaces the model's own, or the protocol's."""


class Params(Settings):
    protocol: Literal["default", "paper", "mmrec"] = "default"
    dataset: DatasetOptions = DatasetOptions()
    download: DownloadOptions = DownloadOptions()
    split: SplitOptions = SplitOptions()
    extractor: ExtractorOptions = ExtractorOptions()
    extractors: dict[str, ExtractorSpec]
    models: list[str] = Field(
        ["pop", "itemknn", "bprmf", "lightgcn", "vbpr", "freedom", "blend"], min_length=1
    )
    model_settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**31)
    seeds: int = Field(1, ge=1, le=100)
    device: Device = "auto"
    training: TrainingParams = TrainingParams()
    tuning: TuningParams = TuningParams()
    evaluation: EvaluationOptions = EvaluationOptions()
    ratings: RatingOptions = RatingOptions()
    cluster: ClusterOptions = ClusterOptions()

    @field_validator("models", "model_settings")
    @classmethod
    def _known_models(cls, given: Any) -> Any:
        valid, names = model_files(), list(given)
        for name in names:
            if name not in valid:
                raise ValueError(f"unknown model {name!r}. Valid: {', '.join(valid)}")
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
        return given

    @model_validator(mode="after")
    def _known_extractors(self) -> Self:
        if taken := set(self.extractors) & set(WITHOUT_ENCODER):
            raise ValueError(f"extractors: the name {min(taken)} is reserved. Choose another")
        for modality in MODALITIES:
            able = [name for name, spec in self.extractors.items() if modality in spec.modalities]
            chosen, valid = getattr(self.extractor, modality), [*able, *WITHOUT_ENCODER]
            if chosen not in valid:
                raise ValueError(
                    f"extractor.{modality}: {chosen!r} is no {modality} extractor. "
                    f"Valid: {', '.join(valid)}"
                )
            if chosen == "precomputed" and not getattr(self.extractor, f"{modality}_file"):
                raise ValueError(f"precomputed features need extractor.{modality}_file")
        return self

    @model_validator(mode="after")
    def _cold_items_can_be_listed(self) -> Self:
        if self.split.method == "cold_items" and not self.evaluation.cold_items:
            raise ValueError("the cold_items split needs evaluation.cold_items to be true")
        return self

    @property
    def content(self) -> ContentOptions:
        return ContentOptions(
            trainable_features=self.training.trainable_features,
            fusion=self.extractor.fusion,
            pca=self.extractor.pca,
            shuffle=self.extractor.shuffle,
        )

    def request(self, modality: Modality) -> Request:
        options, name = self.extractor, getattr(self.extractor, modality)
        if name in WITHOUT_ENCODER:
            file = getattr(options, f"{modality}_file") if name == "precomputed" else None
            width = options.noise_width if name == "noise" else None
            return Request(modality=modality, name=name, file=file, width=width)
        shared = {"normalize", "max_tokens"} if modality == "textual" else {"normalize"}
        changes = options.model_dump(include=shared, exclude_none=True)
        return Request(
            modality=modality,
            name=name,
            spec=self.extractors[name].model_copy(update=changes),
            precision=options.precision,
            batch_size=options.batch_size,
            device=self.device,
        )


def load_params(path: Path = PARAMS, changes: Mapping[str, Any] | None = None) -> Params:
    try:
        given = YAML(typ="safe").load(path) or {}
    except FileNotFoundError:
        raise UserError(f"There is no {path} here. Make a project: receval init DIR") from None
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    try:
        return parse_params(merged(given, changes) if changes else given)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_params(given: Any) -> Params:
    if not isinstance(given, Mapping):
        raise UserError("it must hold keys and values, such as 'models: [pop]'.")
    defaults: dict[str, Any] = {"extractors": BUILT_IN}
    if given.get("protocol") in ("paper", "mmrec"):
        defaults = merged(defaults, YAML(typ="safe").load(PROTOCOLS / f"{given['protocol']}.yaml"))
    params = Params.parse(merged(defaults, given))
    own_settings = given.get("model_settings") or {}
    own_spaces = (given.get("tuning") or {}).get("spaces") or {}
    for name, space in params.tuning.spaces.items():
        # The user's space replaces the protocol's, and a value that the user fixes is not searched.
        replaced = own_spaces.get(name) is not None
        kept = set(own_spaces[name]) if replaced else set(space) - set(own_settings.get(name) or {})
        params.tuning.spaces[name] = {key: space[key] for key in space if key in kept}
    # A model's settings class costs PyTorch's import, so only the user's own keys are checked.
    for name in [*own_settings, *own_spaces]:
        check_model(params, name)
    return params


def check_model(params: Params, name: str) -> None:
    config, settings = model_class(name).config_class(), params.model_settings.get(name, {})
    config.parse(settings, f"model_settings.{name}")
    for key, values in params.tuning.spaces.get(name, {}).items():
        for value in values.grid() if isinstance(values, Range) else values:
            config.parse({**settings, key: value}, f"tuning.spaces.{name}")


def merged(base: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` laid over `base`, key by key. Null leaves a key at its default."""
    result = dict(base)
    for key, value in given.items():
        if isinstance(value, Mapping):
            below = base.get(key)
            result[key] = merged(below if isinstance(below, Mapping) else {}, value)
        elif value is not None or key not in base:
            result[key] = value
    return result
