"""params.yaml as typed, strict settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from pipeline.cluster.options import ClusterOptions
from pipeline.datasets.options import DownloadOptions, FilterOptions, SourceOptions, SplitOptions
from pipeline.evaluation.options import AnswerOptions, EvaluationOptions
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.catalogue import AUTO, BUILT_IN, WITHOUT_ENCODER, ExtractorSpec, Precision
from pipeline.extractors.precision import quickest_precision
from pipeline.extractors.request import Request, named_endpoints
from pipeline.messages.errors import UserError
from pipeline.models import MODELS, model_class
from pipeline.project.retired import retired_settings
from pipeline.ratings.options import RatingOptions
from pipeline.settings import Device, Range, Settings, Space
from pipeline.settings.marks import ENCODE, FIRST, FIT, OPEN
from pipeline.settings.modalities import (
    BUILT_IN_MODALITIES,
    MAIN_COLUMNS,
    MODALITY_OF_KIND,
    Modality,
)
from pipeline.training.options import (
    ContentOptions,
    Fusion,
    TrainingOptions,
    TuningOptions,
)

PARAMS = Path("params.yaml")
PROTOCOLS = Path(__file__).parent / "protocols"
_USUAL_MODELS = [
    "pop", "trending", "buy_again", "itemknn", "bprmf", "lightgcn", "vbpr", "freedom", "blend",
]  # fmt: skip
_USUAL_EXTRACTORS = {
    "image": "resnet50",
    "text": "sbert",
    "audio": "whisper",
    "attributes": "onehot",
    "joint": "qwen3vl",
}
# They mean something else in `extractor.shuffle`, or among a model's parts.
_RESERVED = {"none", "all", "fused", "joint", "popularity", "spectral", "rank", "then"}
_RESERVED |= {"ease", "ials", "ridge", "order", "forward", "backward", "recent", "last", "again"}

# A given split is final, so only the user's own filters apply to it.
_NO_FILTERS = {"min_interactions": 0, "missing": "impute", "drop_nan_substrings": False}

Protocol = Literal["default", "auto", "paper", "mmrec"]


class DatasetOptions(FilterOptions, SourceOptions):
    attributes: Annotated[list[str], ENCODE] = Field(default_factory=list)
    """The columns that extractor.attributes reads, such as [brand, tags, price]."""


class ExtractorOptions(Settings):
    """A declared modality has its two keys here too."""

    model_config = ConfigDict(extra="allow")

    visual: Annotated[str | list[str], FIRST] = "resnet50"
    """The encoder for pictures. A list of encoders, or auto, lets them race."""
    textual: Annotated[str | list[str], FIRST, OPEN] = "sbert"
    """The encoder for text. Null takes multilingual for other scripts than Latin."""
    audio: str | list[str] = "none"
    """whisper, wav2vec2 or none."""
    attributes: str | list[str] = "none"
    """onehot or none."""
    visual_file: str | None = None
    """For precomputed: a feature store, a .npy matrix or a folder of .npy files."""
    textual_file: str | None = None
    """Like visual_file, for text."""
    audio_file: str | None = None
    """Like visual_file, for sound."""
    attributes_file: str | None = None
    """Like visual_file, for attributes."""
    noise_width: Annotated[int, ENCODE] = Field(384, ge=1, le=16_384)
    """How many values the control extractor noise gives."""
    shuffle: Annotated[str, FIT] = "none"
    """A control that deals real features to the wrong items: a modality, or all."""
    hide: dict[str, Annotated[float, Field(ge=0, lt=1)]] = Field(default_factory=dict)
    """As in {visual: 0.3}: a seeded share of the items loses that modality."""
    race_items: int = Field(2000, ge=10, le=8000)
    """How many items an encoder encodes before it has won."""
    precision: Annotated[Precision | Literal["auto"], OPEN, ENCODE] = "float32"
    """float32, bfloat16, float16, int8, or auto for the quicker of the first two."""
    batch_size: Annotated[int | None, ENCODE] = Field(None, ge=1)
    """By default 8 pictures or 1,536 tokens, and on a GPU 64 or 16,384."""
    normalize: Annotated[bool | None, ENCODE] = None
    """Scales vectors to unit length. By default, as the extractor says."""
    max_tokens: Annotated[int | None, ENCODE] = Field(None, ge=3)
    """By default, the most that the text encoder reads."""
    picture_size: Annotated[int | None, ENCODE] = Field(None, ge=32)
    """Shrinks pictures to this many pixels a side, which is faster."""
    fusion: Annotated[Fusion, FIT] = "none"
    """Makes one modality of all: none, concatenate, sum, product or mean."""
    pca: Annotated[int, OPEN, FIT] = Field(128, ge=0)
    """Models project features reduced to this width, or whole ones for 0."""


class TrainingParams(TrainingOptions):
    trainable_features: Annotated[bool, OPEN] = False
    """true trains the features where the references do."""


class TuningParams(TuningOptions):
    spaces: dict[str, Space] = Field(default_factory=dict)
    """As in {freedom: {layers: [1, 2], learning_rate: {low: 0.001, high: 0.01}}}."""


class Params(Settings):
    """A new params.yaml has these fields in this order, with their docstrings as comments."""

    models: Annotated[list[str], FIRST] = Field(_USUAL_MODELS, min_length=1)
    """`receval models` lists them."""
    extractor: Annotated[ExtractorOptions, FIRST] = ExtractorOptions()
    dataset: Annotated[DatasetOptions, FIRST] = DatasetOptions()
    seeds: Annotated[int, FIRST, OPEN] = Field(3, ge=1, le=100)
    """How many seeds are averaged. Set it, and auto runs every model in full."""
    protocol: Annotated[Protocol, FIRST, ENCODE, FIT] = "default"
    """auto fills null keys from your own data. default, paper and mmrec have fixed rules."""
    split: SplitOptions = SplitOptions()
    modalities: Annotated[dict[str, Modality], ENCODE] = Field(default_factory=dict)
    """Further ones, as in {back: {kind: image, columns: [back_photo]}}."""
    extractors: Annotated[dict[str, ExtractorSpec], ENCODE]
    """A checkpoint is a Hugging Face name or a local folder. For mmfashion, it is your own file."""
    model_settings: Annotated[dict[str, dict[str, Any]], FIT] = Field(default_factory=dict)
    """As in {freedom: {layers: 3}}. `receval models NAME` lists them."""
    seed: Annotated[int, OPEN, FIT] = Field(0, ge=0, lt=2**31)
    """The first training seed."""
    device: Annotated[Device, ENCODE, FIT] = "auto"
    """auto, cpu, cuda or mps."""
    training: Annotated[TrainingParams, FIT] = TrainingParams()
    tuning: Annotated[TuningParams, FIT] = TuningParams()
    evaluation: EvaluationOptions = EvaluationOptions()
    answer: AnswerOptions = AnswerOptions()
    download: Annotated[DownloadOptions, ENCODE] = DownloadOptions()
    ratings: RatingOptions = RatingOptions()
    """The rating track: dvc repro ratings"""
    cluster: Annotated[ClusterOptions, ENCODE, FIT] = ClusterOptions()

    @field_validator("models", "model_settings")
    @classmethod
    def _known_models(cls, given: Any) -> Any:
        names = list(given)
        for name in names:
            if name not in MODELS:
                raise ValueError(f"unknown model {name!r}. Valid: {', '.join(MODELS.entries())}")
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
        return given

    @field_validator("modalities")
    @classmethod
    def _free_names(cls, given: dict[str, Modality]) -> dict[str, Modality]:
        for name in given:
            require_modality_name(name, is_new=True)
        return given

    @model_validator(mode="after")
    def _known_extractors(self) -> Self:
        if taken := set(self.extractors) & {"auto", *WITHOUT_ENCODER, *EXTRACTORS.entries()}:
            raise ValueError(f"extractors: the name {min(taken)} is taken. Choose another")
        keys = [key for name in self.modalities for key in (name, f"{name}_file")]
        for key, value in (self.extractor.model_extra or {}).items():
            if key not in keys:
                valid = ", ".join([*ExtractorOptions.model_fields, *keys])
                raise ValueError(f"extractor: unknown key {key!r}. Valid keys: {valid}")
            names = value if isinstance(value, list) and key in self.modalities else [value]
            if not all(isinstance(name, str) for name in names):
                raise ValueError(f"extractor.{key} must be a name, not {value!r}")
        for name, modality in self.every_modality.items():
            field = self.field(name)
            if not field or len(set(field)) < len(field) or (len(field) > 1 and "none" in field):
                raise ValueError(f"extractor.{name} must list different encoders, and not none")
            for chosen in field:
                self._require_able(name, modality, chosen)
        if unknown := self.extractor.hide.keys() - self.every_modality.keys():
            valid = ", ".join(self.every_modality)
            raise ValueError(f"extractor.hide: there is no modality {min(unknown)}. Valid: {valid}")
        if self.extractor.shuffle not in (choices := ["none", *self.every_modality, "all"]):
            raise ValueError(f"extractor.shuffle must be one of {', '.join(choices)}")
        return self

    def _require_able(self, name: str, modality: Modality, chosen: str) -> None:
        like = MODALITY_OF_KIND[modality.kind]
        able = [key for key, spec in self.extractors.items() if spec.reads(modality.kind)]
        if chosen in (*able, *WITHOUT_ENCODER):
            if chosen == "precomputed" and not getattr(self.extractor, f"{name}_file", None):
                raise ValueError(f"precomputed features need extractor.{name}_file")
        elif chosen not in EXTRACTORS or modality.kind not in EXTRACTORS.load(chosen).kinds:
            own = {key: EXTRACTORS.classes(key) for key in EXTRACTORS.entries()}
            able += [key for key, found in own.items() if found and modality.kind in found[0].kinds]
            raise ValueError(
                f"extractor.{name}: {chosen!r} is no {like} extractor. "
                f"Valid: {', '.join([*able, *WITHOUT_ENCODER])}"
            )
        elif not modality.columns:
            raise ValueError(f"extractor.{name} needs the columns to read, in dataset.attributes")

    @model_validator(mode="after")
    def _split_suits(self) -> Self:
        if self.split.method == "cold_items" and not self.evaluation.cold_items:
            raise ValueError("the cold_items split needs evaluation.cold_items to be true")
        if self.protocol == "auto" and self.is_open("split.method"):
            return self  # The rest is checked once the method is decided.
        self.split.require_suitable_method()
        if self.dataset.keep_repeats and not self.split.allows_repeats:
            raise ValueError(
                "dataset.keep_repeats needs a split by time, or a repeat could be tested before "
                "its first purchase. Set split.method to temporal or leave_one_out"
            )
        return self

    def is_open(self, key: str) -> bool:
        """Whether a key such as `split.method` was left null."""
        section, name = key.split(".")
        return name not in getattr(self, section).model_fields_set

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With these dotted keys set, and validated again. Other open keys stay open."""
        given = self.model_dump(exclude_unset=True)
        for key, value in changes.items():
            section, _, name = key.partition(".")
            given = merged(given, {section: {name: value} if name else value})
        return self.parse(given)

    @property
    def content(self) -> ContentOptions:
        return ContentOptions(
            trainable_features=self.training.trainable_features,
            fusion=self.extractor.fusion,
            pca=self.extractor.pca or None,
            shuffle=self.extractor.shuffle,
        )

    @property
    def every_modality(self) -> dict[str, Modality]:
        """The built-in ones first. A declared one reads the column of its own name by default."""
        columns = {m: [MAIN_COLUMNS.get(m, m)] for m in BUILT_IN_MODALITIES}
        columns["attributes"] = self.dataset.attributes
        found = {m: Modality(kind=x, columns=columns[m]) for m, x in BUILT_IN_MODALITIES.items()}
        for name, modality in self.modalities.items():
            usual = "image" if modality.kind == "joint" else name
            found[name] = modality.model_copy(update={"columns": modality.columns or [usual]})
        return found

    @property
    def used_modalities(self) -> list[str]:
        return [name for name in self.every_modality if self.chosen(name) != "none"]

    @property
    def shown_modalities(self) -> list[str]:
        return list(dict.fromkeys([*MAIN_COLUMNS, *self.used_modalities]))

    @property
    def raced_modalities(self) -> list[str]:
        return [name for name in self.every_modality if len(self.field(name)) > 1]

    def chosen(self, modality: str) -> str:
        """The name of its extractor. Where several race, the first stands for them."""
        return self.field(modality)[0]

    def field(self, modality: str) -> list[str]:
        """The names of its one extractor, or of those that race."""
        if modality not in (known := self.every_modality):
            raise UserError(
                f"There is no modality {modality!r}. Valid: {', '.join(known)}. Declare others "
                "under `modalities`."
            )
        kind = known[modality].kind
        given = getattr(self.extractor, modality, _USUAL_EXTRACTORS[kind])
        if given == "auto":
            return AUTO[kind]
        return [given] if isinstance(given, str) else given

    def request(self, modality: str, name: str | None = None) -> Request:
        options = self.extractor
        name = name or self.chosen(modality)
        kind = self.every_modality[modality].kind
        request = Request(
            modality=modality, kind=kind, name=name, hide=options.hide.get(modality, 0)
        )
        if not request.has_encoder:
            file = getattr(options, f"{modality}_file") if name == "precomputed" else None
            width = options.noise_width if name == "noise" else None
            return request.model_copy(update={"file": file, "width": width})
        how = options.model_dump(include={"precision", "batch_size"}) | {"device": self.device}
        if options.precision == "auto":
            how["precision"] = quickest_precision(self.device)
        if name not in self.extractors:
            return request.model_copy(update=how | {"normalize": bool(options.normalize)})
        sizes = {"text": "max_tokens", "image": "picture_size", "joint": "picture_size"}
        shared = {"normalize", sizes.get(kind, "")}
        changes = options.model_dump(include=shared, exclude_none=True)
        spec = self.extractors[name].model_copy(update=changes)
        is_idle = (spec.max_tokens and kind == "text") or (spec.pooling and not spec.layer)
        if spec.library == "open_clip" and is_idle:
            raise UserError(
                f"With open_clip, {name} reads a fixed length and pools by itself. Set its "
                "max_tokens and pooling to null, and extractor.max_tokens too."
            )
        return request.model_copy(update=how | {"spec": spec})


def require_modality_name(name: object, is_new: bool = False) -> None:
    """It becomes a file's name, a key of `extractor`, and a part of a model."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise UserError(f"A modality's name must be one word, such as back_photo, not {name!r}.")
    is_key = name.lower() in ExtractorOptions.model_fields or name.endswith("_file")
    if name in _RESERVED or (is_new and is_key):
        raise UserError(f"The name {name} is taken. Give that modality another.")


def read_params(path: Path = PARAMS) -> dict[str, Any]:
    try:
        given = YAML(typ="safe").load(path) or {}
    except FileNotFoundError:
        raise UserError(f"There is no {path} here. Make a project: receval init DIR") from None
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise UserError(f"{path} must hold keys and values, such as 'models: [pop]'.")
    return given


def load_params(path: Path = PARAMS, changes: Mapping[str, Any] | None = None) -> Params:
    given = merged(read_params(path), changes or {})
    if retired := [setting.name for setting in retired_settings(given)]:
        raise UserError(
            f"{path}: this release no longer has {', '.join(retired)}. Run: receval init --upgrade"
        )
    try:
        return parse_params(given)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def parse_params(given: Mapping[str, Any]) -> Params:
    defaults: dict[str, Any] = {"extractors": BUILT_IN}
    if given.get("protocol") in ("paper", "mmrec"):
        defaults = merged(defaults, YAML(typ="safe").load(PROTOCOLS / f"{given['protocol']}.yaml"))
    match given:
        case {"split": {"method": "given"}}:
            defaults = merged(defaults, {"dataset": _NO_FILTERS})
    params = Params.parse(merged(defaults, given))
    named_endpoints.update(x.address for x in params.extractors.values() if x.address)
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
    config = model_class(name).config_class()
    settings = params.model_settings.get(name, {})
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
