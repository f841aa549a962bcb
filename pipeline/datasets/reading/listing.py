"""When each product first went on sale."""

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading import content
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.times import is_day_first, timestamps
from pipeline.messages.errors import UserError


def listing_dates(table: Table, options: SourceOptions, account: Account) -> pd.Series | None:
    """In ISO 8601, with "" where a product has none."""
    named = table.candidates("listed")
    if "listed" not in table.mapped:  # A column called Listed may say yes or no.
        named = {place: rank for place, rank in named.items() if _holds_times(table, place)}
    if (cells := table.choose("listed", named)) is None:
        return None
    day_first = is_day_first(cells)
    if day_first is None:
        day_first = account.settled.get("day_first")
    if day_first is None and (options.date_format or "").startswith(("%d", "%m")):
        day_first = str(options.date_format).startswith("%d")
    try:
        seconds = timestamps(cells, table.name, None, day_first=day_first, are_days=True)
    except UserError as error:
        raise UserError(
            f"{error} To go without that column, set dataset.items_columns to {{listed: []}}."
        ) from None
    dates = pd.to_datetime(seconds.astype(float) // 1, unit="s")
    return dates.dt.strftime("%Y-%m-%dT%H:%M:%S").astype("str").fillna("")


def _holds_times(table: Table, place: int) -> bool:
    sample = table.sample(place)
    return content.are_dates(sample) or content.could_be_times(sample)
