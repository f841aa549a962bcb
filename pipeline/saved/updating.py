"""Make a saved model agree with a shop's tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events
from pipeline.datasets.ledger import Ledger
from pipeline.datasets.merging import Merge
from pipeline.datasets.moments import stray_notice
from pipeline.datasets.options import DownloadOptions
from pipeline.datasets.selling import is_on_sale
from pipeline.datasets.shop import Shop, times_of
from pipeline.messages.errors import LargeRemovalError
from pipeline.saved.changes import Update, examples
from pipeline.saved.rebuilding import rebuilt
from pipeline.saved.respelling import new_spellings, respelt
from pipeline.saved.shelf import no_ids
from pipeline.saved.state import ModelState

Model = TypeVar("Model", bound=ModelState)

# A part of the products is large beyond this share. A small model may lose a third, up to 20.
LARGE_SHARE = 0.1


def is_large(part: int, whole: int) -> bool:
    return part > max(LARGE_SHARE * whole, min(20, whole / 3))


def with_tables(
    model: ModelState,
    tables: Shop,
    remove: bool | None = None,
    features: Mapping[str, Any] | None = None,
    download: DownloadOptions | None = None,
) -> Update:
    """A whole export is the truth, a partial one adds to it, and the products are all on sale.

    `remove` is the user's word on tables that lack much. If false, nothing goes for being absent.
    """
    spellings = new_spellings(model, tables.items)
    model = respelt(model, spellings)
    merge = merge_of(model, tables)
    is_whole = _is_whole(merge, remove)
    changed = _with_orders(model, merge.result(is_whole), merge.added)
    changed = replace(changed, recipe=_with_zones(model, tables, is_whole))
    changed = _admitting_mended(changed, tables.products)

    products = tables.products
    wanted = changed.log.catalogue.items.union(products.loc[is_on_sale(products), "item_id"])
    update = with_products(
        changed,
        products,
        wanted=wanted.difference(changed.left_out.items),
        folder=tables.folder,
        features=features or {},
        download=download,
        earlier=model,
    )
    after = update.after
    going = after.catalogue.items.intersection(tables.account.barred_items)
    if tables.says_what_is_on_sale:
        unlisted = after.catalogue.items[after.fitted_items :].difference(after.shelf.ids)
        going = going.union(unlisted).union(_absent_products(model, tables, remove))

    notes = stray_notice(times_of(after.log.table))
    if spellings:
        notes.append(f"Ids that changed their case: {examples(pd.Index([*spellings.values()]))}.")
    if not is_whole:
        notes.append(
            f"The export holds {merge.held:,} of the model's {merge.rows:,} rows. Nothing was "
            "removed for being absent from it."
        )
    after = replace(after, shelf=after.shelf.withdrawing(going))
    return replace(update, after=after, notes=tuple(notes))


def merge_of(model: ModelState, tables: Shop) -> Merge:
    zones_differ = _zones(model) != tables.account.settled.get("zones", "no")
    return Merge(model.ledger, tables, model.filters.min_rating, model.repeats, zones_differ)


def with_products(
    model: ModelState,
    products: pd.DataFrame,
    wanted: pd.Index,
    folder: str | None,
    features: Mapping[str, Any],
    download: DownloadOptions | None = None,
    earlier: ModelState | None = None,
) -> Update:
    """It takes the `wanted` items that have content or a row, and encodes changed ones again.

    `earlier` is the model before its log was changed.
    """
    before = earlier or model
    known = model.catalogue.items
    new = wanted.difference(known)
    content = model.content
    encoded_again = no_ids()
    if content:
        ids = known.append(new)
        content, encoded = content.refreshed(ids, products, folder, features, download)
        encoded_again = encoded.intersection(known)
    after = replace(model, content=content)
    added = new.intersection(_scorable(after))
    if len(added) or len(encoded_again) or model.log is not before.log:
        after = rebuilt(after, before, added)
    own = products[products["item_id"].isin(after.catalogue.items)]
    shelf = after.shelf.described(own, model.filters.strip_html).on_sale_as_in(own)
    return Update(before, replace(after, shelf=shelf), encoded_again, lacking=new.difference(added))


def with_left_out(model: Model, products: pd.DataFrame) -> Model:
    """For a model that was just fitted on these products: it notes what its filters removed."""
    known = model.log.catalogue
    everything = known.joined(Catalogue(no_ids(), pd.Index(products["item_id"])))
    drafts = products.loc[~is_on_sale(products), "item_id"]
    # A draft that nobody could buy has met no filter, and joins once it is on sale.
    unsold_drafts = Catalogue(no_ids(), pd.Index(drafts).difference(known.items))
    left_out = everything.without(model.catalogue).without(unsold_drafts)
    held_back = products[products["item_id"].isin(left_out.items)]
    hashes = _hashes(held_back) if len(products) else None
    return replace(model, left_out=left_out, left_out_products=hashes)


def admitting(model: Model, ids: Catalogue) -> Model:
    """The users among them join, and the items are no longer held back from an update."""
    left_out = model.left_out.without(ids)
    return rebuilt(replace(model, left_out=left_out), model, no_ids())


def without_users(model: Model, users: pd.Index) -> Model:
    def without(events: Events) -> Events:
        is_theirs = events.catalogue.users.isin(users)[events["user"].to_numpy()]
        return events.where(~is_theirs).compact()

    changed = replace(
        model,
        log=without(model.log),
        returns=without(model.returns) if model.returns else None,
        left_out=model.left_out.without(Catalogue(users, no_ids())),
    )
    return rebuilt(changed, model, no_ids(), erased=users)


def _hashes(products: pd.DataFrame) -> np.ndarray:
    """Of what the filters look at. A picture's path is spelt in several ways."""
    cells = products.reindex(columns=["item_id", "title", "description", "image"], fill_value="")
    cells["image"] = cells["image"] != ""
    return pd.util.hash_pandas_object(cells, index=False).to_numpy()


def _is_whole(merge: Merge, remove: bool | None) -> bool:
    if remove is False:
        return False
    if merge.is_whole is None and remove is None:
        raise LargeRemovalError(
            f"The export holds {merge.held:,} of the model's {merge.rows:,} rows. If it is whole, "
            f"the update would remove {merge.rows - merge.held:,} of them. Is it cut off?"
        )
    return merge.is_whole is not False


def _zones(model: ModelState) -> str:
    return model.recipe["reading"].get("earlier", {}).get("zones", "no")


def _with_zones(model: ModelState, tables: Shop, is_whole: bool) -> dict[str, Any]:
    """The recipe, which now says how the log's times were written."""
    zones = tables.account.settled.get("zones", "no")
    if zones == _zones(model) or "timestamp" not in tables.events:
        return model.recipe
    reading = model.recipe["reading"]
    earlier = reading.get("earlier", {}) | {"zones": zones if is_whole else "some"}
    return model.recipe | {"reading": reading | {"earlier": earlier}}


def _with_orders(model: Model, ledger: Ledger, added: Events) -> Model:
    """What the filters removed gets in with a new row."""
    log = ledger.log
    if log is model.log:
        return model
    left_out = model.left_out.without(added.named)
    if "timestamp" in log and "timestamp" not in model.log:
        left_out = left_out.joined(_passed_over(model, log, added))
    left_out = replace(left_out, users=left_out.users.intersection(log.catalogue.users))
    return replace(model, log=log, returns=ledger.returns, left_out=left_out)


def _admitting_mended(model: Model, products: pd.DataFrame) -> Model:
    if model.left_out_products is None:
        return model
    held_back = products[products["item_id"].isin(model.left_out.items)]
    mended = held_back.loc[~np.isin(_hashes(held_back), model.left_out_products), "item_id"]
    return replace(model, left_out=model.left_out.without(Catalogue(no_ids(), pd.Index(mended))))


def _scorable(model: ModelState) -> pd.Index:
    """The items that have content or a row."""
    sold = model.log.catalogue.items
    return sold.union(model.content.index) if model.content else sold


def _passed_over(model: ModelState, log: Events, added: Events) -> Catalogue:
    """Version 1 does not say what its filters removed: all that was there before its last row."""
    own = log.among(model.catalogue).without_repeats()
    fitted = own.where(own.pairs.isin(model.events.pairs))
    earlier = added["timestamp"] <= fitted["timestamp"].max()
    return added.where(earlier).named.without(added.where(~earlier).named).without(model.catalogue)


def _absent_products(model: ModelState, tables: Shop, remove: bool | None) -> pd.Index:
    """A fit may have kept items that its table lacked. Their absence says nothing new."""
    products = tables.products
    if remove is False:
        return no_ids()
    listed = model.shelf.ids if len(model.shelf.ids) else model.catalogue.items
    on_sale = listed.difference(model.shelf.withdrawn).difference(tables.account.barred_items)
    going = on_sale.difference(pd.Index(products.loc[is_on_sale(products), "item_id"]))
    if not remove and is_large(len(going), len(on_sale)):
        raise LargeRemovalError(
            f"The update would withdraw {len(going):,} of the model's {len(on_sale):,} products, "
            f"such as {going[0]!r}, because the table no longer has them on sale. Is it cut off?"
        )
    return going
