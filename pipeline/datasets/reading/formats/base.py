"""What a format declares. Whatever it leaves out is decided as for any other table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.reading.meanings import Meaning
from pipeline.datasets.reading.nesting import first_picture

Marks = Sequence[Sequence[str]]
Roles = Mapping[str, Sequence[str]]


class Columns(Protocol):
    """A table's cells as text, by a column's name in any letter case."""

    part: str | None
    """Of a split, if the table is one of its files."""

    def __contains__(self, name: str) -> bool: ...

    def __getitem__(self, name: str) -> pd.Series:
        """Its index counts the rows from 0."""


class Basket(NamedTuple):
    """A way to write an order's lines into a cell, in regular expressions."""

    cell: str
    """What every such cell starts with."""
    between: str
    """What stands between two lines."""
    fields: Mapping[str, str]
    """For each column of a line, the pattern whose group finds it."""


class Format:
    log_marks: Marks = ()
    """A log has this format if it has all the columns of one of these sets."""
    product_marks: Marks = ()
    """The same for a table of products. A log without marks takes its products' format."""
    columns: Roles = {}
    """For each role of the log, its columns. The first that is filled counts."""
    items_columns: Roles = {}
    """The same for the products. A later column fills the gaps in a text or a picture."""
    meanings: Mapping[str, Meaning] = {}
    """Of statuses and kinds of event, in lower case and with spaces between words."""
    off_sale: Mapping[str, str] = {}
    """By a column's name, a pattern for the cells that keep a product out of lists."""
    baskets: Sequence[Basket] = ()
    files: Mapping[str, str] = {}
    """Patterns for the names of a folder's `log`, or `train`, `validation` and `test`, and for
    its `items` and `users`."""
    headers: Roles = {}
    """By a pattern for the name of a file without a header, its columns."""
    encoding = "utf-8-sig"
    """Of those files."""
    numbers_items = False
    """Whether row n of a matrix is the item n, whatever the order of a table of products."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def cells(self, path: Path) -> pd.DataFrame | None:
        """Of a file without a header that is no table."""
        return None

    def lines(self, log: Columns) -> pd.DataFrame | None:
        """Where a row holds several events: a row for each, under that row's number."""
        return None

    def keys(self, cells: pd.Series) -> pd.Series:
        """A column of the products' ids, as the log spells them."""
        return cells

    def product_ids(self, products: Columns) -> pd.Series | None:
        """Where one column names each row's product, whichever ids the log has."""
        return None

    def owners(self, products: Columns) -> pd.Series | None:
        """For each row, the number of its product's own row."""
        ids = self.product_ids(products)
        return None if ids is None else rows_of(ids, among=ids)

    def picture(self, value: Any) -> str:
        """From a cell that holds a list or a record."""
        return first_picture(value)

    def mended(self, products: pd.DataFrame) -> pd.DataFrame:
        """They have their roles' names, and other columns have plain ones."""
        return products


def has_marks(header: Sequence[str], marks: Marks) -> bool:
    names = set(map(plain_name, header))
    return any(names.issuperset(map(plain_name, x)) for x in marks)


def rows_of(keys: pd.Series, among: pd.Series) -> pd.Series:
    """The first row of `among` that holds each key. A row whose key it lacks stands for itself."""
    firsts = among[(among != "") & ~among.duplicated()]
    own = pd.Series(np.arange(len(keys)))
    return keys.map(pd.Series(firsts.index, firsts)).astype(float).fillna(own).astype(int)
