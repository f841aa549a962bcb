"""Roughly how long a run takes on this machine's CPU, from counts of operations."""

import math
import re
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.datasets.accounts import Counts
from pipeline.extractors.request import Request
from pipeline.models import model_class
from pipeline.project.config import Params
from pipeline.report.names import duration

# Billions of operations for one picture and for one token, by the first pattern that the name of
# the architecture or the checkpoint holds. Any other network counts as a base transformer.
_PICTURE = {
    r"resnet.?18": 4,
    r"resnet.?34": 8,
    r"resnet.?1\d\d": 19,
    r"resne.?t": 9,
    "mobile|efficientnet.?b[012]": 3,
    "(convnext|swin).*tiny": 11,
    "tiny": 3.5,
    "small": 12,
    "large|altclip": 160,
    "patch32|b.32": 9,
    "": 35,
}
_TOKEN = {
    "l6|tiny": 0.025,
    "minilm|small": 0.045,
    "large|altclip": 0.6,
    "clip|distil": 0.08,
    "": 0.17,
}
_CHARACTERS_PER_TOKEN = 4.3
_MOST_TOKENS = 384
_USUAL_SIDE = 224
_INT8_SHARE = 0.65
# The same for a sound of half a minute.
_SOUND = 90
# The same for one step of training on 1,000 users and items, fitted to docs/performance.md.
_STEP = {
    "bprmf": 0.02,
    "vbpr": 0.04,
    "lightgcn": 0.1,
    "lightgcn_m": 0.1,
    "lattice": 0.1,
    "bm3": 0.1,
    "freedom": 0.1,
    "pgl": 0.2,
    "dgcf": 0.7,
    "sgl": 1.2,
    "lgmrec": 1.5,
    "grcn": 1.5,
    "mmgcn": 1.5,
}
_USUAL_STEP = 0.4
_WITHOUT_PCA = 3
_EPOCHS_PER_PATIENCE = 3
_STAGE_SECONDS = 2
# How many fits each of the models without a loop takes to choose its settings.
_WITHOUT_LOOP = {
    "random": 1,
    "pop": 1,
    "buy_again": 1,
    "trending": 1,
    "blend": 2,
    "ease": 4,
    "cease": 10,
    "content_ridge": 8,
    "itemknn": 7,
    "content_knn": 8,
    "rp3beta": 10,
    "ials": 30,
}


def describe_durations(params: Params, inputs: dict[str, pd.DataFrame], train: Counts) -> str:
    speed = _billions_per_second()
    fits = params.split.windows * (1.5 if params.split.catches_up else 1)
    seconds = {
        "extraction": sum(_extraction(params, m, x) for m, x in inputs.items()) / speed,
        "training": fits * sum(_training(params, name, train, speed) for name in params.models),
        "the rest": _STAGE_SECONDS * (len(params.models) + 10),
    }
    parts = ", ".join(f"{name} {duration(value)}" for name, value in seconds.items())
    return (
        f"On this CPU the run takes roughly {duration(sum(seconds.values()))}: {parts}. "
        "That leaves out downloads, what is cached, and any GPU."
    )


def _billions_per_second() -> float:
    """Networks reach most of a bare matrix product's rate."""
    x = np.ones((1024, 1024), np.float32)
    return 0.85 * 2 * len(x) ** 3 / 1e9 / min(timeit.repeat(lambda: x @ x, number=1, repeat=30))


def _extraction(params: Params, modality: str, inputs: pd.DataFrame) -> float:
    """In a race, the dearest encoder may win, and the others encode their sample."""
    costs = sorted(_encoding(params.request(modality, x), inputs) for x in params.field(modality))
    share = min(1, params.extractor.race_items / max(1, len(inputs)))
    return costs[-1] + share * sum(costs[:-1])


def _encoding(request: Request, inputs: pd.DataFrame) -> float:
    if (spec := request.spec) is None:
        return 0

    def cost(table: dict[str, float]) -> float:
        name = (spec.architecture or Path(spec.checkpoint).name).lower()
        found = next(x for pattern, x in table.items() if re.search(pattern, name))
        return found * (_INT8_SHARE if request.precision == "int8" else 1)

    if request.kind == "image":
        side = min(1, (spec.picture_size or math.inf) / _USUAL_SIDE)
        return len(inputs) * cost(_PICTURE) * side**2
    if request.kind == "audio":
        return len(inputs) * _SOUND
    lengths = inputs["input"].str.len() / _CHARACTERS_PER_TOKEN
    return lengths.clip(upper=spec.max_tokens or _MOST_TOKENS).sum() * cost(_TOKEN)


def _training(params: Params, name: str, train: Counts, speed: float) -> float:
    tuning = params.tuning
    if name == "auto":
        budget = tuning.seconds or 120
        return params.model_settings.get(name, {}).get("seconds", budget)
    scores = train["users"] * train["items"] / 1e9
    if name in _WITHOUT_LOOP:
        inverse = train["items"] ** 3 / 1e9
        work = {"blend": 500 + 25_000 * min(scores, 0.4), "ease": inverse, "cease": inverse}
        fit = _WITHOUT_LOOP[name] * (work.get(name, 0) + 500 * scores) / speed
        seeds = 1
    else:
        # A step has a floor of a few thousand rows, and a graph's edges cost as some of its nodes.
        size = 3 + (train["users"] + train["items"] + train["rows"] / 10) / 1500
        kind = model_class(name)
        training = params.training
        steps = math.ceil(train["rows"] / training.batch(train["rows"], kind.most_steps))
        width = _WITHOUT_PCA if kind.uses_content and not params.extractor.pca else 1
        epoch = steps * size * width * _STEP.get(name, _USUAL_STEP) + 250 * scores
        epochs = min(training.epochs, _EPOCHS_PER_PATIENCE * training.patience or math.inf)
        fit = epoch * epochs / speed
        seeds = params.seeds
    if tuning.method == "none":
        return fit * seeds
    return min(fit * (tuning.trials or 10), tuning.seconds or math.inf) + fit * (seeds - 1)
