"""Columns that were not used although they look useful, each with the line that would use it."""

import json
from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.columns import ITEMS
from pipeline.datasets.reading import content
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.timing import holds_times


def unused_columns(table: Table) -> Iterator[str]:
    for place in table.free():
        if place not in table.consulted and table.filled(place):
            name = json.dumps(table.header[place], ensure_ascii=False)
            use = _for_items if table.layout is ITEMS else _for_interactions
            if line := use(table, place):
                shown = f"{table.header[place]} ({table.examples(place)})"
                yield f"{table.label}: {shown}: {line.replace('…', name)}"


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
