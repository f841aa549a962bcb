"""The splits of Elliot and Ducho."""

from pipeline.datasets.reading.formats.base import Format


class Elliot(Format):
    files = {
        "train": r"train\.tsv",
        "validation": r"(val|valid|validation)\.tsv",
        "test": r"test\.tsv",
    }
    headers = {
        r"(train|val|valid|validation|test)(_indexed)?\.tsv": [
            "user_id",
            "item_id",
            "rating",
            "timestamp",
        ]
    }
