"""Shopify's exports of orders and products."""

import pandas as pd

from pipeline.datasets.reading.formats.base import Columns, Format

_HANDLES = ("Handle", "URL handle")
_OF_A_VARIANT = ("Variant SKU", "Option1 Value", "Image Src", "Product image URL")


class Shopify(Format):
    log_marks = [["Lineitem quantity"], ["Lineitem sku"], ["Lineitem name"]]
    product_marks = [[handle, other] for handle in _HANDLES for other in _OF_A_VARIANT]
    columns = {"order_id": ["Name"], "timestamp": ["Created at"]}
    items_columns = {"image": ["Image Src", "Product image URL", "Variant Image"]}
    off_sale = {"Status": "draft|archived|unlisted", "Published": "false"}

    def keys(self, cells: pd.Series) -> pd.Series:
        """An apostrophe guards a SKU of digits."""
        return cells.str.removeprefix("'")

    def product_ids(self, products: Columns) -> pd.Series:
        return next(products[name] for name in _HANDLES if name in products)
