"""The mark of what a saved file may hold, and the name under which it holds it."""

from collections.abc import Iterator
from typing import Any, ClassVar


class Savable:
    """Only its subclasses are saved, and only they can be made from a file.

    Each of ours declares its name in the file, as in `class Rows(Savable, saved_as="Rows")`. That
    name never changes, so the class can be renamed or moved. A plug-in's class needs none.
    """

    saved_as: ClassVar[str | None] = None

    def __init_subclass__(cls, saved_as: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        # Also where it is None, because a subclass must not be read back as its parent.
        cls.saved_as = saved_as


def name_in_file(kind: type[Savable]) -> str:
    return kind.saved_as or kind.__name__


def plugin_module(module: str | None) -> str | None:
    """None for every module of this package, because its classes go by their names alone."""
    if module is None or module.partition(".")[0] == "pipeline":
        return None
    return module


def descendants(base: type[Savable] = Savable) -> Iterator[type[Savable]]:
    """Those that are imported."""
    for child in base.__subclasses__():
        yield child
        yield from descendants(child)
