"""Magento's exports of orders and of its catalogue."""

import pandas as pd

from pipeline.datasets.reading.formats.base import Columns, Format, rows_of
from pipeline.datasets.reading.meanings import Meaning


class Magento(Format):
    log_marks = [["increment_id"], ["qty_ordered"], ["Purchase Point"]]
    product_marks = [
        ["sku", "store_view_code"],
        ["sku", "product_online"],
        ["sku", "configurable_variations"],
    ]
    columns = {"order_id": ["increment_id"]}
    items_columns = {"image": ["base_image", "small_image", "thumbnail_image"]}
    # An order is closed once it has been refunded.
    meanings = {
        "closed": Meaning.UNDONE,
        "holded": Meaning.UNPAID,
        "payment review": Meaning.UNPAID,
        "pending paypal": Meaning.UNPAID,
    }
    off_sale = {"product_online": "0|2", "visibility": "not visible.*"}

    def owners(self, products: Columns) -> pd.Series:
        """A product lists its variants as sku=A,size=S|sku=B,size=M. A store view repeats it."""
        skus = products["sku"]
        parents = skus
        if "configurable_variations" in products:
            lists = products["configurable_variations"].str.findall(r"(?:^|\|)sku=([^,|]+)")
            listed = lists.explode().dropna().drop_duplicates()
            by_variant = skus[listed.index].set_axis(listed.astype("str"))
            parents = skus.map(by_variant).astype("str").fillna(skus)
        if "store_view_code" in products:
            skus = skus[products["store_view_code"].sort_values(kind="stable").index]
        return rows_of(parents, among=skus)

    def mended(self, products: pd.DataFrame) -> pd.DataFrame:
        """A picture such as /m/b/x.jpg lies in the shop's media folder, not at the disk's root."""
        if "image" not in products:
            return products
        paths = products["image"].str.replace(r"^/(./)|^no_selection$", r"\1", regex=True)
        return products.assign(image=paths)
