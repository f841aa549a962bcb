"""Yelp, Netflix and Food.com, whose terms leave the download to the user."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from more_itertools import chunked

from pipeline.datasets.columns import INTERACTIONS, ITEMS
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading.joining import read_shop
from pipeline.datasets.reading.nesting import as_text
from pipeline.datasets.reading.records import bounded_lines, open_text, read_records
from pipeline.datasets.reading.rows import interactions_from
from pipeline.datasets.reading.tables import read_file
from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import Source
from pipeline.messages.errors import UserError
from pipeline.store.files import user_path

NETFLIX_SAMPLE = 10_000_000
_CHUNK_ROWS = 100_000
_ROLES = ["user_id", "item_id", "rating", "timestamp"]
_VOTES = ["useful", "funny", "cool"]
_COMPLIMENTS = [
    "hot",
    "more",
    "profile",
    "cute",
    "list",
    "note",
    "plain",
    "cool",
    "funny",
    "writer",
    "photos",
]
_NUTRIENTS = ["calories", "fat", "sugar", "sodium", "protein", "saturated_fat", "carbohydrates"]


class Copy(Source):
    def load(self) -> Shop:
        readers = {"yelp": _yelp, "netflix": _netflix, "foodcom": _foodcom}
        return readers[self.options.name](user_path(self.options.folder or ""))


def _yelp(folder: Path) -> Shop:
    reviews, businesses, users = (
        _file(folder, f"yelp_academic_dataset_{name}.json")
        for name in ("review", "business", "user")
    )
    rows = _fields(reviews, ["user_id", "business_id", "stars", "date", *_VOTES])
    places = ["state", "latitude", "longitude", "stars", "review_count", "is_open"]
    items = _fields(businesses, ["business_id", "name", "categories", *places])
    activity = ["review_count", "yelping_since", *_VOTES, "fans", "average_stars"]
    return Shop(
        interactions_from(rows.set_axis(_ROLES + _VOTES, axis=1), str(reviews), None, _VOTES),
        items.set_axis(["item_id", "title", "description", *places], axis=1),
        _fields(users, ["user_id", *activity, *(f"compliment_{x}" for x in _COMPLIMENTS)]),
        leaks=("stars", "average_stars"),
    )


def _fields(path: Path, names: Sequence[str]) -> pd.DataFrame:
    rows = ([n, *(as_text(record.get(x)) for x in names)] for n, record in read_records(path))
    chunks = [pd.DataFrame(x, columns=["line", *names]) for x in chunked(rows, _CHUNK_ROWS)]
    if not chunks:
        raise UserError(f"{path} is empty. Unpack it again.")
    return pd.concat(chunks).set_index("line")


def _netflix(folder: Path) -> Shop:
    """A seeded sample of the ratings, as in the rating study."""
    files = sorted(folder.glob("combined_data_*.txt")) or [_file(folder, "combined_data_1.txt")]
    parts = [
        interactions_from(
            pd.DataFrame(chunk, columns=["line", *_ROLES]).set_index("line"), str(path), "%Y-%m-%d"
        )
        for path in files
        for chunk in chunked(_netflix_rows(path), _CHUNK_ROWS)
    ]
    if not parts:
        raise UserError(f"{files[0]} holds no ratings. Unpack it again.")
    rows = pd.concat(parts, ignore_index=True)
    if len(rows) > NETFLIX_SAMPLE:
        rows = rows.sample(NETFLIX_SAMPLE, random_state=42).sort_index()
    titles = _file(folder, "movie_titles.csv")
    with open_text(titles, "latin-1") as file:  # Commas in titles are not quoted.
        films = [line.strip().split(",", 2) for line in bounded_lines(file, titles)]
    items = pd.DataFrame([x for x in films if len(x) == 3], columns=["item_id", "year", "title"])
    return Shop(rows.reset_index(drop=True), items.replace({"year": {"NULL": ""}}))


def _netflix_rows(path: Path) -> Iterator[tuple[int, str, str, str, str]]:
    film = None
    with open_text(path, "latin-1") as file:
        for number, line in enumerate(map(str.strip, bounded_lines(file, path)), 1):
            if line.endswith(":"):
                film = line[:-1]
            elif film and len(cells := line.split(",")) == 3:
                yield number, cells[0], film, cells[1], cells[2]
            elif line:
                raise UserError(
                    f"{path}, line {number}: neither a film's id with a colon, nor "
                    "user,rating,date under one. Mend or remove the line."
                )


def _foodcom(folder: Path) -> Shop:
    reviews, recipes = (_file(folder, f"RAW_{name}.csv") for name in ("interactions", "recipes"))
    options = SourceOptions(columns={"item_id": ["recipe_id"]}, guests=[])
    tables = read_file(reviews, INTERACTIONS, options), read_file(recipes, ITEMS, options)
    raw = read_shop({None: tables[0]}, tables[1], options, folder)
    kept = "item_id title description minutes contributorid submitted nsteps ningredients nutrition"
    items = raw.products.reindex(columns=kept.split()).astype("str").fillna("")
    nutrients = items.pop("nutrition").str.strip("[]").str.split(r",\s*", expand=True)
    items = items.join(nutrients.rename(columns=dict(enumerate(_NUTRIENTS))).fillna(""))
    return Shop(raw.events, items, account=raw.account)


def _file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise UserError(f"{folder} has no {name}. Set dataset.source to your unpacked copy.")
    return folder / name
