"""The columns in which a customer judges an item: a rating, or a yes or a no."""

import re
from collections.abc import Iterator

import pandas as pd

from pipeline.datasets.columns import words
from pipeline.datasets.reading import content
from pipeline.datasets.reading.meanings import Meaning, meaning_of_kind
from pipeline.datasets.reading.table import Table

_CLICKS = r"(is |was |has )?(click(ed)?|geklickt)"
_VERDICTS = (
    r"(is )?(liked?|thumbs up|voted up|recommend(ed)?|relevant|positive)"
    r"|(label|target|response|outcome|feedback|y)( float| token)?"
)


def rating_column(table: Table) -> pd.Series | None:
    """A column that never changes for an item is the item's mean rating."""
    found = table.candidates("rating")
    if not found and not table.is_decided("rating"):
        items = table.head(table.taken["item_id"][0])
        found = {
            place: 0
            for place in table.free()
            if table.layout.resembles("rating", table.header[place])
            and content.are_numbers(table.sample(place))
            and content.agreement(table.head(place), items) != 1
        }
    return table.choose("rating", found)


def unwanted_rows(table: Table) -> Iterator[tuple[str, pd.Series]]:
    """A log of impressions marks the clicks. Where it does, a click without a like still counts."""
    flags = {n: table.header[n] for n in table.free() if content.are_flags(table.sample(n))}
    positive = [
        place
        for place, name in flags.items()
        if meaning_of_kind(name) in (Meaning.PURCHASE, Meaning.INTEREST)
    ]
    clicks, verdicts = (
        [place for place, name in flags.items() if re.fullmatch(pattern, words(name))]
        for pattern in (_CLICKS, _VERDICTS)
    )
    for place in table.consult("response", (clicks or verdicts)[:1]):
        is_unwanted = table.matches(place, content.NO)
        for other in positive:
            is_unwanted &= ~table.matches(other, content.YES)
        yield (Meaning.IMPRESSION if place in clicks else Meaning.REFUSAL).value, is_unwanted
