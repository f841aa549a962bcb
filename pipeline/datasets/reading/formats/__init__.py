"""The layouts of other programs' files. Each file here declares one, and is found by itself."""

import pkgutil
from typing import TYPE_CHECKING

from pipeline.settings.registry import Registry

if TYPE_CHECKING:
    from pipeline.datasets.reading.formats.base import Format

FORMATS: "Registry[Format]" = Registry(
    "format",
    f"{__name__}.base:Format",
    {x.name: f"{__name__}.{x.name}" for x in pkgutil.iter_modules(__path__) if x.name != "base"},
)


def known_formats() -> "list[Format]":
    """The project's own come first, so that they win."""
    names = sorted(FORMATS.entries(), key=lambda name: name in FORMATS.built_in)
    return [kind() for name in names for kind in FORMATS.classes(name)]
