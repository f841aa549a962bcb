"""Filters over interactions, each of which records what it removed."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.options import FilterOptions
from pipeline.datasets.preparing.describing import describe_items
from pipeline.datasets.preparing.doubts import doubts
from pipeline.datasets.raw import RawData
from pipeline.datasets.selling import is_on_sale
from pipeline.datasets.sieve import ItemChange, Sieve, goal_rows, is_repeat
from pipeline.datasets.values import is_among
from pipeline.messages.errors import UserError

_NAN_SUBSTRINGS = "nan|Nan|NaN|naN|n/a|N/A"


def core_mask(rows: pd.DataFrame, k: int) -> np.ndarray:
    """The largest set of rows in which every user and every item has at least k."""
    users, items = pd.factorize(rows["user_id"])[0], pd.factorize(rows["item_id"])[0]
    kept = np.ones(len(rows), bool)
    while True:
        enough = (np.bincount(users, kept)[users] >= k) & (np.bincount(items, kept)[items] >= k)
        if enough[kept].all():
            return kept
        kept &= enough


def prepare(raw: RawData, options: FilterOptions) -> tuple[Sieve, pd.DataFrame]:
    """The filtered interactions, and `item_id, title, text, image` for their items."""
    items = describe_items(raw.items, options.text_fields, options.strip_html)
    sieve = Sieve(raw.interactions, [*raw.account.removed], [*raw.account.notes, *doubts(raw)])
    _open_item_account(sieve, raw)
    if options.min_rating is not None:
        _keep_rated(sieve, options.min_rating)
    elif "rating" in sieve.rows and (is_negative := sieve.rows["rating"] < 0).any():
        sieve.keep("negative ratings", ~is_negative, "To keep them, lower dataset.min_rating.")
    _require_goal(sieve)
    _drop_repeats(sieve, options.keep_repeats)
    present = {column: has for column in ("text", "image") if (has := items[column] != "").any()}
    if options.missing == "drop" and present and not raw.items_from_orders:
        _keep_items(sieve, "items not in the items table", items["item_id"])
        for column, has in present.items():
            _keep_items(sieve, f"items without {column}", items.loc[has, "item_id"])
    if options.drop_nan_substrings:
        urls = items["image"].where(items["image"].str.contains("://"), "")
        hit = items.loc[(items["text"] + " " + urls).str.contains(_NAN_SUBSTRINGS), "item_id"]
        remedy = "Set dataset.drop_nan_substrings to false."
        sieve.keep("'nan' in text or address", ~sieve.rows["item_id"].isin(hit), remedy)
    _keep_core(sieve, options.min_interactions)
    is_untaken = ~is_among(items["item_id"], raw.interactions["item_id"])
    untaken = items[is_untaken & options.keep_untaken]
    if raw.items_from_orders:  # Its other items were only returned, or are bookings such as fees.
        untaken = untaken[:0]
    sieve.count_items("untaken items, kept by dataset.keep_untaken", len(untaken))
    is_sold = is_on_sale(raw.items)[untaken.index]
    sieve.count_items("untaken drafts and archived products", -int((~is_sold).sum()))
    untaken = untaken[is_sold]
    if options.missing == "drop":
        for column in present:
            is_lacking = untaken[column] == ""
            sieve.count_items(f"untaken items without {column}", -int(is_lacking.sum()))
            untaken = untaken[~is_lacking]
    ids = Catalogue.of(sieve.rows, untaken["item_id"]).items.rename("item_id")
    if len(items) and (unknown := len(ids.difference(pd.Index(items["item_id"])))):
        sieve.notes.append(f"Items that are not in the items table, and were kept: {unknown:,}.")
    if "rating" in sieve.rows and (zeros := int((sieve.rows["rating"] == 0).sum())):
        sieve.notes.append(
            f"Rows with a rating of 0, which count as interactions: {zeros:,}. "
            "dataset.min_rating can drop them."
        )
    return sieve, items.set_index("item_id").reindex(ids, fill_value="").reset_index()


def prepared_guests(raw: RawData, items: pd.DataFrame) -> pd.DataFrame:
    """What customers without an id bought of the prepared items."""
    if raw.guests is None:
        return items[["item_id"]][:0]
    return raw.guests[is_among(raw.guests["item_id"], items["item_id"])]


def catalogue_of(
    sieve: Sieve, items: pd.Series, failed: Collection[str], options: FilterOptions
) -> Catalogue:
    """Of the prepared rows and items, once the pictures that failed have had their effect."""
    untaken = items[~is_among(items, sieve.rows["item_id"])]
    if options.missing == "drop" and len(failed):
        remedy = "Mend the pictures, or set dataset.missing to impute."
        sieve.keep("items whose picture failed", ~sieve.rows["item_id"].isin(failed), remedy)
        _keep_core(sieve, options.min_interactions)
        has_failed = untaken.isin(failed)
        sieve.count_items("untaken items whose picture failed", -int(has_failed.sum()))
        untaken = untaken[~has_failed]
    return Catalogue.of(sieve.rows, untaken)


def _open_item_account(sieve: Sieve, raw: RawData) -> None:
    """It leads to the items that were read, so that each step removes as many in both accounts."""
    if raw.items.empty:
        return
    account = raw.account
    listed = pd.Index(raw.items["item_id"]).append(pd.Index(account.excluded_items, dtype="str"))
    taken = pd.Index(raw.interactions["item_id"].unique())
    read = taken.append(pd.Index(account.removed_items, dtype="str"))
    rows = len(listed) + account.unnamed_item_rows + account.merged_item_rows
    sieve.item_changes.append(ItemChange(step="read from the items table", items=rows))
    sieve.count_items("rows that name no item", -account.unnamed_item_rows)
    sieve.count_items("variants and repeated rows", -account.merged_item_rows)
    sieve.count_items("items that nobody has taken", -len(listed.difference(read)))
    sieve.count_items("items that only the interactions name", len(read.difference(listed)))
    for step in account.removed:
        sieve.count_items(step["step"], -step["items"])


def _require_goal(sieve: Sieve) -> None:
    """The reader lets this pass, because one day's export may hold only views."""
    if "is_goal" in sieve.rows and not sieve.rows["is_goal"].any():
        kinds = sieve.rows["event"].unique().tolist()[:12]
        raise UserError(f"No row counts as a success. Set dataset.goal to one or more of {kinds}.")


def _drop_repeats(sieve: Sieve, keep_repeats: bool) -> None:
    step = "repeated user-item pairs"
    remedy = "To count them, set dataset.keep_repeats to true."
    if keep_repeats:
        step += " of one moment"
        remedy = "If they have times of their own, name that column in dataset.columns."
    # Every pair stays, so it takes more to make this a loss.
    sieve.keep(step, ~is_repeat(sieve.rows, at_one_moment=keep_repeats), remedy, large=0.5)


def _keep_items(sieve: Sieve, step: str, ids: pd.Series) -> None:
    remedy = "Check that both tables use the same item ids, or set dataset.missing to impute."
    sieve.keep(step, is_among(sieve.rows["item_id"], ids), remedy)


def _keep_core(sieve: Sieve, k: int) -> None:
    if k > 1:
        remedy = f"Set dataset.min_interactions below {k}; 0 turns the filter off."
        sieve.keep(f"{k}-core", _in_core(sieve.rows, k), remedy)


def _in_core(rows: pd.DataFrame, k: int) -> np.ndarray | pd.Series:
    """Only successes count. Other rows stay with their user and their item."""
    if "is_goal" not in rows:
        return core_mask(rows, k)
    goals = goal_rows(rows)
    core = goals[core_mask(goals, k)]
    return is_among(rows["user_id"], core["user_id"]) & is_among(rows["item_id"], core["item_id"])


def _keep_rated(sieve: Sieve, least: float) -> None:
    if "rating" not in sieve.rows:
        raise UserError(
            "dataset.min_rating is set, but the interactions have no ratings. Unset it."
        )
    sieve.keep(
        f"ratings below {least:g}", ~(sieve.rows["rating"] < least), "Lower dataset.min_rating."
    )
