"""WooCommerce's export of products, and its plug-ins' exports of orders."""

from pipeline.datasets.reading.formats.base import Basket, Format
from pipeline.datasets.reading.meanings import Meaning


def _field(name: str) -> str:
    return rf"(?:^|\|)\s*{name}:([^|]*)"


class WooCommerce(Format):
    log_marks = [["Email (Billing)"], ["Quantity (- Refund)"], ["Product(s)", "Items sold"]]
    product_marks = [["ID", "SKU", "Published"], ["Visibility in catalog"]]
    items_columns = {"description": ["Description", "Short description"]}
    meanings = {"completed": Meaning.PURCHASE, "processing": Meaning.PURCHASE}
    # 0 is private, -1 is a draft, and 2 awaits review.
    off_sale = {"Published": "0|'?-1|2", "Visibility in catalog": "hidden"}
    # name:Oak tray|product_id:11|sku:T1|quantity:1
    baskets = [
        Basket(
            cell=r"(\w+:[^|]*\|)*(product_id|sku):|name:[^|]*\|",
            between=r";\s*(?=(?:id|name|product_id):)",
            fields={
                "Product ID": _field("product_id"),
                "Line SKU": _field("sku"),
                "Item name": _field("name"),
                "Quantity": _field("quantity"),
            },
        )
    ]
