"""What each stage is told.

`check` writes one plan per stage, and a stage reads no other settings. DVC therefore reruns a
stage exactly when something that it can see has changed.
"""

from pathlib import Path
from typing import Any, Self

from pydantic import Field

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.datasets.options import DownloadOptions, FilterOptions, SourceOptions, SplitOptions
from pipeline.evaluation.options import AnswerOptions, EvaluationOptions
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.ratings.options import RatingOptions
from pipeline.settings import Settings
from pipeline.settings.modalities import Modality
from pipeline.store.files import read_json
from pipeline.training.options import ContentOptions
from pipeline.training.recipe import Recipe


def plan_file(stage: str) -> Path:
    return paths.PLANS / f"{stage}.json"


def read_cluster() -> ClusterOptions:
    """No stage depends on this plan: where work runs does not change its result."""
    file = plan_file("cluster")
    return ClusterOptions.parse(read_json(file)) if file.exists() else LOCAL


class Plan(Settings):
    @classmethod
    def read(cls, stage: str) -> Self:
        if not plan_file(stage).exists():
            raise UserError(f"The stage {stage} has no plan yet. Run: dvc repro")
        return cls.parse(read_json(plan_file(stage))["settings"])


class DownloadPlan(Plan):
    source: SourceOptions
    download: DownloadOptions


class PreparePlan(Plan):
    filters: FilterOptions
    modalities: dict[str, Modality]


class ImagesPlan(Plan):
    download: DownloadOptions


class SplitPlan(Plan):
    filters: FilterOptions
    split: SplitOptions
    fixes_items: bool


class ExtractPlan(Plan):
    request: Request
    impute: bool
    download: DownloadOptions = DownloadOptions()
    rivals: list[Request] = Field(default_factory=list)
    """Where encoders race, all of them."""

    @classmethod
    def decided(cls, modality: str) -> "ExtractPlan":
        """With the race's winner as its request."""
        plan = cls.read(f"extract_{modality}")
        if not plan.rivals:
            return plan
        winner = read_json(paths.winner(modality))["winner"]
        nothing = Request(modality=modality, kind=plan.request.kind, name="none")
        request = next((x for x in plan.rivals if x.name == winner), nothing)
        return plan.model_copy(update={"request": request})


class RacePlan(Plan):
    modalities: list[str]
    runners: list[ExtractPlan] = Field(default_factory=list)
    may_fail: list[str] = Field(default_factory=list)
    """The modalities in whose field an encoder that cannot run drops out."""
    settled: list[ExtractPlan] = Field(default_factory=list)
    """Of the modalities that have one encoder."""
    items: int = 2000
    has_heats: bool = True
    metric: str = "ndcg@20"
    tolerance: float = 0
    seed: int = 0


class ContentPlan(Plan):
    models: dict[str, dict[str, Any]]
    """Each with its settings."""
    encodings: dict[str, list[Encoding]]
    """By modality, those that may have made its features."""
    content: ContentOptions


class Stored(Settings):
    """One modality's features."""

    encoding: Encoding
    items: int
    """How many have a vector of their own. They come first in the store."""
    files: dict[str, str]
    """By path, the digest of each file that a model reads for them."""


class ModelContent(Settings):
    """What the stage `content` tells one model."""

    options: ContentOptions = ContentOptions()
    stored: dict[str, Stored] = Field(default_factory=dict)


class ProbePlan(Plan):
    modalities: list[str]
    content: ContentOptions
    metric: str
    seed: int


class TrainPlan(Plan):
    recipe: Recipe
    """Without its content, on which only some models depend."""
    seeds: list[int] = Field(default_factory=list)
    list_length: int = 0
    skipped_because: str = ""
    """DVC makes a stage for each listed model, even for one that this data cannot serve."""


class EvaluatePlan(Plan):
    dataset: str
    models: list[str]
    seeds: list[int]
    evaluation: EvaluationOptions
    metric: str
    modalities: list[str]
    content: ContentOptions
    split: SplitOptions
    raced: list[str] = Field(default_factory=list)
    rivals: dict[str, list[str]] = Field(default_factory=dict)
    """By modality that did not race, the encoders that could."""
    source: str = ""
    protocol: str = ""
    departures: dict[str, str] = Field(default_factory=dict)
    masked: str = ""
    repeats: bool = False
    answer: AnswerOptions = AnswerOptions()
    decisions: list[dict[str, str]] = Field(default_factory=list)
    """What `protocol: auto` settled: each `key`, with its `value` and its `reason`."""


class RatingsPlan(Plan):
    ratings: RatingOptions = RatingOptions()
    sources: list[SourceOptions] = Field(default_factory=list)
    download: DownloadOptions = DownloadOptions()
    versions: dict[str, str | None] = Field(default_factory=dict)
    """By algorithm: its library's, or null if that is not installed."""
    prepare: PreparePlan | None = None
    requests: list[Request] = Field(default_factory=list)
    """With `prepare`: how `auto` gets the items' vectors."""
    features_came_later: bool = False
