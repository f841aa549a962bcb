"""Read later tables as a model's own were read."""

from collections.abc import Mapping
from typing import Any

from pipeline.datasets.columns import plain_name
from pipeline.datasets.options import (
    READING_FILTERS,
    FilterOptions,
    LaterSourceOptions,
    SourceOptions,
    reading_keys,
)
from pipeline.datasets.raw import Account, RawData
from pipeline.datasets.reading.frames import as_frame, read_frames, read_items
from pipeline.messages.errors import UserError


def remembered(
    source: SourceOptions, filters: FilterOptions, account: Account | None = None
) -> dict[str, Any]:
    """With an `account`, also what the reader found out from the tables themselves."""
    keys = reading_keys(source, filters)
    if account and account.settled:
        keys["earlier"] = account.settled
    return keys


def source_options(reading: Mapping[str, Any], given: SourceOptions) -> SourceOptions:
    """What is `given` wins, because a shop's export can change its layout."""
    own = {key: value for key, value in reading.items() if key not in READING_FILTERS}
    return LaterSourceOptions.parse(
        own | given.part(SourceOptions).model_dump(exclude_defaults=True)
    )


def read_tables(reading: Mapping[str, Any], interactions: Any, items: Any) -> RawData:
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
