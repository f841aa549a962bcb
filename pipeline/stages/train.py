"""Fit one model for each seed, and write every user's list. Never opens the test rows."""

import resource
import statistics
import sys

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from pipeline.datasets.catalogue import Catalogue
from pipeline.extractors.catalogue import MODALITIES
from pipeline.kernels.backend import choose_device
from pipeline.models import model_class
from pipeline.models.common.content import Content
from pipeline.models.common.data import TrainingData
from pipeline.stages import paths
from pipeline.stages.inputs import read_catalogue, read_part
from pipeline.stages.plans import TrainPlan
from pipeline.store.features import FeatureStore
from pipeline.store.files import write_json
from pipeline.store.tables import write_csv, write_table
from pipeline.training.loop import Epoch, Fit, fit
from pipeline.training.neighbours import cached_neighbours
from pipeline.training.stopwatch import stopwatch
from pipeline.training.validation import Validation


def run(name: str) -> None:
    plan, kind = TrainPlan.read(f"train/{name}"), model_class(name)
    config = kind.config_class().parse(plan.settings, f"model_settings.{name}")
    train, held_out, device = (
        read_part("train"),
        read_part("validation"),
        choose_device(plan.device),
    )
    catalogue = read_catalogue(train, plan.cold_users, plan.cold_items)
    content = _content(plan, catalogue, device) if kind.uses_content else Content()
    data = TrainingData(catalogue.matrix(train), content, device, catalogue.ratings(train))
    validation = Validation(data, catalogue.held_out(held_out), plan.training.metric)
    masked = data.matrix + catalogue.matrix(held_out) if plan.mask_validation else data.matrix

    fits = []
    with stopwatch() as elapsed:
        for repeat, seed in enumerate(plan.seeds):
            with tqdm(desc=f"{name}, seed {seed}", total=plan.training.epochs, delay=0.5) as bar:
                fitted = fit(
                    kind, config, data, validation, plan.training, seed, lambda e: _show(bar, e)
                )
            lists = fitted.scorer.rank(
                np.arange(data.users), data.history, masked, plan.list_length
            )
            frame = catalogue.to_frame(lists.items, lists.scores)
            write_table(paths.recommendations(name, repeat), frame, "recommendations")
            print(f"{name}, seed {seed}: validation {validation.metric} {fitted.validation:.2f}")
            fits.append(fitted)
    _record(name, plan, fits, elapsed.seconds, device)


def _content(plan: TrainPlan, catalogue: Catalogue, device: torch.device) -> Content:
    stores = {modality: FeatureStore(paths.features(modality)) for modality in MODALITIES}
    features: dict[str, torch.Tensor] = {
        modality: torch.from_numpy(store.vectors(catalogue.items)).to(device)
        for modality, store in stores.items()
        if store.metadata["extractor"] != "none"
    }
    return Content(features, search=cached_neighbours, trainable=plan.training.trainable_features)


def _show(bar: tqdm, epoch: Epoch) -> None:
    if epoch.validation is not None:
        bar.set_postfix(validation=f"{epoch.validation:.2f}", refresh=False)
    bar.update()


def _record(
    name: str, plan: TrainPlan, fits: list[Fit], seconds: float, device: torch.device
) -> None:
    curve = [
        (name, seed, epoch.number, epoch.loss, epoch.validation)
        for seed, fitted in zip(plan.seeds, fits, strict=True)
        for epoch in fitted.epochs
    ]
    columns = ["model", "seed", "epoch", "loss", "validation"]
    write_csv(paths.RUNS / name / "curve.csv", pd.DataFrame(curve, columns=columns))
    times = [epoch.seconds for fitted in fits for epoch in fitted.epochs]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    record = {
        "settings": fits[0].config.model_dump(mode="json"),
        "device": device.type,
        "validation": [fitted.validation for fitted in fits],
        "best_epoch": [fitted.best_epoch for fitted in fits],
        "cost": {
            "seconds": round(seconds, 3),
            "seconds_per_epoch": round(statistics.median(times), 4) if times else 0,
            "peak_mb": round(peak / (2**20 if sys.platform == "darwin" else 2**10)),
        },
    }
    write_json(paths.RUNS / name / "run.json", record)
