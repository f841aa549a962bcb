"""A shop's table of items, with variants under their product."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.datasets.columns import ITEMS, plain_name
from pipeline.datasets.ids import canonical, checked_ids, is_nothing, is_total
from pipeline.datasets.raw import Account
from pipeline.datasets.reading.rows import locations
from pipeline.datasets.reading.table import Table
from pipeline.datasets.values import refuse

# Addresses may hold commas themselves, so only one before an address or after an ending counts.
_LATER_PICTURES = r"(?is)(?:[\s,;|]+https?://|(\.(?:jpe?g|png|webp|gif|avif|tiff?|bmp))\s*[,;|]).*"


class Products:
    def __init__(self, table: Table) -> None:
        self._table, self._keys = table, table.candidates("item_id")
        self._key = next(iter(self._keys))
        self._handle = table.place("Handle", "URL handle")
        if table.place("Variant SKU", "Option1 Value", "Image Src", "Product image URL") is None:
            self._handle = None

    def share_known(self, ids: pd.Series) -> float:
        return max(self._shares(ids).values())

    def owners(self, ids: pd.Series) -> pd.Series:
        """The row of each id's product. An unknown id stays as it is."""
        rows = self._lookup(self._best_key(ids), self._owners.astype("str") + "\0")
        return canonical(ids).map(rows).fillna(ids)

    def resolve(self, ids: pd.Series, orders: Table, account: Account) -> pd.Series:
        """Each order line's product. The column that holds these ids becomes the table's key."""
        self._key = self._best_key(ids)
        if not self._has_variants:
            return ids
        found = ids.map(self._lookup(self._key, self._ids))
        title, name = self._table.place("Title"), orders.place("Lineitem name")
        if title is not None and name is not None:  # Shopify does not require a SKU.
            orders.consulted[name] = "item_name"
            by_title, names = self._lookup(title, self._ids), orders.cells[name]
            for text in (names, names.str.replace(r"(.*) - .*", r"\1", regex=True)):
                found = found.fillna(text.map(by_title))
        if merged := int((found.notna() & (found != ids)).sum()):
            account.notes.append(f"{orders.label}: {merged:,} rows name a variant of a product.")
        return found.fillna(ids).astype("str")

    def frame(self, folder: Path, account: Account) -> pd.DataFrame:
        """`item_id`, the roles, and other columns by their plain names. Paths start at `folder`."""
        table, ids = self._table, self._ids
        table.taken["item_id"] = list(dict.fromkeys([self._id_place, self._key]))
        roles = {role: x for role in ITEMS.optional if (x := table.choose(role)) is not None}
        taken, items = {table.taken[role][0] for role in table.taken}, {"item_id": ids, **roles}
        for place, name in enumerate(map(plain_name, table.header)):
            if name and place not in taken and name not in ITEMS.optional:
                items.setdefault(name, table.cells[place])
        has_features = table.place("parent_asin") is not None and "features" in items
        if has_features:
            table.consult("features", "features")
        if self._has_variants and self._handle is None:
            table.consult("variant", "type parent")
        table.tell(account)
        is_last = np.arange(len(ids)) == len(ids) - 1
        is_item = ~(is_nothing(ids) | table.is_header([ids]) | (is_total(ids) & is_last))
        rows = pd.DataFrame(items)[is_item]
        found = self._merged(rows) if self._has_variants else rows.drop_duplicates()
        ids = found["item_id"]
        refuse(ids.duplicated(), ids, table.name, "has a different row above. Keep only one.")
        account.unnamed_item_rows = len(is_item) - len(rows)
        account.merged_item_rows = len(rows) - len(found)
        account.notes.append(
            f"{table.label}: {len(is_item):,} rows give {len(found):,} items. "
            f"{account.merged_item_rows:,} were merged as variants or repeats, and "
            f"{account.unnamed_item_rows:,} name no item."
        )
        if "image" in found:
            first = found["image"].str.replace(_LATER_PICTURES, r"\1", regex=True)
            found["image"] = locations(first, folder)
        if has_features:
            found["description"] = first_filled(found, ["description", "features", "title"])
        return found.reset_index(drop=True)

    def _merged(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A product's own row comes first, and its variants fill the gaps."""
        is_own = (self._owners == np.arange(len(self._owners)))[rows.index]
        ordered = pd.concat([rows[is_own], rows[~is_own]])
        merged = ordered.mask(ordered == "").groupby("item_id", sort=False, as_index=False).first()
        return merged.astype("str").fillna("")

    @cached_property
    def _owners(self) -> pd.Series:
        """For each row, the position of its product's row."""
        table = self._table
        own = pd.Series(np.arange(len(table.cells)), table.cells.index)
        if self._handle is not None:
            return own.groupby(table.cells[self._handle]).transform("first")
        kind, parent = table.place("Type"), table.place("Parent")
        if kind is None or parent is None:
            return own
        # WooCommerce names a variation's parent by its SKU, or as id:101.
        found, names = own * np.nan, table.cells[parent]
        for column, prefix in (("SKU", ""), ("ID", "id:")):
            if (place := table.place(column)) is not None:
                found = found.fillna(names.map(self._lookup(place, own).add_prefix(prefix)))
        is_variation = table.cells[kind].str.contains("variation", case=False)
        return found.where(is_variation).fillna(own).astype(int)

    @property
    def _has_variants(self) -> bool:
        return self._handle is not None or not self._owners.is_unique

    @property
    def _id_place(self) -> int:
        return self._key if self._handle is None else self._handle

    @property
    def _ids(self) -> pd.Series:
        """Each row's product."""
        table = self._table
        ids = checked_ids(table.cells[self._id_place].rename("item_id"), table.name)
        if self._has_variants and (number := table.place("ID")) is not None:
            ids = ids.mask(ids == "", "id:" + table.cells[number])
        return ids.iloc[self._owners.to_numpy()].set_axis(ids.index)

    def _column(self, place: int) -> pd.Series:
        """Shopify guards a SKU of digits with an apostrophe."""
        cells = self._table.cells[place]
        return canonical(cells if self._handle is None else cells.str.removeprefix("'"))

    def _lookup(self, place: int, values: pd.Series) -> pd.Series:
        keys = self._column(place)
        return values.set_axis(keys)[((keys != "") & ~keys.duplicated()).to_numpy()]

    def _shares(self, ids: pd.Series) -> dict[int, float]:
        distinct = canonical(ids[ids != ""].drop_duplicates())
        return {n: distinct.isin(self._column(n)).sum() / max(1, len(distinct)) for n in self._keys}

    def _best_key(self, ids: pd.Series) -> int:
        shares = self._shares(ids)
        return max(shares, key=lambda place: shares[place])


def first_filled(items: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Many items of Amazon 2023 have no description, but a list of features or a title."""
    cells = items.reindex(columns=columns).astype("str")
    return cells.mask(cells == "").bfill(axis=1).iloc[:, 0].fillna("")
