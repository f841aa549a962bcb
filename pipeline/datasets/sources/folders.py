"""Find the tables in a folder that another program laid out, or that holds a split."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets.options import COMPRESSED, SourceOptions
from pipeline.datasets.reading.formats import known_formats
from pipeline.messages.errors import UserError
from pipeline.store.files import user_path

_PARTS = ("train", "validation", "test")
_TABLE = r"\.(csv|tsv|txt|dat|inter|rating|jsonl?|parquet|xlsx)"
_ANY_SPLIT = {
    part: rf"(?i)(.*[\W_])?({names})([\W_].*)?{_TABLE}"
    for part, names in zip(_PARTS, ("train(ing)?", "val|valid|validation|dev", "test"), strict=True)
}


@dataclass(frozen=True)
class Tables:
    interactions: dict[str | None, Path]
    """By part of the split, or one table under None."""
    items: Path | None
    users: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [*self.interactions.values(), *filter(None, [self.items, self.users])]


def locate(source: SourceOptions) -> Tables:
    """A split in several files comes before a whole log."""
    path = user_path(source.interactions or "")
    items = user_path(source.items) if source.items else None
    if not path.exists():
        raise UserError(f"{path} does not exist. Check dataset.interactions.")
    layouts = [known.files for known in known_formats()]
    if not path.is_dir():
        own = [x for x in layouts if path in _called(path.parent, x.get("log"))]
        return Tables({None: path}, items, _only(path.parent, own[0], "users") if own else None)
    for files in (*layouts, _ANY_SPLIT):
        if _called(path, files.get("train")) and _called(path, files.get("test")):
            parts: dict[str | None, Path] = {
                part: file for part in _PARTS if (file := _only(path, files, part))
            }
            return Tables(parts, items or _only(path, files, "items"))
    for files in layouts:
        if log := _only(path, files, "log"):
            items = items or _only(path, files, "items")
            return Tables({None: log}, items, _only(path, files, "users"))
    raise UserError(
        f"{path} is a folder, but has neither a known program's log, nor a split such as both "
        "train.tsv and test.tsv. Set dataset.interactions to the table itself."
    )


def _called(folder: Path, pattern: str | None) -> list[Path]:
    if pattern is None:
        return []
    files = sorted(folder.iterdir())
    return [x for x in files if re.fullmatch(pattern, x.stem if x.suffix in COMPRESSED else x.name)]


def _only(folder: Path, files: Mapping[str, str], what: str) -> Path | None:
    found = _called(folder, files.get(what))
    if len(found) < 2:
        return found[0] if found else None
    remedy = (
        "Name the one to read in dataset.items."
        if what == "items"
        else "To keep a split, put its files alone in a folder, and let their names say train, "
        "valid and test. To read one whole log, name it in dataset.interactions."
    )
    raise UserError(f"{folder} has both {found[0].name} and {found[1].name}. {remedy}")
