"""What a run would find, drop and cost. It downloads nothing and writes nothing in the project."""

import os
import tempfile
from pathlib import Path

import pandas as pd
from more_itertools import ilen

from pipeline.config import Params, load_params
from pipeline.datasets import sources
from pipeline.datasets.filtering import Sieve, counts, prepare
from pipeline.datasets.options import is_url
from pipeline.datasets.pictures import PictureCollector
from pipeline.datasets.raw import RawData
from pipeline.datasets.splitting import split
from pipeline.errors import UserError
from pipeline.experiments.durations import describe_durations
from pipeline.extractors.catalogue import MODALITIES
from pipeline.extractors.imputation import Imputer
from pipeline.extractors.precomputed import precomputed
from pipeline.stages.check import checked_plans, require_input_for_encoders
from pipeline.stages.extract import require_enough
from pipeline.stages.planning import extract_plan
from pipeline.store.files import user_path

OPENED_PICTURES = 40


def preview() -> None:
    params = load_params()
    checked_plans(params)
    print("params.yaml is valid.")
    dataset = params.dataset
    if dataset.name not in ("demo", "local") and (not dataset.source or is_url(dataset.source)):
        print(f"{dataset.name} is a download. `dvc repro prepare` fetches and filters it.")
        return
    with tempfile.TemporaryDirectory() as folder:
        raw = sources.load(dataset, params.download, Path(folder))
        print(_found(raw))
        sieve, items = prepare(raw, dataset)
        require_input_for_encoders(params, items)
        _check_pictures(params, sieve, items)
    print(f"\n{sieve.as_text()}\n")
    _check_precomputed(params, raw, pd.Index(items["item_id"]))
    parts = split(sieve.rows, params.split)
    print(
        f"The {params.split.method} split: "
        + ", ".join(f"{len(x):,} {n}" for n, x in parts.items())
    )
    print(describe_durations(params, items, counts("train", parts["train"])))


def _found(raw: RawData) -> str:
    rows = counts("read", raw.interactions)
    text = (
        f"Interactions: {rows['rows']:,} rows of {rows['users']:,} users and {rows['items']:,} "
        f"items, with {', '.join(raw.interactions.columns)}."
    )
    if raw.items.empty:
        return f"{text}\nItems: no table."
    filled = ", ".join(f"{name} ({(x != '').sum():,})" for name, x in raw.items.iloc[:, 1:].items())
    return f"{text}\nItems: {len(raw.items):,}, with {filled or 'only their ids'}."


def _check_pictures(params: Params, sieve: Sieve, items: pd.DataFrame) -> None:
    """Every file is looked for, and a few are opened."""
    named = items[items["image"] != ""]
    if named.empty:
        return
    files = named[[not is_url(image) for image in named["image"]]]
    exists = files["image"].map(os.path.isfile).astype(bool)
    sample = files[exists].sample(min(OPENED_PICTURES, exists.sum()), random_state=0)
    collector = PictureCollector(
        sample, params.download.model_copy(update={"max_failure_share": 1})
    )
    opened = ilen(collector)
    print(
        f"Pictures: {len(named) - len(files):,} addresses, which were not tried, and "
        f"{len(files):,} files, of which {(~exists).sum():,} are absent. {opened} of a sample of "
        f"{len(sample)} open."
    )
    failures = [(path, "no such file") for path in files.loc[~exists, "image"][:3]]
    for path, cause in failures + [failure[1:] for failure in collector.failures[:3]]:
        print(f"  {path}: {cause}")
    if (~exists).sum() > params.download.max_failure_share * len(named):
        raise UserError(
            "So many absent pictures would stop the run. Paths start at the items file's folder. "
            "To go on without them, raise download.max_failure_share."
        )
    if params.dataset.missing == "drop" and not exists.all():
        kept = named["item_id"][~named["item_id"].isin(files.loc[~exists, "item_id"])]
        sieve.keep_items("items whose picture is absent", kept)
        sieve.keep_core(params.dataset.min_interactions)


def _check_precomputed(params: Params, raw: RawData, ids: pd.Index) -> None:
    for plan in (extract_plan(params, modality) for modality in MODALITIES):
        if file := plan.request.file:
            imputer, row_ids = Imputer(ids), pd.Index(raw.item_order()["item_id"])
            widths = {
                x.shape[1] for _, x in imputer.watch(precomputed(user_path(file), ids, row_ids))
            }
            require_enough(imputer, plan)
            print(f"{file}: {max(widths)} values for each of {imputer.present:,} items.")
