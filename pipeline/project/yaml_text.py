"""Read and rewrite a user's YAML file, with its comments."""

import io
from difflib import SequenceMatcher
from typing import Any

from more_itertools import flatten
from ruamel.yaml import YAML, CommentedMap, YAMLError

from pipeline.messages.errors import UserError


def parsed(text: str, name: str) -> Any:
    try:
        tree = _yaml().load(text) or CommentedMap()
    except YAMLError as error:
        raise UserError(f"{name} is not valid YAML: {error}") from None
    if not isinstance(tree, dict):
        raise UserError(f"{name} must hold keys and values.")
    return tree


def rewritten(text: str, tree: Any) -> str:
    """`tree` was parsed from `text`, and then changed.

    The library ties a comment to the key above it, and loses it with that key. So each line of
    comment is put back before the line that followed it.
    """
    if tree == _yaml().load(text):
        return text
    _close_emptied(tree)
    dumped = io.StringIO()
    _yaml().dump(tree, dumped)
    old, comments = _lines_and_comments(text)
    new, _ = _lines_and_comments(dumped.getvalue())
    matcher = SequenceMatcher(a=[*map(_key, old)], b=[*map(_key, new)], autojunk=False)
    lines = []
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            for above, line in zip(comments[start:end], new[new_start:new_end], strict=True):
                lines += [*above, line]
        else:
            lines += flatten(comments[start:end])
            lines += new[new_start:new_end]
    return "\n".join([*lines, *comments[-1], ""])


def _close_emptied(tree: Any) -> None:
    """The library would write an emptied mapping below its comments, which is no valid YAML."""
    for key, value in tree.items():
        if value == {}:
            tree[key] = {}
            if notes := tree.ca.items.get(key):
                notes[3] = None  # Those between the key and its value.
        elif isinstance(value, CommentedMap):
            _close_emptied(value)


def _key(line: str) -> str:
    """A line stays the same line if its value or its indent changes."""
    return line.partition(":")[0].strip()


def _lines_and_comments(text: str) -> tuple[list[str], list[list[str]]]:
    """The lines with content. And the other lines above each of them, and after the last."""
    lines = []
    comments: list[list[str]] = [[]]
    for line in text.splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            comments[-1].append(line)
        else:
            lines.append(line)
            comments.append([])
    return lines, comments


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 200
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml
