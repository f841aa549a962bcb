"""Digests of what DVC cannot see: code, and files outside the pipeline.

They depend on content alone, so a clone in another folder has the same ones.
"""

import ast
import glob
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from pipeline.store.cache import Cache, Entry
from pipeline.store.files import digest, file_digest, files_under

PACKAGE = Path(__file__).parents[1]
_OUTPUTS = {"data", "report"}


class _Mentions(NamedTuple):
    modules: set[tuple[int, str]]
    """Each with its number of leading dots."""
    texts: set[str]
    """String literals. What an f-string fills in stands as a star."""


def sources(files: Iterable[Path]) -> str:
    """Of these very files. Git may have changed their line endings."""
    return digest(sorted(digest(x.read_bytes().replace(b"\r\n", b"\n")) for x in set(files)))


def code(*files: Path, without: Collection[Path] = ()) -> str:
    """Covers what the files import too, and the input files that code outside ours may read."""
    beside = {x for file in files for x in _data_beside(file)}
    return _code(imported(*files, without=without), beside)


def own_code(file: Path) -> str:
    """Of a plug-in without this package, whose every release has other code.

    Saved models hold it, so it must stay as it is, and leaves out files that no code names.
    """
    ours = list(filter(_is_ours, imported(file)))
    return _code(imported(file, without=ours), set())


def _code(files: set[Path], inputs: set[Path]) -> str:
    named = {x for file in files if not _is_ours(file) for x in named_files(texts(file), file)}
    return digest([sources(files), contents(sorted(named | inputs))])


def _data_beside(file: Path) -> list[Path]:
    """All of a project's folder of plug-ins counts, however its code spells a file's name."""
    if not file.parent.name.startswith("custom_"):
        return []
    return [x for x in files_under(file.parent) if x.suffix not in (".py", ".pyc", ".nbi", ".nbc")]


def imported(*files: Path, without: Collection[Path] = ()) -> set[Path]:
    """These, and their imports from this package, from their own, and from the project."""
    found = set(files)
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        new = (_our_imports(file) if _is_ours(file) else set(_imports(file))) - found - set(without)
        found |= new
        waiting += new
    return found


def texts(file: Path) -> set[str]:
    return _mentions(file.read_bytes()).texts if file.suffix == ".py" else set()


def named_files(names: Iterable[str], beside: Path) -> set[Path]:
    """Names start at the project, at the code's folder, or at a folder that is named too."""
    names = {x for x in names if x.strip("./*") and len(x) < 256 and x.isprintable()}

    def within(folders: Iterable[Path]) -> set[Path]:
        paths = {folder / name for folder in folders for name in names}
        patterns = [x for x in paths if "*" in x.stem and x.suffix.lstrip(".").isalnum()]
        matches = {Path(x) for pattern in patterns for x in glob.glob(str(pattern))}  # noqa: PTH207
        return {path for path in paths if _stamp(path)} | matches

    found = within([Path.cwd(), beside.parent])
    for folder in [x for x in found if x.is_dir()]:
        is_input = folder.is_relative_to(Path.cwd()) and folder.name not in _OUTPUTS
        found |= within([folder]) - {folder} or set(files_under(folder) if is_input else [])
    return {x for x in found if x.is_file() and x.suffix not in (".py", ".pyc")}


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
    for dots, module in _mentions(file.read_bytes()).modules:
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
def _mentions(source: bytes) -> _Mentions:
    found = _Mentions(set(), set())
    waiting = list[ast.AST]()
    with suppress(SyntaxError):  # Importing it reports that.
        waiting.append(ast.parse(source))
    while waiting:
        match node := waiting.pop():
            case ast.If(test=ast.Name(id="TYPE_CHECKING")) | ast.Expr(value=ast.Constant()):
                continue
            case ast.Import(names=names):
                found.modules.update((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=dots):
                addresses = [module or "", *(f"{module or ''}.{x.name}" for x in names)]
                found.modules.update((dots, address.strip(".")) for address in addresses)
            case ast.Constant(value=str(text)):
                found.texts.add(text)
            case ast.JoinedStr(values=parts):
                pieces = (str(x.value) if isinstance(x, ast.Constant) else "*" for x in parts)
                found.texts.add("".join(pieces))
                continue
        waiting += ast.iter_child_nodes(node)
    return found
