"""An item whose id changes its letter case is still that item."""

from dataclasses import replace
from typing import TypeVar

import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.saved.state import ModelState

Model = TypeVar("Model", bound=ModelState)


def new_spellings(model: ModelState, ids: pd.Index) -> dict[str, str]:
    """By old id. Where either side tells two ids apart by case alone, there are none."""
    known = model.catalogue.joined(model.log.catalogue).items
    old, new = (pd.Series(x, x.str.lower()) for x in (known, ids))
    if not old.index.is_unique:
        return {}
    new = new[~new.index.duplicated(keep=False)]
    both = pd.DataFrame({"old": old, "new": new}).dropna()
    changed = both[both["old"] != both["new"]]
    return dict(zip(changed["old"], changed["new"], strict=True))


def respelt(model: Model, spellings: dict[str, str]) -> Model:
    if not spellings:
        return model

    def ids(old: pd.Index) -> pd.Index:
        return pd.Index([spellings.get(x, x) for x in old], dtype="str")

    def catalogue(old: Catalogue) -> Catalogue:
        return Catalogue(old.users, ids(old.items))

    def events(old: Events) -> Events:
        return replace(old, catalogue=catalogue(old.catalogue))

    def table(old: pd.DataFrame) -> pd.DataFrame:
        return old.assign(item_id=ids(pd.Index(old["item_id"])))

    content = model.content
    if content:
        encoders = {
            modality: x if x.marks is None else replace(x, marks=table(x.marks))
            for modality, x in content.encoders.items()
        }
        content = replace(content, items=ids(content.index).tolist(), encoders=encoders)
    shelf = model.shelf
    return replace(
        model,
        catalogue=catalogue(model.catalogue),
        log=events(model.log),
        returns=model.returns and events(model.returns),
        left_out=catalogue(model.left_out),
        set_aside=model.set_aside and events(model.set_aside),
        shelf=replace(shelf, table=table(shelf.table), withdrawn=ids(shelf.withdrawn)),
        content=content,
    )
