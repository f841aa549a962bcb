"""One file for each source of interactions and items."""

from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.datasets.sources.base import Source

PAPER_CATEGORIES = {
    "office": "Office_Products",
    "music": "Digital_Music",
    "baby": "Baby",
    "toys": "Toys_and_Games",
    "beauty": "Beauty",
}
AMAZON_EDITIONS = ("amazon2014", "amazon2018", "amazon2023")
COPIES = ("yelp", "netflix", "foodcom")
_MODULES = {
    "demo": ["demo"],
    "amazon": [*PAPER_CATEGORIES, *AMAZON_EDITIONS],
    "local": ["local"],
    "movielens": ["ml-100k", "ml-1m", "ml-latest-small", "ml-20m", "ml-25m", "ml-32m"],
    "copies": COPIES,
}

SOURCES: "Registry[Source]" = Registry(
    "source",
    f"{__name__}.base:Source",
    {name: f"{__name__}.{module}" for module, names in _MODULES.items() for name in names},
)
