"""The usual names of a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

# Compared without case or punctuation. A name wins over those after a slash, and ties with others.
_USUAL_NAMES = {
    "user_id": "userid reviewerid customerid uid memberid visitorid clientid buyerid "
    "customeruserid customernumber customerno / user customer "
    "/ email customeremail billingemail emailbilling",
    "item_id": "itemid parentasin movieid productid sku iid articleid bookid stockcode lineitemsku "
    "productsku itemsku variantsku / asin / item product / lineitemname",
    "rating": "rating overall stars / score",
    "timestamp": "timestamp unixreviewtime / datetime time / date createdat orderdate invoicedate "
    "purchasedate transactiondate datecreated",
    "split": "split xlabel",
    "title": "title / name / productname / movietitle",
    "description": "description / text / overview / plot / desc / productdescription / bodyhtml "
    "/ shortdescription",
    "image": "image / imageurl / imagepath / imurl / imageurlhighres / images / img / picture "
    "/ photo / poster / imagesrc / productimageurl / variantimage",
    "audio": "audio / audiourl / audiopath / audiofile / sound / soundfile",
}
USES = {
    "user_id": "It names the customer.",
    "item_id": "It names the item.",
    "rating": "It rates the item.",
    "timestamp": "It puts the rows in order of time.",
    "split": "It gives each row's part under split.method: given.",
    "order_id": "An order's lines share its customer, its time and its status.",
    "quantity": "A row is removed if this is zero or less.",
    "status": "A row is removed if this says cancelled, refunded, returned or failed.",
    "cancelled": "A row is removed if this is set.",
    "item_name": "It finds the product of a line whose SKU is unknown.",
    "variant": "It puts a variant under its product.",
    "title": "It labels the item, and is the default text if no item has a description.",
    "description": "It is the item's default text.",
    "features": "It stands in for a missing description.",
    "image": "It locates the item's picture.",
    "audio": "It locates the item's sound.",
}


@dataclass(frozen=True)
class Layout:
    """The columns that a kind of table must have and may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    prefix: str
    """Of this table's settings."""
    other_names: Mapping[str, str]

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    def setting(self, name: str) -> str:
        return f"dataset.{self.prefix}{name}"

    def ranks(self, role: str, header: Sequence[str]) -> dict[int, int]:
        """By position, each column with one of the role's names. A lower rank is likelier."""
        tiers = f"{_USUAL_NAMES[role]} / {self.other_names.get(role, '')}".split("/")
        names = [*map(plain_name, header)]
        return {
            place: rank
            for rank, tier in enumerate(tiers)
            for usual in tier.split()
            for place, name in enumerate(names)
            if name == usual
        }

    def fitness(self, header: Sequence[str], mapped: Mapping[str, Sequence[str]]) -> int:
        """How many roles a row of cells names, or 0 if it lacks a required one."""
        names = set(map(plain_name, header))
        found = {
            role
            for role in self.roles
            if self.ranks(role, header) or names & set(map(plain_name, mapped.get(role, ())))
        }
        return len(found) if found >= set(self.required) else 0


INTERACTIONS = Layout(("user_id", "item_id"), ("rating", "timestamp", "split"), "", {})
ITEMS = Layout(
    ("item_id",),
    ("title", "description", "image", "audio"),
    "items_",
    {"item_id": "id / handle urlhandle"},
)


def plain_name(name: str) -> str:
    """RecBole's headers end in a type."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())


def item_column(name: str, columns: Sequence[str]) -> str | None:
    """What a column of the user's items table is called here, where roles have replaced names."""
    roles = [role for role in ITEMS.optional if ITEMS.ranks(role, [name])]
    return next((x for x in (name, plain_name(name), *roles) if x in columns), None)


@lru_cache(1024)
def is_picture_column(name: str) -> bool:
    return bool(ITEMS.ranks("image", [str(name)]))
