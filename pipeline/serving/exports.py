"""Lists and embeddings in formats that other tools read."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.messages.errors import UserError
from pipeline.saved.recommender import Recommender
from pipeline.store.features import write_features
from pipeline.store.files import write_text
from pipeline.store.tables import write_csv, write_table

LIST_SUFFIXES = (".csv", ".parquet", ".trec")


def write_lists(model: Recommender, path: Path, k: int, **rules: Any) -> None:
    """The file's ending chooses the format."""
    suffix = path.suffix.lower()
    if suffix not in LIST_SUFFIXES:
        raise UserError(f"{path} must end in one of {', '.join(LIST_SUFFIXES)}.")
    lists = model.recommend(k=k, **rules)
    if suffix == ".csv":
        write_csv(path, lists)
    elif suffix == ".parquet":
        write_table(path, lists, "recommendations")
    else:
        write_text(path, _trec_run(lists, model.name))


def _trec_run(lists: pd.DataFrame, tag: str) -> str:
    ids = pd.concat([lists["user_id"], lists["item_id"]])
    if len(spaced := ids[ids.str.contains(r"\s")]):
        raise UserError(
            f"A TREC run cannot hold the id {spaced.iloc[0]!r}: it has a space. Use CSV."
        )
    # TREC tools order by score alone, and would break ties otherwise than we do.
    rows = zip(lists["user_id"], lists["item_id"], lists["rank"], strict=True)
    return "".join(f"{user} Q0 {item} {rank} {-rank} {tag}\n" for user, item, rank in rows)


def write_embeddings(model: Recommender, folder: Path) -> None:
    for side, table in zip(("user", "item"), model.embeddings(), strict=True):
        chunk = table.index.tolist(), np.ascontiguousarray(table)
        write_features(folder / f"{side}s.parquet", [chunk], {"model": model.name}, f"{side}_id")
