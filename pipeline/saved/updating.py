"""Make a saved model agree with a shop's tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import HALF_LIFE, Events
from pipeline.datasets.merging import Merge
from pipeline.datasets.moments import has_few_undated
from pipeline.datasets.options import DownloadOptions
from pipeline.datasets.selling import is_on_sale
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import LargeRemovalError
from pipeline.models.common.newcomers import WithNewItems
from pipeline.saved.changes import Update
from pipeline.saved.shelf import no_ids
from pipeline.saved.state import AsFitted, ModelState

Model = TypeVar("Model", bound=ModelState)
# What becomes of rows and products that the tables no longer hold. Under `if repeated`, rows that
# do not repeat the model's own are taken for further ones, and not for a cut-off export.
Removal = Literal["ask", "if repeated", "always", "never"]

# A part of the model is large beyond this share. A small model may lose a third, up to 20.
LARGE_SHARE = 0.1


def is_large(part: int, whole: int) -> bool:
    return part > max(LARGE_SHARE * whole, min(20, whole / 3))


def with_tables(
    model: ModelState,
    tables: Shop,
    removal: Removal,
    features: Mapping[str, Any] | None = None,
    download: DownloadOptions | None = None,
) -> Update:
    """An export of orders speaks for its period, and a table of products for all on sale."""
    log, left_out, notes = _merged(model, tables, removal)
    products = tables.products
    if model.left_out_products is not None:
        held_back = products[products["item_id"].isin(left_out.items)]
        mended = held_back[~np.isin(_hashes(held_back), model.left_out_products)]
        left_out = left_out.without(Catalogue(no_ids(), pd.Index(mended["item_id"])))
    absent = no_ids()
    if tables.says_what_is_on_sale:
        absent = _absent_products(model, products, removal)
        wanted = pd.Index(products["item_id"])
        unsold_drafts = wanted[~is_on_sale(products)].difference(log.catalogue.items)
        wanted = wanted.difference(unsold_drafts)
    else:
        wanted = log.named.items
    changed = replace(model, log=log, left_out=left_out)
    update = with_products(
        changed,
        products,
        wanted=wanted.difference(left_out.items),
        folder=tables.folder,
        features=features or {},
        download=download,
        earlier=model,
    )
    after = replace(update.after, shelf=update.after.shelf.withdrawing(absent))
    unknown = log.named.items.difference(after.catalogue.items).difference(left_out.items)
    return replace(update, after=after, lacking=update.lacking.union(unknown), notes=notes)


def with_products(
    model: ModelState,
    products: pd.DataFrame,
    wanted: pd.Index,
    folder: str | None,
    features: Mapping[str, Any],
    download: DownloadOptions | None = None,
    earlier: ModelState | None = None,
) -> Update:
    """It takes those of the `wanted` items that have content, and encodes changed ones again.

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
    added = new.intersection(content.index) if content else no_ids()
    after = replace(model, content=content)
    if len(added) or len(encoded_again) or model.log is not before.log:
        after = _rebuilt(after, before, added)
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
    return _rebuilt(replace(model, left_out=left_out), model, no_ids())


def without_users(model: Model, users: pd.Index) -> Model:
    is_kept = ~model.log.catalogue.users.isin(users)[model.log["user"].to_numpy()]
    log = model.log.where(is_kept)
    left_out = model.left_out.without(Catalogue(users, no_ids()))
    changed = replace(model, log=log.compact(), left_out=left_out)
    return _rebuilt(changed, model, no_ids(), erased=users)


def _hashes(products: pd.DataFrame) -> np.ndarray:
    """Of what the filters look at. A picture's path is spelt in several ways."""
    cells = products.reindex(columns=["item_id", "title", "description", "image"], fill_value="")
    cells["image"] = cells["image"] != ""
    return pd.util.hash_pandas_object(cells, index=False).to_numpy()


def _merged(
    model: ModelState, tables: Shop, removal: Removal
) -> tuple[Events, Catalogue, tuple[str, ...]]:
    """The new log, what is still left out, and remarks on the export."""
    merge = Merge(model.log, tables, model.filters.min_rating, model.repeats)
    missing = int(merge.is_missing.sum())
    notes = []
    removes = removal == "always" or (removal != "never" and merge.repeats_its_period)
    asks = removal == "ask" or (removal == "if repeated" and removes)
    gone = missing + int(merge.is_undone.sum())
    if asks and is_large(gone, len(model.log)):
        raise LargeRemovalError(
            f"The update would remove {gone:,} of the model's {len(model.log):,} rows, because "
            "the export covers their times and no longer counts them. Is it cut off?"
        )
    if missing and not removes and removal == "ask":
        notes.append(
            f"Kept {missing:,} rows that the export lacks, because it lacks most rows of its "
            "period. To remove them, run the update with --yes."
        )
    if merge.later_rows and removal == "ask":
        notes.append(f"Kept {merge.later_rows:,} rows that are later than the export's last.")
    is_removed = (merge.is_missing & removes) | (merge.is_undone & (removal != "never"))
    log = merge.result(is_removed)
    if log is model.log:
        return log, model.left_out, tuple(notes)
    left_out = model.left_out.without(merge.added.named)
    if "timestamp" in log and "timestamp" not in model.log:
        left_out = left_out.joined(_passed_over(model, log, merge.added))
    present = left_out.users.intersection(log.catalogue.users)
    return log, replace(left_out, users=present), tuple(notes)


def _passed_over(model: ModelState, log: Events, added: Events) -> Catalogue:
    """Version 1 does not say what its filters removed: all that was there before its last row."""
    own = log.among(model.catalogue).without_repeats()
    fitted = own.where(own.pairs.isin(model.events.pairs))
    earlier = added["timestamp"] <= fitted["timestamp"].max()
    return added.where(earlier).named.without(added.where(~earlier).named).without(model.catalogue)


def _absent_products(model: ModelState, products: pd.DataFrame, removal: Removal) -> pd.Index:
    """A fit may have kept items that its table lacked. Their absence says nothing new."""
    if removal == "never":
        return no_ids()
    listed = model.shelf.ids if len(model.shelf.ids) else model.catalogue.items
    on_sale = listed.difference(model.shelf.withdrawn)
    going = on_sale.difference(pd.Index(products.loc[is_on_sale(products), "item_id"]))
    if removal != "always" and is_large(len(going), len(on_sale)):
        raise LargeRemovalError(
            f"The update would withdraw {len(going):,} of the model's {len(on_sale):,} products, "
            f"such as {going[0]!r}, because the table no longer has them on sale. Is it cut off?"
        )
    return going


def _rebuilt(
    model: Model, before: ModelState, added: pd.Index, erased: pd.Index | None = None
) -> Model:
    """`model` has the new log and content. Its catalogue, scorer and popular items follow."""
    had_rows = before.log.named.users
    gone = had_rows.difference(model.log.catalogue.users) if model.log is not before.log else None
    gone = no_ids().append([x for x in (gone, erased) if x is not None])
    fitted = _erasing(before.as_fitted or _as_fitted(before), gone, before)
    count = fitted.history.shape[1]
    items = before.catalogue.items
    items = items[:count].append(items[count:].union(added).sort_values())
    buyers = model.log.among(Catalogue(model.log.catalogue.users, items)).named.users
    later = buyers.difference(model.left_out.users).difference(fitted.users).sort_values()
    catalogue = Catalogue(fitted.users.append(later), items)
    model = replace(
        model,
        catalogue=catalogue,
        as_fitted=fitted,
        left_out=model.left_out.without(catalogue),
        set_aside=before.set_aside and before.set_aside.among(catalogue),
    )
    return replace(
        model,
        scorer=_scorer(model, fitted),
        popular=_popular(model, before, fitted),
        unlisted=None if before.unlisted is None else _padded(before.unlisted[:count], len(items)),
    )


def _as_fitted(model: ModelState) -> AsFitted:
    """A file of version 1 may have been given new items already."""
    scorer = model.scorer
    history = model.history
    if isinstance(scorer, WithNewItems):
        history = scorer.among_known(history)
        scorer = scorer.base
    users = model.catalogue.users
    popular = model.popularity[: history.shape[1]]
    return AsFitted(scorer, history, users, np.arange(len(users)), popular)


def _erasing(fitted: AsFitted, users: pd.Index, model: ModelState) -> AsFitted:
    is_kept = ~fitted.users.isin(users)
    if is_kept.all():
        return fitted
    rows = fitted.rows[is_kept]
    has_place = np.isin(np.arange(fitted.history.shape[0]), rows)
    entries = fitted.history.tocoo()
    stays = has_place[entries.row]
    places = entries.row[stays], entries.col[stays]
    history = sparse.csr_array((entries.data[stays], places), entries.shape)
    scorer = fitted.scorer.updated(history, history).following(Events.of_matrix(history))
    return AsFitted(scorer, history, fitted.users[is_kept], rows, fitted.popular)


def _scorer(model: ModelState, fitted: AsFitted) -> Any:
    items = model.catalogue.items
    rows = model.scorer_rows
    shape = max(fitted.history.shape[0], rows.max(initial=0) + 1), len(items)
    table = model.events.table.assign(user=rows[model.events["user"].to_numpy()])
    events = Events(table, Catalogue.of_shape(*shape), model.events.guests)
    scorer = fitted.scorer
    if model.content and len(items) > fitted.history.shape[1]:
        degrees = np.bincount(fitted.history.indices, minlength=fitted.history.shape[1])
        scorer = WithNewItems.of(scorer, model.content.ridge(items), torch.tensor(degrees > 0))
    history = fitted.history.copy()
    history.resize(shape)
    return scorer.updated(history, scorer.view(events)).following(events)


def _popular(model: ModelState, before: ModelState, fitted: AsFitted) -> torch.Tensor:
    events = model.events
    items = model.catalogue.items
    if model.log is before.log and len(events) == len(before.events):
        scores = pd.Series(before.popularity.numpy(), before.catalogue.items)
        return torch.tensor(scores.reindex(items, fill_value=0).to_numpy())
    if "timestamp" not in events or has_few_undated(events["timestamp"].isna().sum(), len(events)):
        return torch.tensor(events.faded_counts)
    # Rows of version 1 that no export has dated yet count as they did in that file.
    dated = events.where(events["timestamp"].notna())
    fading = 0.5 ** (len(dated) / len(events) / HALF_LIFE)
    counts = np.bincount(dated["item"], minlength=len(items))
    return fading * _padded(fitted.popular, len(items)) + torch.tensor(counts, dtype=torch.float32)


def _padded(by_item: torch.Tensor, items: int) -> torch.Tensor:
    return torch.nn.functional.pad(by_item, (0, items - len(by_item)))
