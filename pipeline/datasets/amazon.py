"""McAuley's Amazon reviews and product metadata."""

import re
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from pipeline.datasets.http import download
from pipeline.datasets.options import PAPER_CATEGORIES, DownloadOptions, SourceOptions, is_url
from pipeline.datasets.raw import RawData
from pipeline.datasets.records import as_text, read_records
from pipeline.errors import UserError
from pipeline.store.files import user_path

HOME = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon/categoryFiles"
_REVIEW_FIELDS = {
    "user_id": "reviewerID",
    "item_id": "asin",
    "rating": "overall",
    "timestamp": "unixReviewTime",
}
_TEXT_FIELDS = ("title", "description", "brand", "categories")
_LEADING_ASIN = re.compile(r"\{'asin': '([^']*)'")


def load(source: SourceOptions, options: DownloadOptions) -> RawData:
    category = PAPER_CATEGORIES[source.name]
    names = f"reviews_{category}_5.json.gz", f"meta_{category}.json.gz"
    reviews, metadata = (_obtain(source.source or HOME, name, options) for name in names)
    interactions = _read_reviews(reviews)
    return RawData(interactions, _read_metadata(metadata, set(interactions["item_id"])))


def _obtain(base: str, name: str, options: DownloadOptions) -> Path:
    if is_url(base):
        return download(f"{base.rstrip('/')}/{name}", options)
    for path in (user_path(base) / name, user_path(base) / name.removesuffix(".gz")):
        if path.is_file():
            return path
    raise UserError(f"{user_path(base)} has no {name}. Put it there, or change dataset.source.")


def _read_reviews(path: Path) -> pd.DataFrame:
    records = tqdm(read_records(path), desc="reviews", unit=" rows")
    rows = [[record.get(field) for field in _REVIEW_FIELDS.values()] for _, record in records]
    frame = pd.DataFrame(rows, columns=list(_REVIEW_FIELDS))
    frame = frame.dropna(subset=["user_id", "item_id", "rating"])
    if frame.empty:
        raise UserError(f"{path} holds no reviews with {', '.join(_REVIEW_FIELDS.values())}.")
    return frame.astype({"user_id": "str", "item_id": "str", "rating": float, "timestamp": "Int64"})


def _read_metadata(path: Path, reviewed: set[str]) -> pd.DataFrame:
    def may_be_reviewed(line: str) -> bool:
        leading = _LEADING_ASIN.match(line)
        return leading is None or leading[1] in reviewed

    rows = []
    for _, record in tqdm(read_records(path, wanted=may_be_reviewed), desc="items", unit=" rows"):
        if record.get("asin") in reviewed:
            # A downloaded file must never name a file on this machine.
            image = url if is_url(url := as_text(record.get("imUrl"))) else ""
            rows.append([record["asin"], *(as_text(record.get(f)) for f in _TEXT_FIELDS), image])
    frame = pd.DataFrame(rows, columns=["item_id", *_TEXT_FIELDS, "image"], dtype="str")
    return frame.drop_duplicates("item_id")
