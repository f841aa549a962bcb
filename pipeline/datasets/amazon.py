"""McAuley's Amazon reviews and product metadata, in the editions of 2014, 2018 and 2023."""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from more_itertools import chunked
from tqdm import tqdm

from pipeline.datasets.http import obtain
from pipeline.datasets.local import interactions_from
from pipeline.datasets.options import (
    AMAZON_NAME,
    PAPER_CATEGORIES,
    DownloadOptions,
    SourceOptions,
    is_url,
)
from pipeline.datasets.raw import RawData
from pipeline.datasets.records import as_text, first_picture, read_records
from pipeline.errors import UserError

HOME = "https://mcauleylab.ucsd.edu/public_datasets/data"


class Edition(NamedTuple):
    reviews: str
    metadata: str
    """Both lie under HOME, with {} for the category."""
    review_fields: tuple[str, str, str, str]
    """User, item, rating and time."""
    text_fields: tuple[str, str, str, str]
    """Title, description, brand and categories."""
    picture_fields: tuple[str, ...]


_OLDER_REVIEWS = ("reviewerID", "asin", "overall", "unixReviewTime")
EDITIONS = {
    "2014": Edition(
        "amazon/categoryFiles/reviews_{}_5.json.gz",
        "amazon/categoryFiles/meta_{}.json.gz",
        _OLDER_REVIEWS,
        ("title", "description", "brand", "categories"),
        ("imUrl",),
    ),
    "2018": Edition(
        "amazon_v2/categoryFilesSmall/{}_5.json.gz",
        "amazon_v2/metaFiles2/meta_{}.json.gz",
        _OLDER_REVIEWS,
        ("title", "description", "brand", "category"),
        ("imageURLHighRes", "imageURL", "image"),
    ),
    "2023": Edition(
        "amazon_2023/raw/review_categories/{}.jsonl.gz",
        "amazon_2023/raw/meta_categories/meta_{}.jsonl.gz",
        ("user_id", "parent_asin", "rating", "timestamp"),
        ("title", "description", "store", "categories"),
        ("images",),
    ),
}
_LEADING_ASIN = re.compile(r"\{'asin': '([^']*)'")


def load(source: SourceOptions, options: DownloadOptions) -> RawData:
    named = AMAZON_NAME.fullmatch(source.name)
    year, category = named.groups() if named else ("2014", PAPER_CATEGORIES[source.name])
    edition, files = EDITIONS[year], []
    for place in (edition.reviews, edition.metadata):
        folder, _, name = place.format(category).rpartition("/")
        files.append(obtain(source.source or f"{HOME}/{folder}", name, options))
    interactions = _read_reviews(files[0], edition)
    return RawData(
        interactions, _read_metadata(files[1], edition, set(interactions["item_id"].unique()))
    )


def _read_reviews(path: Path, edition: Edition) -> pd.DataFrame:
    rows = (
        (number, *(as_text(record.get(field)) for field in edition.review_fields))
        for number, record in tqdm(read_records(path), desc="reviews", unit=" rows")
    )
    complete = (row for row in rows if all(row[1:4]))
    columns = ["line", "user_id", "item_id", "rating", "timestamp"]
    parts = [
        interactions_from(pd.DataFrame(chunk, columns=columns).set_index("line"), str(path), None)
        for chunk in chunked(complete, 100_000)
    ]
    if not parts:
        raise UserError(f"{path} holds no reviews with {', '.join(edition.review_fields)}.")
    return pd.concat(parts, ignore_index=True)


def _read_metadata(path: Path, edition: Edition, reviewed: set[str]) -> pd.DataFrame:
    def may_be_reviewed(line: str) -> bool:
        leading = _LEADING_ASIN.match(line)
        return leading is None or leading[1] in reviewed

    rows = []
    for _, record in tqdm(read_records(path, wanted=may_be_reviewed), desc="items", unit=" rows"):
        if (item := as_text(record.get(edition.review_fields[1]))) in reviewed:
            image = first_picture([record.get(field) for field in edition.picture_fields])
            texts = (as_text(record.get(field)) for field in edition.text_fields)
            # A downloaded file must never name a file on this machine.
            rows.append([item, *texts, image if is_url(image) else ""])
    columns = ["item_id", "title", "description", "brand", "categories", "image"]
    return pd.DataFrame(rows, columns=columns, dtype="str").drop_duplicates("item_id")
