"""The columns that hold the items' titles, descriptions and pictures."""

import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from pipeline.datasets.columns import CONTENT_ROLES, plain_name
from pipeline.datasets.reading import content
from pipeline.datasets.reading.lines import is_products_name
from pipeline.datasets.reading.nesting import as_text, is_nested, parsed
from pipeline.datasets.reading.table import Table

_LESSER = (
    r"short|kurz|court|cort[ao]|breve|meta|seo|small|thumb|swatch|additional|alt|label|gallery"
)
_OF_OTHERS = (
    r"brand|vendor|supplier|manufactur|seller|categor|type|group|colou?r|option|attribut|customer"
    r"|user|author|artist|director|department|section|file|tag|keyword|review|note|url|slug|handle"
)
# Excel writes a carriage return as _x000D_, and WooCommerce a line break as \n.
_WRITTEN_BREAK = r"(?:_x000D_|\\r)?(?:_x000A_|\\n|\n)|_x000D_"

Judge = Callable[[Table, int], int | None]


def choose_features(table: Table) -> dict[str, pd.Series]:
    """By role. The usual names choose first, then similar names, and then the cells alone."""
    found = {}
    for role in CONTENT_ROLES:
        named = table.candidates(role)
        if role in _JUDGES and not table.is_decided(role):
            named = {n: rank for n, rank in named.items() if _is_plausible(table, role, n)}
        if (cells := table.choose(role, named)) is not None:
            found[role] = cells
    for is_named in (True, False):
        for role, judge in _JUDGES.items():
            if role in found or table.is_decided(role):
                continue
            fitting = _fitting(table, role, judge, is_named)
            if role == "image" and not is_named and len(fitting) > 1:
                continue  # They may be further modalities. A run that needs pictures asks.
            if (cells := table.choose(role, fitting)) is not None:
                found[role] = cells
    for role in CONTENT_ROLES:
        if role not in found and (cells := table.choose(role)) is not None:
            found[role] = cells
    for role in CONTENT_ROLES:
        stand_ins = [] if role in table.mapped else _stand_ins(table, role)
        for place in stand_ins:
            cells = found.get(role, pd.Series("", table.cells.index, "str"))
            is_gap = (cells == "") & (table.cells[place] != "")
            if is_gap.any():
                table.consulted[place] = "features"
                found[role] = cells.mask(is_gap, table.cells[place])
    return {role: found[role] for role in CONTENT_ROLES if role in found}


def with_line_breaks(cells: pd.Series) -> pd.Series:
    r"""A path such as photos\new.jpg stays."""
    is_path = cells.str.fullmatch(r"[^\n<>]*\\[^\n<>]*\.[A-Za-z]\w{1,3}")
    return cells.where(is_path, cells.str.replace(_WRITTEN_BREAK, "\n", regex=True).str.strip())


def _is_plausible(table: Table, role: str, place: int) -> bool:
    """A column of counts or flags, or a nearly empty one, yields to a better one."""
    sample = table.sample(place)
    is_count = role != "title" and sample.str.fullmatch(r"\d\d?").all()
    return table.filled(place) > 0 and not is_count and not content.are_flags(sample)


def _fitting(table: Table, role: str, judge: Judge, is_named: bool) -> dict[int, int]:
    found = {}
    stems = set()
    for place in table.free():
        name = plain_name(table.header[place])
        if table.layout.resembles(role, table.header[place]) != is_named or not table.filled(place):
            continue
        if role != "image" and re.search(_OF_OTHERS, name):
            continue
        stem = name.rstrip("0123456789")  # Of image_1 and image_2, the first counts.
        if stem not in stems and (rank := judge(table, place)) is not None:
            found[place] = rank + 10 if re.search(_LESSER, name) else rank
            stems.add(stem)
    return found


def _as_picture(table: Table, place: int) -> int | None:
    sample = table.sample(place)
    is_named = table.layout.resembles("image", table.header[place])
    if content.are_pictures(sample) or (is_named and content.are_addresses(sample)):
        return int(table.filled(place) < 0.5)
    return None


def _as_description(table: Table, place: int) -> int | None:
    sample = table.sample(place)
    if table.layout.resembles("description", table.header[place]):
        return int(not content.is_prose(sample)) if content.are_words(sample) else None
    return 0 if content.is_prose(sample) and content.variety(sample) > 0.3 else None


def _as_title(table: Table, place: int) -> int | None:
    """Items differ in their titles more than in any other words."""
    sample = table.sample(place)
    if not content.are_words(sample) or content.are_codes(sample) or content.are_flags(sample):
        return None
    variety = content.variety(sample)
    if table.layout.resembles("title", table.header[place]):
        if is_products_name(table.header[place]):
            return 0
        return 1 + int(variety < 0.6) if variety > 0.2 else None
    has_spaces = sample.str.contains("[ \u0e00-\u9fff]").mean() > 0.5
    is_list = sample.str.contains("[|\x1f]").mean() > 0.3
    is_title = variety > 0.8 and table.filled(place) > 0.8 and has_spaces and not is_list
    return 0 if is_title and not content.is_prose(sample) else None


_JUDGES: dict[str, Judge] = {
    "image": _as_picture,
    "description": _as_description,
    "title": _as_title,
}


def _stand_ins(table: Table, role: str) -> list[int]:
    """The columns that fill the role's gaps: those of its format, or a short description."""
    if table.declared(role) or role != "description":
        return table.declared(role)
    return [
        place
        for place in table.free()
        if re.search("short|kurz|court|cort[ao]|breve|korte", plain_name(table.header[place]))
        and table.layout.resembles(role, table.header[place])
    ]


def flattened(table: Table) -> Table:
    """A cell that holds a list or a record becomes its entries, or its first picture."""
    nested = [n for n in range(len(table.header)) if table.cells.where(n, is_nested).any()]
    if not nested:
        return table
    pictures = {*table.layout.ranks("image", table.header), *table.declared("image")}
    columns = [table.cells[place] for place in range(len(table.header))]
    for place in nested:
        flat = table.format.picture if place in pictures else as_text
        cells = columns[place]
        values = cells[is_nested(cells)].map(lambda cell, flat=flat: flat(parsed(cell)))
        columns[place] = cells.mask(is_nested(cells), values).astype("str")
    return replace(table, written=pd.concat(columns, axis=1).set_axis(table.header, axis=1))
