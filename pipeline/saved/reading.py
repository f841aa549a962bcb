"""Read later tables as a model's own were read."""

from collections.abc import Mapping
from typing import Any

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import plain_name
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


def read_tables(reading: Mapping[str, Any], interactions: Any, items: Any) -> Shop:
    """A program may also hand over rows that it has made, with the usual names and dates."""
    options = _for_tables(reading, interactions=interactions, items=items)
    try:
        return read_frames(interactions, items, options)
    except UserError:
        if not options.date_format:
            raise
        return read_frames(interactions, items, options.model_copy(update={"date_format": None}))


def read_products(reading: Mapping[str, Any], items: Any) -> Any:
    return read_items(items, _for_tables(reading, items=items))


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
