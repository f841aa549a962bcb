"""The columns that were not used, and for the useful ones the line that would use them."""

import json
from collections.abc import Collection

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.reading import content
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.timing import holds_times

_MOST_NAMED = 100


def tell_unused(table: Table, account: Account, details: Collection[str] = ()) -> None:
    """`details` are the columns of a log that went to its products."""
    places = [
        n for n in table.free() if n not in table.consulted and table.header[n] not in details
    ]
    if table.is_log and places:
        names = [table.header[n] or f"column {n + 1}" for n in places]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        account.notes.append(f"{table.label}: not used: {', '.join(names[:_MOST_NAMED])}{more}.")
    for place in filter(table.filled, places):
        name = json.dumps(table.header[place], ensure_ascii=False)
        if table.is_log and (doubt := _doubt(table, place)):
            question, role = doubt
            account.notes.append(
                f"Warning: {table.header[place]} is not used. {question} If so, set "
                f"dataset.columns to {{{role}: {name}}}, and if not, to {{{role}: []}}."
            )
        if line := (_for_interactions if table.is_log else _for_items)(table, place):
            shown = f"{table.header[place]} ({table.examples(place)})"
            account.unused.append(f"{table.label}: {shown}: {line.replace('…', name)}")


def _doubt(table: Table, place: int) -> tuple[str, str] | None:
    """A question, and the role that no column has yet. A known format leaves no doubt."""
    sample = table.sample(place)
    doubts = {
        "timestamp": ("Is it the time of each row?", holds_times(table, place)),
        "rating": ("Is it a rating?", content.are_stars(sample)),
        "response": (
            "Does it say whether a row counts?",
            content.are_flags(sample) and sample.nunique() > 1 and "event" not in table.taken,
        ),
    }
    filled = {*table.mapped, *table.taken, *table.consulted.values()}
    for role, (question, fits) in doubts.items():
        if fits and role not in filled and not table.has_format:
            return question, role
    return None


def _for_interactions(table: Table, place: int) -> str | None:
    if holds_times(table, place):
        return "dataset.columns: {timestamp: …}"
    name = table.header[place]
    for role in ("user_id", "item_id", "order_id", "event"):
        if table.layout.ranks(role, [name]) or table.layout.resembles(role, name):
            return f"dataset.columns: {{{role}: …}}"
    if content.are_emails(table.sample(place)):
        return "dataset.columns: {user_id: …}"
    if "event" not in table.taken and _varies_within_pairs(table, place):
        return "dataset.columns: {event: …}"
    return None


def _varies_within_pairs(table: Table, place: int) -> bool:
    """A few words that tell one customer's rows of one item apart may be kinds of event."""
    sample = table.sample(place)
    if not 1 < sample.nunique() < 12 or not content.are_words(sample):
        return False
    users, items = (table.head(table.taken[role][0]) for role in ("user_id", "item_id"))
    pairs: pd.Series = users + "\0" + items
    agreement = content.agreement(table.head(place), pairs)
    return agreement is not None and agreement < 0.8


def _for_items(table: Table, place: int) -> str | None:
    sample = table.sample(place)
    if content.are_pictures(sample):
        return "dataset.items_columns: {image: …}"
    if not content.are_words(sample) or content.are_flags(sample) or sample.nunique() < 2:
        return None
    if content.is_prose(sample):
        return "dataset.items_columns: {description: …}"
    if content.variety(sample) > 0.8:
        return None if "title" in table.taken else "dataset.items_columns: {title: …}"
    return "dataset.attributes: […], with extractor.attributes: onehot"
