"""Digests of what DVC cannot see: code, and files outside the pipeline.

Code counts with all that it imports. A plug-in also counts with the other files of its folder, and
with each file or folder that it declares, by writing its path as a string. Digests depend on
content alone, so a clone in another folder has the same ones.
"""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest, file_digest, files_under

PACKAGE = Path(__file__).parents[1]
# Source counts where it is imported, and the rest are made from it.
_PYTHON = (".py", ".pyc", ".nbi", ".nbc")


def code(*files: Path) -> str:
    return _digest_of(imported(*files))


def own_code(file: Path) -> str:
    """Of a plug-in without this package, whose every release has other code.

    Saved models hold it, so the rule must stay as it is.
    """
    return _digest_of({module for module in imported(file) if not _is_ours(module)})


def _digest_of(modules: set[Path]) -> str:
    # Git may have changed the line endings.
    sources = sorted(digest(x.read_bytes().replace(b"\r\n", b"\n")) for x in modules)
    data = _data_of({module for module in modules if not _is_ours(module)})
    return digest([digest(sources), contents(sorted(data))])


def _data_of(plug_in: set[Path]) -> set[Path]:
    """From all of its modules."""
    found: set[Path] = set()
    for module in plug_in:
        found |= declared(_texts(module), module)
    for folder in {module.parent for module in plug_in}:
        is_package = (folder / "__init__.py").exists() and folder != Path.cwd()
        if is_package or folder.name.startswith("custom_"):
            found.update(_data_under(folder))
    return found


def imported(*files: Path) -> set[Path]:
    """These, and their imports from this package, from their own, and from the project."""
    found = set(files)
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        own = _our_imports(file) if _is_ours(file) else set(_imports(file))
        waiting += own - found
        found |= own
    return found


def own_texts(file: Path) -> set[str]:
    """Its string literals, and those of what it imports from outside this package."""
    helpers = [module for module in imported(file) if not _is_ours(module)]
    return _texts(file).union(*map(_texts, helpers))


def _texts(file: Path) -> set[str]:
    if file.suffix != ".py":
        return set()
    constants = (x.value for x in _nodes(file.read_bytes()) if isinstance(x, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def declared(names: Iterable[str], beside: Path) -> set[Path]:
    """The files that these paths name. They start at the project, or at the code's own folder."""
    names = [name for name in names if name.strip("./")]
    places = {folder / name for folder in (Path.cwd(), beside.parent) for name in names}
    return {file for place in places if _is_input(place) for file in _data_under(place)}


def _is_input(place: Path) -> bool:
    """A folder counts only inside the project, and not if the stages write it."""
    if not os.path.isdir(place):  # noqa: PTH112 (Unlike Path, it takes any string.)
        return os.path.isfile(place)  # noqa: PTH113
    is_inside = Path.cwd() in Path(os.path.normpath(place)).parents
    return is_inside and place.name not in ("data", "report")


def _data_under(place: Path) -> list[Path]:
    return [file for file in files_under(place) if file.suffix not in _PYTHON]


def contents(files: Iterable[Path]) -> str:
    """Of all these files together. An absent one counts too."""
    each = file_digests(files)
    return digest(each) if each else ""


def file_digests(files: Iterable[Path]) -> list[str]:
    """A file is read again only after its size or times have changed."""
    stamps = [(file, _stamp(file)) for file in files]
    if not stamps:
        return []
    with Cache("digests") as kept:
        known = kept.get(stamp for _, stamp in stamps)
        new = {}
        for file, stamp in stamps:
            if stamp not in known and stamp and file.is_file():
                with suppress(OSError):  # The stage that reads it reports it.
                    known[stamp] = new[stamp] = Entry(file_digest(file).encode())
        kept.put(new)
    return [known.get(stamp, Entry(b"")).value.decode() for _, stamp in stamps]


def _stamp(file: Path) -> str:
    try:
        status = file.stat()
    except (OSError, ValueError):
        return ""
    return ascii((str(file.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _is_ours(file: Path) -> bool:
    return file.is_relative_to(PACKAGE)


@cache
def _our_imports(file: Path) -> set[Path]:
    return set(_imports(file))


def _imports(file: Path) -> Iterator[Path]:
    if file.suffix != ".py":
        return
    packages = [x for x in file.parents if not _is_ours(file) and (x / "__init__.py").exists()]
    for dots, module in _modules(file.read_bytes()):
        top, *below = module.split(".")
        if dots:
            roots = [file.parents[dots - 1]]
        elif top == PACKAGE.name:
            roots = [PACKAGE.parent]
        elif _is_ours(file) or top in sys.stdlib_module_names:
            continue
        else:
            roots = [Path.cwd(), file.parent, *(x.parent for x in packages if x.name == top)]
        for place in (root.joinpath(top, *below) for root in roots):
            # By exact name: on some file systems, the class Graph would match graph.py.
            found = (place.parent / f"{place.name}.py", place / "__init__.py")
            yield from (x for x in found if x.is_file() and x.name in os.listdir(x.parent))  # noqa: PTH208


@lru_cache(1024)
def _modules(source: bytes) -> set[tuple[int, str]]:
    """What it imports, each with its number of leading dots."""
    found: set[tuple[int, str]] = set()
    for node in _nodes(source, skipped=ast.expr):
        match node:
            case ast.Import(names=names):
                found.update((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=dots):
                addresses = [module or "", *(f"{module or ''}.{x.name}" for x in names)]
                found.update((dots, address.strip(".")) for address in addresses)
    return found


def _nodes(source: bytes, skipped: type[ast.AST] | tuple[()] = ()) -> Iterator[ast.AST]:
    """Without docstrings, and without what only a type checker reads."""
    waiting = list[ast.AST]()
    with suppress(SyntaxError):  # Importing it reports that.
        waiting.append(ast.parse(source))
    while waiting:
        match node := waiting.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING")) | ast.Expr(value=ast.Constant()):
                continue
        yield node
        waiting += (x for x in ast.iter_child_nodes(node) if not isinstance(x, skipped))
