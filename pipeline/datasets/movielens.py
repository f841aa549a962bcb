"""GroupLens's MovieLens datasets: their downloads, and the older ones' files without a header."""

import zipfile
import zlib
from itertools import compress
from pathlib import Path

import pandas as pd

from pipeline.datasets.folders import MOVIELENS_ITEMS, MOVIELENS_RATINGS, MOVIELENS_USERS
from pipeline.datasets.http import obtain
from pipeline.datasets.options import DownloadOptions, SourceOptions
from pipeline.datasets.records import bounded_lines, open_text
from pipeline.errors import UserError

HOME = "https://files.grouplens.org/datasets/movielens"
_RATING_COLUMNS = ["user_id", "item_id", "rating", "timestamp"]
_GENRES = [
    "unknown",
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
]
_WANTED = (*MOVIELENS_RATINGS, *MOVIELENS_ITEMS, *MOVIELENS_USERS.values())
HEADERLESS = {
    "u.data": ("\t", _RATING_COLUMNS),
    "ratings.dat": ("::", _RATING_COLUMNS),
    "u.item": ("|", ["item_id", "title", "released", "video", "url", *_GENRES]),
    "u.user": ("|", ["user_id", "age", "gender", "occupation"]),
    "users.dat": ("::", ["user_id", "gender", "age", "occupation"]),
    "movies.dat": ("::", ["item_id", "title", "genres"]),
}


def unpack(source: SourceOptions, options: DownloadOptions, folder: Path) -> None:
    path = obtain(source.source or HOME, f"{source.name}.zip", options)
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.filelist:
                if (name := Path(member.filename).name) in _WANTED:
                    if member.file_size > options.max_file_gigabytes * 1e9:
                        raise UserError(f"{path}: {name} exceeds download.max_file_gigabytes.")
                    member.filename = name
                    archive.extract(member, folder)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}). Delete it and run again.") from None


def read_headerless(path: Path) -> pd.DataFrame:
    separator, columns = HEADERLESS[path.name]
    with open_text(path, "latin-1") as file:
        rows = [line.strip().split(separator)[: len(columns)] for line in bounded_lines(file, path)]
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str")
    cells = cells.reindex(columns=range(len(columns))).set_axis(columns, axis=1)
    cells = cells.astype("str").fillna("")
    if path.name == "u.item":
        flags = (cells[_GENRES] == "1").to_numpy()
        genres = ["|".join(compress(_GENRES, row)) for row in flags]
        cells = cells[["item_id", "title", "released"]].assign(genres=pd.array(genres, "str"))
    return cells[(cells != "").any(axis=1)]
