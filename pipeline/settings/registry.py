"""Find a model, an encoder or a data source by its name."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Generic, TypeVar

from pipeline.messages.errors import UserError

T = TypeVar("T")
_ADDRESS = re.compile(r"[A-Za-z_]\w*(\.\w+)*[.:]\w+")


@dataclass(frozen=True)
class Registry(Generic[T]):
    """A name is built in, a file in the project, an entry point, or `package.module.Class`."""

    noun: str
    base: str
    """The address of the class that all entries extend. Only `load` imports anything."""
    built_in: Mapping[str, str]
    """By name: a module that defines one such class, or an address."""
    _given: dict[str, type[T]] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return Path(f"custom_{self.noun}s").absolute()

    def entries(self) -> dict[str, str | Path]:
        own = {file.stem: file for file in sorted(self.folder.glob("[a-z]*.py"))}
        if taken := sorted(self.built_in.keys() & own.keys()):
            raise UserError(f"{own[taken[0]]} has the name of a built-in {self.noun}. Rename it.")
        installed = _installed(self._group, *sys.path)
        if taken := sorted(installed.keys() & {*self.built_in, *own}):
            raise UserError(
                f"The {self.noun} {taken[0]} comes from {installed[taken[0]]} too. Rename one."
            )
        return {**self.built_in, **own, **installed}

    def __contains__(self, name: str) -> bool:
        return bool(_ADDRESS.fullmatch(name)) or self.is_named(name)

    def is_named(self, name: str) -> bool:
        """Whether it is known, and no address."""
        return name in self.built_in or name in self._given or name in self.entries()

    def file(self, name: str) -> Path:
        entry = self._entry(name)
        if isinstance(entry, Path):
            return entry
        try:
            spec = importlib.util.find_spec(entry.partition(":")[0])
        except ImportError:
            spec = None
        if spec is None or spec.origin is None:
            raise UserError(f"The {self.noun} {name} is in no installed package. Install it.")
        return Path(spec.origin)

    def load(self, name: "str | type[T]") -> type[T]:
        found = [name] if not isinstance(name, str) else self.classes(name)
        if len(found) != 1:
            raise UserError(f"{self.file(str(name))} must define one {self.noun} class.")
        if not inspect.isclass(found[0]) or not issubclass(found[0], self._base):
            raise UserError(
                f"{name!r} is no {self.noun}. Give a name or a subclass of {self.base}."
            )
        if missing := sorted(getattr(found[0], "__abstractmethods__", ())):
            raise UserError(f"{found[0].__name__} must define {' and '.join(missing)}.")
        return found[0]

    def classes(self, name: str) -> list[type[T]]:
        """None for a file that only holds helpers."""
        if name in self._given:
            return [self._given[name]]
        entry = self._entry(name)
        file = self.file(name)
        try:
            if isinstance(entry, Path):
                module = _import_file(entry)
            elif ":" in entry:
                return [pkgutil.resolve_name(entry)]
            else:
                module = importlib.import_module(entry)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise UserError(f"{file} cannot be imported: {error}.") from None
        return [
            value
            for _, value in inspect.getmembers(module, inspect.isclass)
            if issubclass(value, self._base) and value.__module__ == module.__name__
        ]

    def name_of(self, given: "str | type[T]") -> str:
        """A class that has no name here gets its own, for the rest of this process."""
        if isinstance(given, str):
            return given
        kind = self.load(given)
        entries = self.entries()
        package, _, stem = kind.__module__.rpartition(".")
        is_listed = entries.get(stem) == kind.__module__ or package == self.folder.name
        if is_listed and stem in entries:
            return stem
        if kind.__name__ in entries:
            raise UserError(f"There is another {self.noun} called {kind.__name__}. Rename yours.")
        self._given[kind.__name__] = kind
        return kind.__name__

    @property
    def _group(self) -> str:
        return f"receval.{self.noun}s"

    @property
    def _base(self) -> type[T]:
        return pkgutil.resolve_name(self.base)

    def _entry(self, name: str) -> str | Path:
        if name not in self:
            raise UserError(f"Unknown {self.noun} {name!r}. Valid: {', '.join(self.entries())}")
        if name not in self.built_in:
            # Last, so that the project's helpers are found and hide no installed package.
            sys.path += [
                x for x in map(str, (self.folder.parent, self.folder)) if x not in sys.path
            ]
        return self.built_in.get(name) or self.entries().get(name) or _with_colon(name)


def _with_colon(address: str) -> str:
    """As Python writes it. Users may write a dot, because a model's name becomes a file's."""
    if ":" in address:
        return address
    return ":".join(address.rsplit(".", 1))


@cache
def _installed(group: str, *_path: str) -> dict[str, str]:
    """Reading every package's metadata takes a tenth of a second."""
    return {point.name: point.value for point in entry_points(group=group)}


@cache
def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{file.parent.name}.{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
