"""Where stages put their files, relative to the project."""

from collections.abc import Sequence
from pathlib import Path

DATA = Path("data")
PLANS = DATA / "plans"
RAW = DATA / "raw"
PREPARED = DATA / "prepared"
SCREENED = PREPARED / "screened"
ITEMS = PREPARED / "items.parquet"
ITEM_IDS = PREPARED / "item_ids.parquet"
ITEM_ORDER = PREPARED / "item_order.parquet"
IMAGES = DATA / "images"
SPLIT = DATA / "split"
KNOWN = SPLIT / "known"
FEATURES = DATA / "features"
CONTENT = DATA / "content"
PROBE = DATA / "probe.json"
RACES = DATA / "races.json"
RUNS = DATA / "runs"
EVALUATION = DATA / "evaluation"
SUMMARY = EVALUATION / "summary.json"
TEST_RANKS = EVALUATION / "test.parquet"
VALIDATION_RANKS = EVALUATION / "validation.parquet"
PER_USER = DATA / "per_user.parquet"
PLOTS = DATA / "plots"
SAVED = Path("model.safetensors")
METRICS = Path("metrics.json")
GAINS = Path("gains.json")
ANSWER = Path("answer.json")
COSTS = Path("costs.json")
REPORT = Path("report")
RATINGS = Path("ratings.json")
RATINGS_REPORT = REPORT / "ratings"
RATINGS_FEATURES = RATINGS_REPORT / "features.json"


def inputs(modality: str) -> Path:
    return PREPARED / "inputs" / f"{modality}.parquet"


def winner(modality: str) -> Path:
    return DATA / "race" / f"{modality}.json"


def features(modality: str) -> Path:
    return FEATURES / f"{modality}.parquet"


def extraction_record(modality: str) -> Path:
    return FEATURES / f"{modality}.json"


def content(model: str) -> Path:
    return CONTENT / f"{model}.json"


def option(model: str, modalities: Sequence[str]) -> str:
    """The name of a model with fewer modalities than the run has, and its folder in `RUNS`."""
    return f"{model}/{','.join(modalities) or 'none'}"


def smaller_options(model: str) -> list[str]:
    return sorted(f"{model}/{x.parent.name}" for x in (RUNS / model).glob("*/run.json"))


def model(name: str) -> Path:
    return RUNS / name / "model.safetensors"


def validation_ranks(model: str) -> Path:
    return RUNS / model / "validation.parquet"


def discoveries(model: str, repeat: int = 0) -> Path:
    """Where repeats count: the lists without each user's own items."""
    return recommendations(model, repeat).with_suffix(".new.parquet")


def recommendations(model: str, repeat: int = 0) -> Path:
    """The lists from the first seed, or from a later one."""
    return RUNS / model / f"recommendations{f'.{repeat + 1}' if repeat else ''}.parquet"
