"""McAuley's Amazon reviews and product metadata, in the editions of 2014, 2018 and 2023."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from more_itertools import chunked

from pipeline.datasets.accounts import Account
from pipeline.datasets.fetching.http import checksums, obtain
from pipeline.datasets.names import PAPER_CATEGORIES
from pipeline.datasets.options import (
    SourceOptions,
    is_url,
)
from pipeline.datasets.reading.products import first_filled
from pipeline.datasets.reading.records import as_text, first_picture, read_records
from pipeline.datasets.reading.rows import interactions_from
from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import Source
from pipeline.messages.errors import UserError
from pipeline.messages.progress import progress

log = logging.getLogger(__name__)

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
    review_details: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ("description",)
    """The first that an item has is taken."""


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
        ("vote", "verified"),
    ),
    "2023": Edition(
        "amazon_2023/raw/review_categories/{}.jsonl.gz",
        "amazon_2023/raw/meta_categories/meta_{}.jsonl.gz",
        ("user_id", "parent_asin", "rating", "timestamp"),
        ("title", "description", "store", "categories"),
        ("images",),
        ("helpful_vote", "verified_purchase"),
        ("description", "features", "title"),
    ),
}
_LEADING_ASIN = re.compile(r"\{'asin': '([^']*)'")


class Amazon(Source):
    def load(self) -> Shop:
        edition, places = _places(self.options)
        reviews, metadata = (obtain(*place, self.download) for place in places)
        interactions = _read_reviews(reviews, edition)
        items = _read_metadata(metadata, edition, interactions)
        return Shop(interactions, items, account=Account(notes=checksums(reviews, metadata)))

    def load_for_ratings(self) -> Shop:
        """A folder need not hold the metadata."""
        edition, (reviews, metadata) = _places(self.options)
        rows = _read_reviews(obtain(*reviews, self.download), edition, edition.review_details)
        if "vote" in rows:
            rows["vote"] = rows["vote"].str.replace(",", "").replace("", "0")
        try:
            path = obtain(*metadata, self.download)
        except UserError:
            if is_url(metadata[0]):
                raise
            log.warning(f"{metadata[0]} has no {metadata[1]}, so prices are left out.")
            return Shop(rows, pd.DataFrame({"item_id": []}, dtype="str"))
        items = _read_metadata(path, edition, rows)
        prices = items["price"].str.replace(",", "").str.extract(r"^\$?([0-9]+\.?[0-9]*)$")[0]
        return Shop(rows, items[["item_id"]].assign(price=prices.fillna("")))


def _places(source: SourceOptions) -> tuple[Edition, list[tuple[str, str]]]:
    """Where the reviews and the metadata lie, each as (folder or address, name)."""
    year, _, category = source.name.removeprefix("amazon").partition("/")
    if source.name in PAPER_CATEGORIES:
        year = "2014"
        category = PAPER_CATEGORIES[source.name]
    edition = EDITIONS[year]
    parts = (place.format(category).split("/") for place in (edition.reviews, edition.metadata))
    return edition, [(source.source or "/".join([HOME, *path]), name) for *path, name in parts]


def _read_reviews(path: Path, edition: Edition, details: tuple[str, ...] = ()) -> pd.DataFrame:
    rows = (
        (number, *(as_text(record.get(field)) for field in edition.review_fields + details))
        for number, record in progress(read_records(path), desc="reviews", unit=" rows")
    )
    complete = (row for row in rows if all(row[1:4]))
    columns = ["line", "user_id", "item_id", "rating", "timestamp", *details]
    chunks = (pd.DataFrame(chunk, columns=columns) for chunk in chunked(complete, 100_000))
    parts = [interactions_from(x.set_index("line"), str(path), None, details) for x in chunks]
    if not parts:
        raise UserError(f"{path} holds no reviews with {', '.join(edition.review_fields)}.")
    return pd.concat(parts, ignore_index=True)


def _read_metadata(path: Path, edition: Edition, reviews: pd.DataFrame) -> pd.DataFrame:
    reviewed = set(reviews["item_id"].unique())

    def may_be_reviewed(line: str) -> bool:
        leading = _LEADING_ASIN.match(line)
        return leading is None or leading[1] in reviewed

    rows = []
    for _, record in progress(
        read_records(path, wanted=may_be_reviewed), desc="items", unit=" rows"
    ):
        if (item := as_text(record.get(edition.review_fields[1]))) in reviewed:
            image = first_picture([record.get(field) for field in edition.picture_fields])
            texts = (
                as_text(record.get(field)) for field in (*edition.text_fields, "price", "features")
            )
            # A downloaded file must never name a file on this machine.
            rows.append([item, *texts, image if is_url(image) else ""])
    columns = [
        "item_id",
        "title",
        "description",
        "brand",
        "categories",
        "price",
        "features",
        "image",
    ]
    items = pd.DataFrame(rows, columns=columns, dtype="str").drop_duplicates("item_id")
    items["description"] = first_filled(items, [*edition.descriptions])
    return items if "features" in edition.descriptions else items.drop(columns="features")
