"""MIND, Microsoft's log of the news that its readers were shown."""

from pipeline.datasets.reading.formats.base import Basket, Format


class Mind(Format):
    files = {"log": r"behaviors\.tsv", "items": r"news\.tsv"}
    headers = {
        r"behaviors\.tsv": ["impression_id", "user_id", "time", "history", "impressions"],
        r"news\.tsv": [
            "item_id",
            "category",
            "subcategory",
            "title",
            "description",
            "url",
            "title_entities",
            "abstract_entities",
        ],
    }
    # N110-1 N101-0 N109-0
    baskets = [
        Basket(
            cell=r"\S+-[01]( \S+-[01])+$",
            between=" ",
            fields={"Item": r"(.*)-[01]$", "Clicked": r"-([01])$"},
        )
    ]
