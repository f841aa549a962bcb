"""A saved model's file, and the way from versions 1 and 2 to today's fields."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.reading.belonging import follows, has_products_role, has_shared_items
from pipeline.models import MODELS
from pipeline.models.buy_again import Again
from pipeline.models.common.newcomers import WithNewItems
from pipeline.saved import older_blends  # noqa: F401  (Only an imported class can be read.)
from pipeline.saved.retired import current_settings
from pipeline.saved.shelf import Shelf
from pipeline.saved.state import ModelState
from pipeline.store.arrays import load_tree, save_tree


def write_model(path: Path, model: ModelState) -> None:
    parts = {x.name: getattr(model, x.name) for x in fields(model)}
    save_tree(path, "model", parts | {"folder": str(path.resolve().parent)})


def read_fields(path: Path) -> dict[str, Any]:
    parts = load_tree(path, "model", _import_registered)
    if "log" not in parts:
        return _from_version_2(_from_version_1(parts))
    origin = parts.pop("folder")
    parts["shelf"] = parts["shelf"].moved(origin, path.resolve().parent)
    return parts if "recipe" in parts else _from_version_2(parts)


def _import_registered(parts: dict[str, Any]) -> None:
    """Only what the project or an installed package offers as a model, and never an address."""
    if parts["name"] in MODELS.entries():
        MODELS.classes(parts["name"])


def _from_version_2(parts: dict[str, Any]) -> dict[str, Any]:
    """It says some of what a recipe says. A refit takes the rest from the project."""
    reading = parts.pop("reading", {})
    filters = {key: reading.pop(key) for key in ("min_rating", "strip_html") if key in reading}
    recipe = {
        "model": parts["name"],
        "reading": reading,
        "filters": filters | {"keep_repeats": parts.pop("repeats", False)},
        "settings": current_settings(parts["name"], parts.pop("settings")),
        "epochs": parts.pop("epochs"),
    }
    if (modalities := parts.pop("modalities", None)) is not None:
        recipe["encodings"] = dict.fromkeys(modalities)
    parts |= {"recipe": recipe}
    is_one_table = reading.get("earlier", {}).get("items_from_orders")
    return _without_buyers_columns(parts) if is_one_table else parts


def _without_buyers_columns(parts: dict[str, Any]) -> dict[str, Any]:
    """Version 2 could take a column of the orders for the products' without any evidence."""
    table = parts["shelf"].table.set_index("item_id")
    pairs = parts["log"].rows()[["user_id", "item_id"]].drop_duplicates(keep="last")
    is_shown = has_shared_items(pairs["item_id"], among=len(table))
    latest_buyers = pairs.drop_duplicates("item_id", keep="last").set_index("item_id")["user_id"]
    earlier = parts["recipe"]["reading"]["earlier"]
    roles = earlier["items_columns"]

    def is_the_products(name: str) -> bool:
        if has_products_role(roles.get(name, [name])[0]):
            return True
        cells = table.loc[table[name] != "", name]
        return is_shown and (cells.nunique() < 2 or not follows(cells, latest_buyers))

    doubtful = {name for name in table.columns if not is_the_products(name)}
    earlier["items_columns"] = {role: x for role, x in roles.items() if role not in doubtful}
    changes = {
        "shelf": replace(parts["shelf"], table=table.drop(columns=[*doubtful]).reset_index())
    }
    if ("description" if "description" in table else "title") in doubtful:
        changes["content"] = None  # Its text encoder may hold those cells.
    return parts | changes


def _from_version_1(parts: dict[str, Any]) -> dict[str, Any]:
    """Its rows have no times. They get them from the first export that holds them."""
    ids = parts["catalogue"]
    catalogue = Catalogue(pd.Index(ids["users"], dtype="str"), pd.Index(ids["items"], dtype="str"))
    history = parts.pop("history")
    seen = parts.pop("seen")
    set_aside = Events.of_matrix((seen != 0) > (history != 0), catalogue)
    columns = {"title": parts.pop("titles"), **parts.pop("details", {})}
    table = pd.DataFrame({name: pd.Series(cells, dtype="str") for name, cells in columns.items()})
    table = table.fillna("")
    table = table[(table != "").any(axis=1)]
    table.index = pd.Index(table.index, dtype="str", name="item_id")
    return parts | {
        "catalogue": catalogue,
        "log": _events_of(history, catalogue, parts["scorer"]),
        "set_aside": set_aside if len(set_aside) else None,
        "shelf": Shelf(table.reset_index()),
    }


def _events_of(history: Any, catalogue: Catalogue, scorer: Any) -> Events:
    """Such a history holds steps back for a scorer that reads order, and stars for the others."""
    events = Events.of_matrix(history, catalogue)
    if not scorer.reads_order:
        return events if (history.data == 1).all() else events.assign(rating=history.data)
    table = events.table.iloc[np.argsort(-history.data, kind="stable")]
    base = scorer.base if isinstance(scorer, WithNewItems) else scorer
    if isinstance(base, Again):  # It alone kept how often each item was taken.
        counts = base.counts.copy()
        counts.resize(history.shape)
        table = table.loc[table.index.repeat(counts[table["user"], table["item"]].clip(1))]
    return Events(table.reset_index(drop=True), catalogue)
