"""The older MovieLens datasets' files, which have no header."""

from itertools import compress
from pathlib import Path

import pandas as pd

from pipeline.datasets.reading.records import bounded_lines, open_text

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
HEADERLESS = {
    "u.data": ("\t", _RATING_COLUMNS),
    "ratings.dat": ("::", _RATING_COLUMNS),
    "u.item": ("|", ["item_id", "title", "released", "video", "url", *_GENRES]),
    "u.user": ("|", ["user_id", "age", "gender", "occupation"]),
    "users.dat": ("::", ["user_id", "gender", "age", "occupation"]),
    "movies.dat": ("::", ["item_id", "title", "genres"]),
}


def read_headerless(path: Path, encoding: str = "latin-1") -> pd.DataFrame:
    separator, columns = HEADERLESS[path.name]
    with open_text(path, encoding) as file:
        rows = [line.strip().split(separator)[: len(columns)] for line in bounded_lines(file, path)]
    cells = pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str")
    cells = cells.reindex(columns=range(len(columns))).set_axis(columns, axis=1)
    cells = cells.astype("str").fillna("")
    if path.name == "u.item":
        flags = (cells[_GENRES] == "1").to_numpy()
        genres = ["|".join(compress(_GENRES, row)) for row in flags]
        cells = cells[["item_id", "title", "released"]].assign(genres=pd.array(genres, "str"))
    return cells[(cells != "").any(axis=1)]
