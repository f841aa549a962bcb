"""Find the tables in a folder that MMRec, RecBole, Elliot or MovieLens laid out."""

import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets.options import COMPRESSED, SourceOptions
from pipeline.messages.errors import UserError
from pipeline.store.files import user_path

MOVIELENS_RATINGS = ("ratings.csv", "ratings.dat", "u.data")
MOVIELENS_ITEMS = ("movies.csv", "movies.dat", "u.item")
MOVIELENS_USERS = {"u.data": "u.user", "ratings.dat": "users.dat"}
_PART_NAMES = {"train": "train", "validation": "val|valid|validation", "test": "test"}


@dataclass(frozen=True)
class Tables:
    interactions: dict[str | None, Path]
    """By part of the split, or one table under None."""
    items: Path | None

    @property
    def users(self) -> Path | None:
        """The older MovieLens datasets describe their users, beside the ratings."""
        table = next(iter(self.interactions.values()))
        name = MOVIELENS_USERS.get(table.name)
        return table.with_name(name) if name and table.with_name(name).is_file() else None

    @property
    def files(self) -> list[Path]:
        return [*self.interactions.values(), *filter(None, [self.items, self.users])]


def locate(source: SourceOptions) -> Tables:
    path = user_path(source.interactions or "")
    items = user_path(source.items) if source.items else None
    if not path.exists():
        raise UserError(f"{path} does not exist. Check dataset.interactions.")
    if not path.is_dir():
        return Tables({None: path}, items)
    items = items or _only(path, r".+\.item|" + "|".join(map(re.escape, MOVIELENS_ITEMS)))
    parts: dict[str | None, Path] = {
        part: file
        for part, names in _PART_NAMES.items()
        if (file := _only(path, rf"({names})\.tsv|.+\.({names})\.inter"))
    }
    if parts.keys() >= {"train", "test"}:
        return Tables(parts, items)
    if not parts and (
        table := _only(path, r".+\.inter|" + "|".join(map(re.escape, MOVIELENS_RATINGS)))
    ):
        return Tables({None: table}, items)
    raise UserError(
        f"{path} is a folder, but has neither one .inter file, nor MovieLens's ratings, nor both "
        "train.tsv and test.tsv. Set dataset.interactions to the table itself."
    )


def _only(folder: Path, pattern: str) -> Path | None:
    endings = "|".join(map(re.escape, COMPRESSED))
    found = sorted(x for x in folder.iterdir() if re.fullmatch(f"({pattern})({endings})?", x.name))
    if len(found) > 1:
        raise UserError(
            f"{folder} has both {found[0].name} and {found[1].name}. Name the one to read in "
            "dataset.interactions or dataset.items."
        )
    return found[0] if found else None
