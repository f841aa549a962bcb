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
from pipeline.datasets.reading.formats.amazon import Amazon2014, Amazon2018, Amazon2023
from pipeline.datasets.reading.formats.base import Format
from pipeline.datasets.reading.nesting import as_text
from pipeline.datasets.reading.records import read_records
from pipeline.datasets.reading.rows import interactions_from
from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import Source
from pipeline.messages.errors import UserError
from pipeline.messages.progress import progress

log = logging.getLogger(__name__)

HOME = "https://mcauleylab.ucsd.edu/public_datasets/data"
# The paper took the edition of 2014 from here.
SNAP = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"


class Edition(NamedTuple):
    reviews: str
    metadata: str
    """Both lie under HOME, with {} for the category."""
    format: Format
    details: dict[str, str]
    """The products' further columns, each with its field."""
    review_details: tuple[str, ...] = ()

    @property
    def review_fields(self) -> tuple[str, ...]:
        """User, item, rating and time."""
        return tuple(names[0] for names in self.format.columns.values())


EDITIONS = {
    "2014": Edition(
        "amazon/categoryFiles/reviews_{}_5.json.gz",
        "amazon/categoryFiles/meta_{}.json.gz",
        Amazon2014(),
        {"brand": "brand", "categories": "categories"},
    ),
    "2018": Edition(
        "amazon_v2/categoryFilesSmall/{}_5.json.gz",
        "amazon_v2/metaFiles2/meta_{}.json.gz",
        Amazon2018(),
        {"brand": "brand", "categories": "category"},
        ("vote", "verified"),
    ),
    "2023": Edition(
        "amazon_2023/raw/review_categories/{}.jsonl.gz",
        "amazon_2023/raw/meta_categories/meta_{}.jsonl.gz",
        Amazon2023(),
        {"brand": "store", "categories": "categories", "features": "features"},
        ("helpful_vote", "verified_purchase"),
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
            if not self.options.folder:
                raise
            log.warning(f"{self.options.folder} has no {metadata[1]}, so prices are left out.")
            return Shop(rows, pd.DataFrame({"item_id": []}, dtype="str"))
        items = _read_metadata(path, edition, rows)
        prices = items["price"].str.replace(",", "").str.extract(r"^\$?([0-9]+\.?[0-9]*)$")[0]
        return Shop(rows, items[["item_id"]].assign(price=prices.fillna("")))


def _places(source: SourceOptions) -> tuple[Edition, list[tuple[list[str], str]]]:
    """Where the reviews and the metadata lie, each as (a folder or addresses, name)."""
    year, _, category = source.name.removeprefix("amazon").partition("/")
    if source.name in PAPER_CATEGORIES:
        year = "2014"
        category = PAPER_CATEGORIES[source.name]
    edition = EDITIONS[year]
    parts = (place.format(category).split("/") for place in (edition.reviews, edition.metadata))
    mirrors = [SNAP] if year == "2014" else []
    return edition, [
        (source.places or ["/".join([HOME, *path]), *mirrors], name) for *path, name in parts
    ]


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

    known = edition.format
    details = {"title": "title", **edition.details, "price": "price"}
    rows = []
    records = read_records(path, wanted=may_be_reviewed)
    for _, record in progress(records, desc="items", unit=" rows"):
        if (item := as_text(record.get(edition.review_fields[1]))) in reviewed:
            texts = (as_text(record.get(x)) for x in known.items_columns["description"])
            pictures = (known.picture(record.get(x)) for x in known.items_columns["image"])
            # A downloaded file must never name a file on this machine.
            content = [next(filter(None, texts), ""), next(filter(is_url, pictures), "")]
            rows.append([item, *content, *(as_text(record.get(x)) for x in details.values())])
    items = pd.DataFrame(rows, columns=["item_id", "description", "image", *details], dtype="str")
    return known.mended(items.drop_duplicates("item_id"))
