"""Logs whose rows hold several items, unfolded into one row for each."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.reading.formats import known_formats
from pipeline.datasets.reading.formats.base import Basket
from pipeline.datasets.reading.nesting import LIST_SEPARATOR, frame_text, is_nested, parsed
from pipeline.datasets.reading.table import Table

# 1× Oak tray, 2× Felt slippers
_COUNTED = Basket(
    cell=r"-?\d+\s*×|-?\d+ ?x ",
    between=r"[,;\n]\s*(?=-?\d+\s*×|-?\d+ ?x )",
    fields={"Item name": r"^-?\d+\s*[×x]\s*(.*)", "Quantity": r"^(-?\d+)"},
)
# These are written like products' lines.
_OTHER_LINES = r"shipping|fee|tax|coupon|refund"
_NUMBERED = r"(lineitem|item|product|sku)\d+"
_BETWEEN_IDS = rf"[\s,;|{LIST_SEPARATOR}]+"
_JUDGED_CELLS = 200

# The columns that go, and the lines under the positions of their rows.
Lines = tuple[list[int], pd.DataFrame]


def unfolded(table: Table) -> Table:
    """Any other table stays as it is."""
    for place in reversed(range(len(table.header))):
        if _holds_records(table, place, of=dict):
            table = _with_lines(table, [place], _fields(table, place))
    for find in (_by_format, _of_records, _of_baskets, _of_numbered_columns, _of_lists):
        if found := find(table):
            return _with_lines(table, *found)
    return table


def _by_format(table: Table) -> Lines | None:
    lines = table.format.lines(table)
    return None if lines is None else ([*table.consulted], lines)


def _of_records(table: Table) -> Lines | None:
    for place in _beside_no_items(table):
        if _holds_records(table, place, of=list):
            return [place], _fields(table, place)
    return None


def _of_baskets(table: Table) -> Lines | None:
    for basket in (_COUNTED, *(x for known in known_formats() for x in known.baskets)):
        places = [n for n in _beside_no_items(table) if _is_written_as(basket, table.sample(n))]
        if places:
            cells = _stacked(table, places).str.split(basket.between, regex=True).explode()
            lines = {x: cells.astype("str").str.extract(y)[0] for x, y in basket.fields.items()}
            return places, pd.DataFrame(lines).dropna(axis=1, how="all")
    return None


def _of_numbered_columns(table: Table) -> Lines | None:
    places = [n for n, x in enumerate(table.header) if re.fullmatch(_NUMBERED, plain_name(x))]
    if len(places) < 2 or table.layout.ranks("item_id", table.header):
        return None
    return places, _stacked(table, places).to_frame("Item")


def _of_lists(table: Table) -> Lines | None:
    """In a list, an id stands first in one cell and later in another. In "A12 S" it does not."""
    named = table.candidates("item_id") if "item_id" not in table.mapped else {}
    places = [min(named, key=lambda n: named[n])] if named else _named_items(table)
    for place in places:
        sample = _ids(table.sample(place).reset_index(drop=True))
        is_first = ~sample.index.duplicated()
        later = sample[~is_first].drop_duplicates()
        is_list = table.sample(place).str.contains(rf"^\[|{LIST_SEPARATOR}").any()
        are_ids = len(later) > 0 and sample.str.contains(r"\d").all()
        if is_list or (are_ids and later.isin(sample[is_first]).mean() > 0.3):
            cells = _stacked(table, [place])
            return [], (_listed(cells) if is_list else _ids(cells)).to_frame(table.header[place])
    return None


def _ids(cells: pd.Series) -> pd.Series:
    is_several = cells.str.contains(_BETWEEN_IDS)
    if not is_several.any():
        return cells
    return cells.str.split(_BETWEEN_IDS, regex=True).explode().astype("str")


def _listed(cells: pd.Series) -> pd.Series:
    values = [parsed(x) if x.startswith("[") else x.split(LIST_SEPARATOR) for x in cells]
    entries = pd.Series(values, cells.index, object).explode()
    return frame_text(entries.to_frame()).iloc[:, 0].set_axis(entries.index)


def _named_items(table: Table) -> list[int]:
    place = table.place(*table.mapped.get("item_id", ()))
    return [] if place is None else [place]


def _beside_no_items(table: Table) -> Iterator[int]:
    """Beside a column of items, a cell only sums up an order, or names a pack of four."""
    if named := _named_items(table):
        yield from named
        return
    ranks = table.layout.ranks("item_id", table.header)
    if not any(table.filled(place) for place, rank in ranks.items() if not rank):
        names = map(plain_name, table.header)
        yield from (n for n, name in enumerate(names) if not re.search(_OTHER_LINES, name))


def _is_written_as(basket: Basket, sample: pd.Series) -> bool:
    return len(sample) > 0 and bool(sample.str.match(basket.cell).all())


def _holds_records(table: Table, place: int, of: type) -> bool:
    """Whether its cells are records, or lists of them, with a field that has a role."""
    sample = table.sample(place)
    if sample.empty or not is_nested(sample.head(_JUDGED_CELLS)).all():
        return False
    values = [x for x in map(parsed, sample.head(_JUDGED_CELLS)) if isinstance(x, of)]
    records = pd.Series(values, dtype=object).explode() if of is list else values
    fields = {key for record in records if isinstance(record, dict) for key in record}
    names = [f"{table.header[place]}.{field}" for field in fields]
    roles = ["item_id"] if of is list else ["user_id", "item_id", "order_id"]
    return any(table.layout.resembles(role, name) for role in roles for name in names)


def _fields(table: Table, place: int) -> pd.DataFrame:
    """A row for each record, whose fields are called as in items.item_id."""
    values = [parsed(cell) for cell in table.cells[place]]
    lists = pd.Series([x if isinstance(x, list) else [x] for x in values], dtype=object).explode()
    fields = pd.DataFrame([x if isinstance(x, dict) else {} for x in lists], dtype=object)
    return frame_text(fields).set_axis(lists.index).add_prefix(f"{table.header[place]}.")


def _stacked(table: Table, places: list[int]) -> pd.Series:
    """The filled cells by the position of their row. An order without any keeps one."""
    cells = pd.concat([table.cells[n].reset_index(drop=True) for n in places])
    return cells[(cells != "") | ~cells.index.duplicated()].sort_index(kind="stable")


def _with_lines(table: Table, places: list[int], lines: pd.DataFrame) -> Table:
    replaced = set(map(plain_name, lines))
    others = [
        table.cells[place].iloc[lines.index].rename(name).reset_index(drop=True)
        for place, name in enumerate(table.header)
        if place not in places and plain_name(name) not in replaced
    ]
    cells = pd.concat([*others, lines.fillna("").reset_index(drop=True)], axis=1)
    cells.index = table.cells.index[lines.index]
    if not lines.index.is_unique:
        numbers = lines.groupby(level=0).cumcount() + 1
        cells.index = [f"{row}, line {n}" for row, n in zip(cells.index, numbers, strict=True)]
    gone = {plain_name(table.header[place]) for place in places} - replaced
    mapped = {r: x for r, x in table.mapped.items() if not gone.intersection(map(plain_name, x))}
    return replace(table, written=cells, mapped=mapped, consulted={})
