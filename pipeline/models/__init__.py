"""One file per recommender. A file's name is the model's name, and adding the file registers it."""

import importlib
import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.models.common.base import Model

PROJECT_MODELS = Path("custom_models")


def model_files() -> dict[str, Path]:
    """The built-in models and the project's own. Imports none of them, so it is quick."""
    built_in, own = (
        {file.stem: file for file in sorted(folder.glob("[a-z]*.py"))}
        for folder in (Path(__file__).parent, PROJECT_MODELS.absolute())
    )
    if taken := sorted(built_in.keys() & own.keys()):
        raise UserError(f"{own[taken[0]]} has the name of a built-in model. Rename the file.")
    return built_in | own


def model_class(name: str) -> "type[Model]":
    from pipeline.models.common.base import Model

    files = model_files()
    if name not in files:
        raise UserError(f"Unknown model {name!r}. Valid: {', '.join(files)}")
    module = _import(files[name])
    found = [
        value
        for _, value in inspect.getmembers(module, inspect.isclass)
        if issubclass(value, Model) and value.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise UserError(f"{files[name]} must define one model class, not {len(found)}.")
    return found[0]


@cache
def _import(file: Path) -> ModuleType:
    if file.parent == Path(__file__).parent:
        return importlib.import_module(f"{__name__}.{file.stem}")
    spec = importlib.util.spec_from_file_location(f"{PROJECT_MODELS}.{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
