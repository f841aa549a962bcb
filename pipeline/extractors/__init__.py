"""Frozen encoders of pictures, text, sound and attributes."""

from typing import TYPE_CHECKING

from pipeline.settings.registry import Registry

if TYPE_CHECKING:
    from pipeline.extractors.base import Extractor

# Those that are code. Pretrained networks are records, in `catalogue`.
EXTRACTORS: "Registry[Extractor]" = Registry(
    "extractor",
    f"{__name__}.base:Extractor",
    {name: f"{__name__}.{name}" for name in ("tfidf", "onehot")},
)
