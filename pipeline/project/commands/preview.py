"""What a run would find and drop. It downloads nothing and writes nothing in the project."""

import logging
import os
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
from more_itertools import ilen
from tabulate import tabulate

from pipeline.datasets.accounts import counts
from pipeline.datasets.fetching.collector import Collector, why_absent
from pipeline.datasets.names import SOURCES
from pipeline.datasets.options import is_url
from pipeline.datasets.preparing import tally
from pipeline.datasets.preparing.describing import files_of, inputs_of
from pipeline.datasets.preparing.filtering import (
    filtered,
    screened,
    with_working_pictures,
)
from pipeline.datasets.preparing.split import Split
from pipeline.datasets.shop import LISTED, Shop
from pipeline.datasets.sources.base import open_source
from pipeline.extractors.features import Features
from pipeline.messages.errors import UserError
from pipeline.project.config import Params, load_params, read_params
from pipeline.project.decisions import Decision
from pipeline.project.stages.check import checked_inputs, checked_plans
from pipeline.project.stages.planning import extract_plan
from pipeline.project.stages.resolving import resolve
from pipeline.store.files import item_file

log = logging.getLogger(__name__)

OPENED_FILES = 40


def preview() -> None:
    written = load_params()
    _warn_of_bare_dates()
    dataset = written.dataset
    is_public = dataset.family in SOURCES.built_in and dataset.name not in ("demo", "local")
    if is_public and not dataset.folder:
        checked_plans(written, resolve(written))
        log.info("params.yaml is valid.")
        log.info(f"{dataset.name} is a download. `dvc repro prepare` fetches and filters it.")
        return
    with tempfile.TemporaryDirectory() as folder:
        shop = open_source(dataset, written.download, Path(folder)).load()
        _tell_columns(shop)
        resolution = resolve(written, shop)
        shop = _compact(shop)
        pa.default_memory_pool().release_unused()
        checked_plans(written, resolution, shop)
        log.info("params.yaml is valid.")
        if resolution.decisions:
            log.info(_decided(resolution.decisions))
        params = resolution.params
        filters = params.dataset
        checked_inputs(params, shop.products, shop.folder)
        passed = screened(shop, filters)
        kept = filtered(passed, filters)
        inputs = {m: inputs_of(kept, m, x, filters) for m, x in params.every_modality.items()}
        absent = {m: _check_files(params, m, x) for m, x in inputs.items()}
    working = filtered(with_working_pictures(kept, absent["visual"], filters), filters)
    log.info(f"\n{tally.as_text(shop, working)}\n")
    _tell_inputs(params, inputs, kept.items, shop.item_order())
    del shop, kept, working  # A large log should not be held several times.
    pa.default_memory_pool().release_unused()

    passed = with_working_pictures(passed, absent["visual"], filters)
    tables = Split.of(passed, filters, params.split).tables()
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in tables.items())
    log.info(f"The {params.split.method} split: {sizes}")
    is_decided = any(x.key == "split.method" for x in resolution.decisions)
    is_random = params.split.method in ("paper", "mmrec", "cold_items")
    if "timestamp" in passed.events and is_random and not is_decided:
        log.info(
            "The rows have times, which this split ignores. To respect them: split.method: temporal"
        )
    if filters.keep_repeats and "buy_again" not in params.models:
        log.info("Repeats count, so add their baseline to models: buy_again")


def _tell_columns(shop: Shop) -> None:
    if shop.account.roles:
        log.info(f"\n{tabulate(shop.account.roles, 'keys', disable_numparse=True)}\n")
    if shop.account.unused:
        log.info("These columns are not used. Each is followed by the line that would use it.")
        log.info(textwrap.indent("\n".join(shop.account.unused), "  ") + "\n")
    log.info(_found(shop))


def _tell_inputs(
    params: Params, inputs: dict[str, pd.DataFrame], ids: pd.Index, row_ids: pd.Index
) -> None:
    for modality in params.used_modalities:
        extraction = extract_plan(params, modality)
        own = inputs[modality]
        if file := extraction.request.file:
            features = Features(extraction.request, ids, own, row_ids, extraction.impute)
            width = max(x.shape[1] for _, x in features)
            log.info(f"{file}: {width} values for each of {features.record['items']:,} items.")
        elif extraction.request.has_encoder:
            log.info(f"{modality}: {own['item_id'].nunique():,} of {len(ids):,} items have input.")


def _compact(shop: Shop) -> Shop:
    """The filters and the split each copy the rows, and from here on they are only counted."""
    repeating = shop.events.columns.intersection(["user_id", "event"])
    return replace(shop, events=shop.events.astype(dict.fromkeys(repeating, "category")))


def _warn_of_bare_dates() -> None:
    """DVC stops at one before any stage of ours has run, and names no remedy."""
    for key, value in (read_params().get("split") or {}).items():
        if isinstance(value, date):
            log.warning(
                f"Warning: DVC cannot read split.{key} without quotes. Write {key}: '{value}'"
            )


def _decided(decisions: Sequence[Decision]) -> str:
    lines = ["", "protocol: auto decided these keys. To override one, set it in params.yaml."]
    for decision in decisions:
        lines.append("  {key}: {value}".format(**decision.as_record()))
        lines.append(textwrap.indent(textwrap.fill(decision.reason, 92), "      "))
    return "\n".join([*lines, ""])


def _found(shop: Shop) -> str:
    rows = counts("read", shop.customers)
    text = (
        f"Interactions: {rows['rows']:,} rows of {rows['users']:,} users and {rows['items']:,} "
        f"items, with {', '.join(shop.customers.columns)}."
    )
    if guests := len(shop.standing) - rows["rows"]:
        text += f"\nPurchases without a customer, which are never scored: {guests:,}."
    if shop.products.empty:
        return f"{text}\nItems: no table."
    cells = shop.products.drop(columns=["item_id", LISTED], errors="ignore")
    filled = ", ".join(f"{name} ({(x != '').sum():,})" for name, x in cells.items())
    return f"{text}\nItems: {len(shop.products):,}, with {filled or 'only their ids'}."


def _check_files(params: Params, modality: str, inputs: pd.DataFrame) -> list[str]:
    """Every file is looked for, and a few are opened. Gives the items whose file is absent."""
    request = params.request(modality)
    inputs = files_of(inputs)
    is_read = modality == "visual" or request.has_encoder
    if inputs.empty or not is_read or not params.every_modality[modality].names_files:
        return []
    files = inputs[[not is_url(location) for location in inputs["input"]]]
    exists = pd.Series([os.path.isfile(item_file(x)) for x in files["input"]], files.index, bool)  # noqa: PTH113
    sample = files[exists].sample(min(OPENED_FILES, exists.sum()), random_state=0)
    patient = params.download.model_copy(update={"max_failure_share": 1})
    collector = Collector(sample, patient, kind=request.kind)
    opened = ilen(collector)
    log.info(
        f"{'Pictures' if modality == 'visual' else modality}: {len(inputs) - len(files):,} "
        f"addresses, which were not tried, and {len(files):,} files, of which {(~exists).sum():,} "
        f"are absent. {opened} of a sample of {len(sample)} open."
    )
    failures = [(path, why_absent(item_file(path))) for path in files.loc[~exists, "input"][:3]]
    for path, cause in failures + [failure[1:] for failure in collector.failures[:3]]:
        log.info(f"  {path}: {cause}")
    if (~exists).sum() > params.download.max_failure_share * len(inputs):
        raise UserError(
            f"So many absent {modality} files would stop the run. Paths start at the items file's "
            "folder. To go on without them, raise download.max_failure_share."
        )
    return files.loc[~exists, "item_id"].tolist()
