"""The files in which one stage hands a shop or a split to the next."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.preparing.split import Split
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.store.files import read_json, write_json
from pipeline.store.tables import read_metadata, read_table, write_table

_EVENTS = "interactions.parquet"
_PRODUCTS = "items.parquet"
_FLAGS = ("is_one_table", "numbers_items", "is_screened", "is_cored")


def write_shop(folder: Path, shop: Shop) -> None:
    state = {key: getattr(shop, key) for key in _FLAGS}
    write_table(folder / _EVENTS, shop.events, "interactions", account=vars(shop.account))
    write_table(folder / _PRODUCTS, shop.products, "items", folder=shop.folder or "", state=state)


def read_shop(folder: Path) -> Shop:
    about = read_metadata(folder / _PRODUCTS)
    return Shop(
        events=read_table(folder / _EVENTS),
        products=read_table(folder / _PRODUCTS),
        folder=about.get("folder") or None,
        account=read_account(folder),
        **json.loads(about.get("state", "{}")),
    )


def read_account(folder: Path) -> Account:
    return Account(**json.loads(read_metadata(folder / _EVENTS).get("account", "{}")))


def write_known(split: Split) -> None:
    """All that a fit may know. It holds no row that tests the last one."""
    shop = split.without_last_window().shop
    write_shop(paths.KNOWN, shop.bare())
    fixed = None if shop.fixed_items is None else shop.fixed_items.tolist()
    about = {"starts": split.starts, "catches_up": split.catches_up, "fixed_items": fixed}
    write_json(paths.KNOWN / "parts.json", about)


def read_known() -> Split:
    about = read_json(paths.KNOWN / "parts.json")
    shop = read_shop(paths.KNOWN)
    if about["fixed_items"] is not None:
        shop = replace(shop, fixed_items=pd.Index(about["fixed_items"], dtype="str"))
    return Split(shop, about["starts"], about["catches_up"])


def read_part(name: str) -> pd.DataFrame:
    if not paths.SPLIT.exists():
        raise UserError("There is no split here yet. Run: dvc repro")
    return read_table(paths.SPLIT / f"{name}.parquet")


def read_catalogue() -> Catalogue:
    """Of all parts together."""
    return Catalogue(*(pd.Index(read_part(f"{side}s")[f"{side}_id"]) for side in ("user", "item")))
