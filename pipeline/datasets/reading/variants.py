"""Which rows of an items table are variants of one product."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.ids import canonical, is_nothing
from pipeline.datasets.reading.table import Table

_PARENT = r"(post|product)?(parent|master)(product|item)?(id|sku|code)?|variantof"
GROUP = rf"(item|variant|variation)group(id|code)|variantgroup|{_PARENT}"
_RELATED = r"upsell|crosssell|related|similar|accessor|bundle|grouped|replace|successor"
# A row without the log's kind of id goes by its number in the column ID.
BY_NUMBER = "id:"


class Variants(NamedTuple):
    owners: pd.Series
    """For each row, the position of its product's row."""
    ids: pd.Series | None = None
    """Where a product has no row of its own, the column's cell is its id."""


def find_variants(table: Table, keys: list[int], titles: pd.Series | None) -> Variants | None:
    """`keys` are the columns that may hold ids."""
    if (owners := table.format.owners(table)) is not None:
        return Variants(owners.set_axis(table.cells.index))
    own = pd.Series(np.arange(len(table.cells)), table.cells.index)
    names = {place: plain_name(table.header[place]) for place in table.free()}
    names = {n: x for n, x in names.items() if n not in keys or re.fullmatch(GROUP, x)}
    keys = [place for place in keys if place not in names]
    for place in sorted(names, key=lambda place: not re.fullmatch(GROUP, names[place])):
        if re.search(_RELATED, names[place]) or not table.filled(place):
            continue
        cells = canonical(table.cells[place])
        cells = cells.mask(is_nothing(cells) | (cells == "0"))
        parents = _of_parents(cells, table, keys, own)
        found = None
        if re.fullmatch(GROUP, names[place]):
            firsts = own.groupby(cells).transform("first")
            owners = parents.fillna(firsts).fillna(own).astype(int)
            is_parent = parents.notna().any() and re.fullmatch(_PARENT, names[place])
            if is_parent or titles is None or _are_alike(titles, owners, own):
                found = Variants(owners, cells.where(parents.isna()))
        elif titles is not None and parents.count() > 0.8 * cells.count():
            owners = parents.fillna(own).astype(int)
            if _are_alike(titles, owners, own, whole=True):
                found = Variants(owners)
        if found:
            table.consulted[place] = "variant"
            return found
    return None


def _of_parents(cells: pd.Series, table: Table, keys: list[int], own: pd.Series) -> pd.Series:
    """The row that each cell names."""

    def first_rows(ids: pd.Series) -> pd.Series:
        return own.set_axis(ids)[((ids != "") & ~ids.duplicated()).to_numpy()]

    rows = {place: first_rows(canonical(table.cells[place])) for place in keys}
    found = max((cells.map(x) for x in rows.values()), key=pd.Series.count).astype(float)
    if (number := table.place("ID")) in rows:
        found = found.fillna(cells.map(rows[number].add_prefix(BY_NUMBER)).astype(float))
    return found


def _are_alike(titles: pd.Series, owners: pd.Series, own: pd.Series, whole: bool = False) -> bool:
    """Variants share words of their titles, where a category's items do not."""
    is_variant = owners != own
    alike = []
    for title, product in zip(titles[is_variant], titles.iloc[owners[is_variant]], strict=True):
        mine, theirs = (set(re.findall(r"\w+", x.lower())) for x in (title, product))
        needed = len(theirs) if whole else len(theirs) / 2
        alike.append(not mine or len(mine & theirs) >= needed)
    return bool(np.mean(alike) > 0.5) if alike else not whole
