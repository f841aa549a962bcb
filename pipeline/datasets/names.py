"""The datasets that `dataset.name` may name, and the module that reads each."""

from typing import Any

from pipeline.settings.registry import Registry

PAPER_CATEGORIES = {
    "office": "Office_Products",
    "music": "Digital_Music",
    "baby": "Baby",
    "toys": "Toys_and_Games",
    "beauty": "Beauty",
}
AMAZON_EDITIONS = ("amazon2014", "amazon2018", "amazon2023")
COPIES = ("yelp", "netflix", "foodcom")
_PACKAGE = "pipeline.datasets.sources"
_MODULES = {
    "demo": ["demo"],
    "amazon": [*PAPER_CATEGORIES, *AMAZON_EDITIONS],
    "local": ["local"],
    "movielens": ["ml-100k", "ml-1m", "ml-latest-small", "ml-20m", "ml-25m", "ml-32m"],
    "copies": COPIES,
}

SOURCES: Registry[Any] = Registry(
    "source",
    f"{_PACKAGE}.base:Source",
    {name: f"{_PACKAGE}.{module}" for module, names in _MODULES.items() for name in names},
)
