"""Read later tables as a model's own were read."""

from collections.abc import Mapping
from typing import Any

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import INTERACTIONS, ITEMS, plain_name
from pipeline.datasets.merging import PARTIAL
from pipeline.datasets.options import LaterSourceOptions, SourceOptions
from pipeline.datasets.reading.frames import as_frame, read_frames, read_items
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import UserError


def remembered(source: SourceOptions, account: Account) -> dict[str, Any]:
    """The keys that say how to read the tables, and what the reader found out from them."""
    return source.reading | {"earlier": account.settled}


def source_options(reading: Mapping[str, Any], given: SourceOptions) -> SourceOptions:
    """What is `given` wins, because a shop's export can change its layout."""
    changed = given.part(SourceOptions).model_dump(exclude_defaults=True)
    return LaterSourceOptions.parse({**reading, **changed})


def read_tables(reading: Mapping[str, Any], interactions: Any, items: Any, rows: int) -> Shop:
    """A program may also hand over a batch that it has made, with the usual names and dates.

    `rows` is how many the model has.
    """
    options = _for_tables(reading, interactions=interactions, items=items)
    log = as_frame(interactions, "interactions")
    if all(map(_is_usual, log.columns)) and len(log) < PARTIAL * rows:
        options = _with_earlier(options, columns={})
    if items is not None and set(as_frame(items, "items").columns) <= set(ITEMS.roles):
        options = _with_earlier(options, items_columns={})
    try:
        return read_frames(interactions, items, options)
    except UserError:
        if not options.date_format:
            raise
        return read_frames(interactions, items, options.model_copy(update={"date_format": None}))


def read_products(reading: Mapping[str, Any], items: Any) -> Any:
    options = _for_tables(reading, items=items)
    present = {str(x) for x in as_frame(items, "items").columns} if items is not None else set()
    earlier = {r: x for r, x in options.settled.items_columns.items() if present.issuperset(x)}
    return read_items(items, _with_earlier(options, items_columns=earlier))


def _is_usual(column: object) -> bool:
    names = [str(column)]
    return names == ["is_goal"] or any(INTERACTIONS.ranks(x, names) for x in INTERACTIONS.roles)


def _with_earlier(options: SourceOptions, **changes: Any) -> SourceOptions:
    return options.model_copy(update={"earlier": options.settled.model_copy(update=changes)})


def _for_tables(reading: Mapping[str, Any], **tables: Any) -> SourceOptions:
    """Without the columns that none of these tables has."""
    options = source_options(reading, SourceOptions())
    frames = [as_frame(table, name) for name, table in tables.items() if table is not None]
    present = {plain_name(str(column)) for frame in frames for column in frame.columns}

    def among_present(columns: Mapping[Any, list[str]]) -> dict[Any, list[str]]:
        return {role: x for role, x in columns.items() if present.issuperset(map(plain_name, x))}

    return options.model_copy(
        update={
            "columns": among_present(options.columns),
            "items_columns": among_present(options.items_columns),
        }
    )
