"""McAuley's Amazon reviews and product metadata, in the editions of 2014, 2018 and 2023."""

from typing import Any

import pandas as pd

from pipeline.datasets.reading.formats.base import Format, Roles

_OLDER_REVIEWS: Roles = {
    "user_id": ["reviewerID"],
    "item_id": ["asin"],
    "rating": ["overall"],
    "timestamp": ["unixReviewTime"],
}


class Amazon2014(Format):
    log_marks = [["reviewerID", "asin"]]
    product_marks = [["asin", "imUrl"]]
    columns = _OLDER_REVIEWS
    items_columns: Roles = {"description": ["description"], "image": ["imUrl"]}


class Amazon2018(Format):
    product_marks = [["asin", "feature"], ["asin", "imageURL"], ["asin", "also_buy"]]
    columns = _OLDER_REVIEWS
    items_columns: Roles = {
        "description": ["description", "feature"],
        "image": ["imageURLHighRes", "imageURL", "image"],
    }

    def mended(self, products: pd.DataFrame) -> pd.DataFrame:
        """Some titles are a piece of the page's script or markup."""
        if "title" not in products:
            return products
        is_code = products["title"].str.contains(r"getTime\(|^\s*var \w+\s*=|^<\w+ [^>]*$")
        return products.assign(title=products["title"].mask(is_code, ""))


class Amazon2023(Format):
    log_marks = [["user_id", "parent_asin"]]
    product_marks = [["parent_asin"]]
    columns: Roles = {
        "user_id": ["user_id"],
        "item_id": ["parent_asin"],
        "rating": ["rating"],
        "timestamp": ["timestamp"],
    }
    items_columns: Roles = {
        "description": ["description", "features", "title"],
        "image": ["images"],
    }

    def picture(self, value: Any) -> str:
        """Each picture has a `variant`. Some copies hold one list for each field."""
        if isinstance(value, dict) and isinstance(value.get("variant"), list):
            value = [dict(zip(value, x, strict=True)) for x in zip(*value.values(), strict=False)]
        if isinstance(value, list) and all(isinstance(x, dict) for x in value):
            value = sorted(value, key=lambda x: x.get("variant") != "MAIN")
        return super().picture(value)
