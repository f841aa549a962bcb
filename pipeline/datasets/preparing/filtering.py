"""The filters. Each records what it removed in the shop's account."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.datasets.options import FilterOptions
from pipeline.datasets.preparing.describing import describe_items
from pipeline.datasets.repeats import is_repeat
from pipeline.datasets.returns import returned_at
from pipeline.datasets.selling import is_on_sale
from pipeline.datasets.shop import RETURNED_AT, Shop, is_success
from pipeline.datasets.values import is_among
from pipeline.messages.errors import UserError

_NAN_SUBSTRINGS = "nan|Nan|NaN|naN|n/a|N/A"


def filtered(shop: Shop, options: FilterOptions) -> Shop:
    """The events that count, and the products that lists may draw on."""
    return stocked(cored(screened(shop, options), options), options)


def screened(shop: Shop, options: FilterOptions) -> Shop:
    """These filters judge each row and product by itself, so no later row changes a verdict."""
    if shop.is_screened:
        return shop
    shop = replace(shop, events=_standing(shop), is_screened=True)
    shop = _well_rated(shop, options.min_rating)
    _require_goal(shop.customers)
    shop = _without_repeats(shop, options.keep_repeats)
    described = describe_items(shop.products, options.text_fields, options.strip_html)
    if options.missing == "drop" and not shop.is_one_table:
        shop = _with_content(shop, described)
    if options.drop_nan_substrings:
        urls = described["image"].where(described["image"].str.contains("://"), "")
        is_hit = (described["text"] + " " + urls).str.contains(_NAN_SUBSTRINGS)
        remedy = "Set dataset.drop_nan_substrings to false."
        shop = _without(shop, "'nan' in text or address", described["item_id"][is_hit], remedy)
    return shop


def with_working_pictures(shop: Shop, failed: Collection[str], options: FilterOptions) -> Shop:
    if options.missing != "drop" or not len(failed):
        return shop
    remedy = "Mend the pictures, or set dataset.missing to impute."
    ids = pd.Series(list(failed), dtype="str")
    return replace(_without(shop, "items whose picture failed", ids, remedy), is_cored=False)


def cored(shop: Shop, options: FilterOptions) -> Shop:
    """Only successes that were kept count. Other rows stay with their user and their item."""
    shop = _without_returned(shop, options.keep_repeats)
    k = options.min_interactions
    if shop.is_cored or k < 2:
        return shop
    rows = shop.events
    scored = rows.loc[is_success(rows), ["user_id", "item_id"]]
    core = scored[core_mask(scored, k)]
    has_user = rows["user_id"].isna() | is_among(rows["user_id"], core["user_id"])
    has_item = is_among(rows["item_id"], core["item_id"])
    remedy = f"Set dataset.min_interactions below {k}; 0 turns the filter off."
    kept = shop.keeping(f"{k}-core", has_user & has_item, remedy)
    return replace(kept.without_products(rows["item_id"][~has_item]), is_cored=True)


def stocked(shop: Shop, options: FilterOptions) -> Shop:
    """An item is known from its first event, or with `keep_untaken` from the table of products."""
    ids = shop.products["item_id"]
    is_known = is_among(ids, shop.events["item_id"])
    if options.keep_untaken and not shop.is_one_table:
        is_known |= is_on_sale(shop.products)
    if shop.fixed_items is not None:
        is_known |= ids.isin(shop.fixed_items)
    return replace(shop, products=shop.products[is_known])


def ever_needed(shop: Shop, options: FilterOptions) -> Shop:
    """With every item that a fit at any date may know: one that the core drops was once untaken."""
    own = stocked(screened(shop, options), options)
    kept = filtered(own, options)
    if not options.keep_untaken or shop.is_one_table:
        return kept
    return stocked(replace(kept, products=own.products), options)


def core_mask(rows: pd.DataFrame, k: int) -> np.ndarray:
    """The largest set of rows in which every user and every item has at least k."""
    users, items = pd.factorize(rows["user_id"])[0], pd.factorize(rows["item_id"])[0]
    kept = np.ones(len(rows), bool)
    while True:
        enough = (np.bincount(users, kept)[users] >= k) & (np.bincount(items, kept)[items] >= k)
        if enough[kept].all():
            return kept
        kept &= enough


def _standing(shop: Shop) -> pd.DataFrame:
    """A purchase that is returned stays for now, because a fit at an earlier date knows it."""
    rows = shop.events
    if "is_return" not in rows:
        return shop.standing
    rows = rows[rows["is_return"] | ~rows["is_undone"]]
    times = pd.Series(returned_at(rows, ["user_id", "item_id"]), rows.index)
    return shop.standing.assign(**{RETURNED_AT: times})


def _without_returned(shop: Shop, keep_repeats: bool) -> Shop:
    if RETURNED_AT not in shop.events:
        return shop
    remedy = "To count them, set dataset.keep_returns to true."
    shop = shop.keeping("purchases that were returned", shop.events[RETURNED_AT].isna(), remedy)
    # At an earlier date, one that is yet to be returned may have a repeat.
    rows = shop.events.drop(columns=RETURNED_AT)
    return replace(shop, events=rows[~is_repeat(rows, keep_repeats)])


def _well_rated(shop: Shop, least: float | None) -> Shop:
    if "rating" not in shop.events:
        if least is None:
            return shop
        raise UserError(
            "dataset.min_rating is set, but the interactions have no ratings. Unset it."
        )
    is_low = shop.events["rating"] < (least or 0)
    if least is not None:
        return shop.keeping(f"ratings below {least:g}", ~is_low, "Lower dataset.min_rating.")
    if is_low.any():
        return shop.keeping("negative ratings", ~is_low, "To keep them, lower dataset.min_rating.")
    return shop


def _require_goal(rows: pd.DataFrame) -> None:
    """The reader lets this pass, because one day's export may hold only views."""
    if rows.empty:
        raise UserError("No customer has a row that counts. Add some, or choose a later date.")
    if not is_success(rows).any():
        kinds = rows["event"].unique().tolist()[:12]
        raise UserError(f"No row counts as a success. Set dataset.goal to one or more of {kinds}.")


def _without_repeats(shop: Shop, keep_repeats: bool) -> Shop:
    step = "repeated user-item pairs"
    remedy = "To count them, set dataset.keep_repeats to true."
    if keep_repeats:
        step += " of one moment"
        remedy = "If they have times of their own, name that column in dataset.columns."
    rows = shop.events
    if RETURNED_AT in rows:
        rows = rows[rows[RETURNED_AT].isna()]
    is_again = is_repeat(rows, keep_repeats).reindex(shop.events.index, fill_value=False)
    # Every pair stays, so it takes more to make this a loss.
    return shop.keeping(step, ~is_again, remedy, large=0.5)


def _with_content(shop: Shop, described: pd.DataFrame) -> Shop:
    """A modality that no item has drops nothing."""
    columns = [name for name in ("text", "image") if (described[name] != "").any()]
    if not columns:
        return shop
    remedy = "Check that both tables use the same item ids, or set dataset.missing to impute."
    is_listed = is_among(shop.events["item_id"], described["item_id"])
    shop = shop.keeping("items not in the items table", is_listed, remedy)
    for name in columns:
        lacking = described["item_id"][described[name] == ""]
        shop = _without(shop, f"items without {name}", lacking, remedy)
    return shop


def _without(shop: Shop, step: str, ids: pd.Series, remedy: str) -> Shop:
    return shop.keeping(step, ~is_among(shop.events["item_id"], ids), remedy).without_products(ids)
