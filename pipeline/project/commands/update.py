"""Make a saved model agree with the project's tables."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import open_source
from pipeline.extractors.precomputed import precomputed
from pipeline.project.config import Params, load_params
from pipeline.saved.changes import Update
from pipeline.saved.reading import source_options
from pipeline.saved.recommender import Recommender
from pipeline.saved.updating import with_tables
from pipeline.store.files import cache_folder, digest, user_path

log = logging.getLogger(__name__)


@contextmanager
def turn_at(file: Path) -> Iterator[None]:
    """Held from reading the tables until saving, so that no job overwrites a later one's work."""
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file.with_name(f".{file.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another update or refit of {file.name}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def current_tables(params: Params, reading: Mapping[str, Any]) -> Shop:
    """Pictures that the source makes go to the cache, where a server can still find them."""
    source = source_options(reading, params.dataset)
    scratch = cache_folder() / "sources" / digest(source.model_dump())[:32]
    scratch.mkdir(parents=True, exist_ok=True)
    return open_source(source, params.download, scratch).load()


def update(model: Recommender, remove: bool | None = None) -> Update:
    params = load_params()
    return agree(model, current_tables(params, model.recipe["reading"]), params, remove)


def agree(model: Recommender, tables: Shop, params: Params, remove: bool | None) -> Update:
    features = _precomputed(params, model, tables)
    return with_tables(model, tables, remove, features, params.download)


def _precomputed(params: Params, model: Recommender, tables: Shop) -> dict[str, pd.DataFrame]:
    """The vectors in the files that params.yaml names, for the model's modalities."""
    row_ids = tables.item_order()
    ids = row_ids.union(pd.Index(tables.events["item_id"].unique()))
    found = {}
    for modality in model.content.maps if model.content else []:
        if modality in params.used_modalities and (file := params.request(modality).file):
            chunks = [pd.DataFrame(x, own) for own, x in precomputed(user_path(file), ids, row_ids)]
            if chunks:
                found[modality] = pd.concat(chunks)
    return found
