"""Who asks, for how many items, and under which rules. Every entry point makes one of these."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from pipeline.datasets.reading.nesting import as_text
from pipeline.settings import Settings


def id_texts(given: Any) -> list[str]:
    ids = given if pd.api.types.is_list_like(given) else [given]
    return [x if type(x) is str and x.isascii() else as_text(x) for x in ids]


def _ids(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        given = list(given)
    return id_texts(given)


def _id(given: Any) -> Any:
    return given if pd.api.types.is_list_like(given) else as_text(given)


def _columns(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ValueError('must map columns to their values, as in {"brand": ["Acme"]}')
    return {as_text(name): value for name, value in given.items()}


Id = Annotated[str, BeforeValidator(_id)]
Ids = Annotated[list[str], BeforeValidator(_ids)]
Where = Annotated[dict[str, Any], BeforeValidator(_columns)]


class Boost(Settings):
    where: Where = Field(min_length=1)
    places: int = Field(ge=0)


class Rules(Settings):
    allow: Ids | None = None
    """Only these items may be listed."""
    exclude: Ids = Field(default_factory=list)
    where: Where = Field(default_factory=dict)
    """By column: a value, a list of values, or a range such as {"min": 10, "max": 35}."""
    repeats: bool | None = None
    """Whether the customer's own items may be listed. By default, as the model was fitted."""
    most_per: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """By column: at most so many items for each of its values."""
    boost: list[Boost] = Field(default_factory=list, max_length=20)
    """The best matching items get at least so many of the k places."""
    offset: int = Field(0, ge=0)
    """How many places come before this page."""

    @property
    def narrows(self) -> bool:
        return self.allow is not None or bool(self.exclude or self.where or self.offset)


class Question(Rules):
    k: int = Field(20, ge=1)
    user: Id | None = None
    cart: Ids | None = None
    """Oldest first. With a user, these are today's items."""
    item: Id | None = None
    """Asks for the items that are like it."""
    words: str | None = None
    """Asks for the items that match them."""

    @model_validator(mode="after")
    def _one_asker(self) -> Self:
        is_personal = self.user is not None or self.cart is not None
        askers = [is_personal, self.item is not None, self.words is not None]
        if askers.count(True) > 1:
            raise ValueError("ask for a customer and a cart, or for an item, or for words")
        return self
