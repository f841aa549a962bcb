"""The usual names of a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

# Earlier names win where a table has several, compared without case or punctuation.
_USUAL_NAMES = {
    "user_id": "userid user reviewerid customerid customer uid memberid visitorid",
    "item_id": "itemid item parentasin asin movieid productid sku iid articleid bookid product",
    "rating": "rating overall stars score",
    "timestamp": "timestamp unixreviewtime time datetime date createdat orderdate",
    "split": "split xlabel",
    "title": "title name productname movietitle",
    "description": "description text overview plot desc productdescription",
    "image": "image imageurl imagepath imurl imageurlhighres images img picture photo poster",
    "audio": "audio audiourl audiopath audiofile sound soundfile",
}


@dataclass(frozen=True)
class Layout:
    """The columns that a kind of table must have and may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    other_names: Mapping[str, str]

    def find(self, header: Sequence[str], mapped: Mapping[str, str]) -> dict[str, int]:
        """The position of each role that the header has. `mapped` holds the user's own names."""
        names = [plain_name(name) for name in header]
        found: dict[str, int] = {}
        for role in self.required + self.optional:
            usual = f"{_USUAL_NAMES[role]} {self.other_names.get(role, '')}".split()
            choices = [plain_name(mapped[role])] if role in mapped else []
            # The two tables may name the item differently, so its usual names always apply.
            choices += usual if role == "item_id" or not choices else []
            places = (names.index(name) for name in choices if name in names)
            if (place := next((p for p in places if p not in found.values()), None)) is not None:
                found[role] = place
        return found


INTERACTIONS = Layout(("user_id", "item_id"), ("rating", "timestamp", "split"), {})
ITEMS = Layout(("item_id",), ("title", "description", "image", "audio"), {"item_id": "id"})


def plain_name(name: str) -> str:
    """RecBole's headers end in a type."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())


def item_column(name: str, columns: Sequence[str]) -> str | None:
    """What a column of the user's items table is called here, where roles have replaced names."""
    plain = plain_name(name)
    roles = [role for role in ITEMS.optional if plain in _USUAL_NAMES[role].split()]
    return next((x for x in (name, plain, *roles) if x in columns), None)


@lru_cache(1024)
def is_picture_column(name: str) -> bool:
    return plain_name(str(name)) in _USUAL_NAMES["image"].split()
