"""Ranked items on the terminal. Those that a run has stored come without PyTorch or pandas."""

import re
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from tabulate import tabulate

from pipeline.project import paths
from pipeline.report.summary import Summary

Rows = list[dict[str, Any]]


def stored(choice: str | None, users: list[str], k: int) -> tuple[str, Rows] | None:
    """The model's name and its lists, unless only the model itself can give them in full."""
    if (choice and Path(choice).is_file()) or not paths.SUMMARY.exists():
        return None
    summary = Summary.read(paths.SUMMARY)
    name = choice or summary.default_option
    if name not in summary.options or not paths.recommendations(name).exists():
        return None
    file = pq.ParquetFile(paths.recommendations(name))
    found = dict[str, Rows]()
    if "window" in file.schema_arrow.names:
        return None
    for batch in file.iter_batches():
        ids = batch["user_id"].to_pylist()
        for user in set(users).intersection(ids):
            own = batch.slice(ids.index(user), ids.count(user))
            found.setdefault(user, []).extend(own.to_pylist())
    if any(len(found.get(user, [])) < k for user in users):
        return None
    items = pq.ParquetFile(paths.ITEMS).read(["item_id", "title"]).to_pydict()
    titles = dict(zip(*items.values(), strict=True))
    return name, [x | {"title": titles[x["item_id"]]} for user in users for x in found[user][:k]]


def label(name: str, choice: str | None) -> str:
    """It says which model answered."""
    return f"{name} in {choice}" if choice and Path(choice).is_file() else name


def as_text(model: str, rows: Rows) -> str:
    # Control characters in a title must not reach the terminal, and the id 007 is no number.
    shown = [
        {key: re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(x)) for key, x in row.items()}
        | {"score": f"{row['score']:.3f}"}
        for row in rows
    ]
    return f"Model: {model}\n{tabulate(shown, 'keys', disable_numparse=True)}"
