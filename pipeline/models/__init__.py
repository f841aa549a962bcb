"""One file per recommender. A file's name is the model's name, and adding the file registers it."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.settings.registry import Registry

if TYPE_CHECKING:
    from pipeline.models.common.base import Model

MODELS: "Registry[Model]" = Registry(
    "model",
    "pipeline.models.common.base:Model",
    {x.stem: f"{__name__}.{x.stem}" for x in sorted(Path(__file__).parent.glob("[a-z]*.py"))},
)
model_class = MODELS.load
