"""A shop's table of items, with variants under their product."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import CONTENT_ROLES, ITEMS, plain_name
from pipeline.datasets.ids import canonical, checked_ids, is_nothing, is_total
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading import content
from pipeline.datasets.reading.features import choose_features, flattened, with_line_breaks
from pipeline.datasets.reading.lines import by_name, name_column
from pipeline.datasets.reading.listing import listing_dates
from pipeline.datasets.reading.rows import locations
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.variants import BY_NUMBER, find_variants
from pipeline.datasets.selling import ON_SALE, holds_back, tells_what_is_on_sale
from pipeline.datasets.shop import LISTED
from pipeline.datasets.values import is_among, per_value, refuse
from pipeline.messages.errors import UserError

# Addresses may hold commas themselves, so only one before an address or after an ending counts.
_LATER_PICTURES = (
    r"(?is)(?:\x1f|[\s,;|]+https?://|(\.(?:jpe?g|png|webp|gif|avif|tiff?|bmp))\s*[,;|]).*"
)


class Products:
    def __init__(self, table: Table) -> None:
        self.table = table = flattened(table)
        self._own_ids = table.format.product_ids(table)
        self._keys = _key_columns(table)
        self._key = self._keys[0]
        table.taken["item_id"] = self._keys[:1]
        self._features = choose_features(table)
        # A variant may name its product by another id than the orders do.
        usual = [place for name in ("SKU", "ID") if (place := table.place(name)) is not None]
        keys = list(dict.fromkeys(self._keys + usual))
        self._variants = find_variants(table, keys, self._features.get("title"))

    def share_known(self, ids: pd.Series) -> float:
        """Of these ids or names."""
        names = ids[ids != ""].drop_duplicates()
        by_title = self._by_title(names).count() / max(1, len(names))
        return max(by_title, *self._shares(ids).values())

    def owners(self, ids: pd.Series) -> pd.Series:
        """The row of each id's product. An unknown id stays as it is."""
        shares = self._shares(ids)
        key = max(shares, key=lambda place: shares[place])
        rows = self._lookup(key, self._owners.astype("str") + "\0")
        return per_value(ids, lambda x: canonical(x).map(rows).astype("str").fillna(x))

    def resolve(self, ids: pd.Series, orders: Table, account: Account) -> pd.Series:
        """Each order line's product. The column that holds these ids becomes the table's key."""
        self._key = self._best_key(ids, orders)
        known = self._lookup(self._key, self._ids)
        found = per_value(ids, lambda distinct: distinct.map(known).astype("str"))
        place = name_column(orders)
        if place is None and not self._shares(ids)[self._key]:
            place = orders.taken["item_id"][0]
        is_unsure = found.isna() | ids.isin(self._shared_keys())
        if place is not None and is_unsure.any():
            named = per_value(orders.cells[place][is_unsure], self._by_title).dropna()
            if len(named) and [place] != orders.taken["item_id"]:
                orders.consulted[place] = "item_name"
            found.loc[named.index] = named
        if merged := int((found.notna() & (found != ids)).sum()):
            account.notes.append(
                f"{orders.label}: {merged:,} rows name a variant of a product, or only its name."
            )
        return by_name(found.fillna(ids), orders)

    def variants(self) -> pd.Series:
        """By each variant's id, its product's."""
        products = self._lookup(self._key, self._ids)
        return products[products != products.index]

    def read_listing_dates(self, options: SourceOptions, account: Account) -> None:
        """After the log, whose dates may show whether the day or the month comes first."""
        if (dates := listing_dates(self.table, options, account)) is not None:
            self._features[LISTED] = dates

    def frame(self, folder: Path, account: Account) -> pd.DataFrame:
        """`item_id`, the roles, and other columns by their plain names. Paths start at `folder`."""
        table = self.table
        ids = self._ids
        table.taken["item_id"] = [self._key]
        items = {"item_id": ids, **self._features}
        # Settings may call a column by its own name, which only a usual one loses to its role.
        renamed = {x[0] for role, x in table.taken.items() if self._is_renamed(role, x[0])}
        for place, name in enumerate(map(plain_name, table.header)):
            if name and place not in renamed and name not in CONTENT_ROLES:
                items.setdefault(name, table.cells[place])
        for name in items.keys() - {"item_id", "image", "audio"}:
            items[name] = with_line_breaks(items[name])
        names = [*map(plain_name, table.header)]
        declared = {plain_name(name): x for name, x in table.format.off_sale.items()}
        telling = [
            place
            for place, name in enumerate(names)
            if name in items and (name in declared or tells_what_is_on_sale(name, items[name]))
        ]
        deciding = [names[place] for place in table.consult("on_sale", telling)]
        table.tell(account)
        account.settled["items_columns"]["item_id"] = [table.header[self._key]]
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
        if deciding:
            marks = {x: holds_back(x, found[x], declared.get(x)) for x in deciding}
            is_off = pd.DataFrame(marks).any(axis=1)
            found[ON_SALE] = is_off.map({True: "no", False: "yes"}).astype("str")
        found = table.format.mended(found)
        if "image" in found:
            first = found["image"].str.replace(_LATER_PICTURES, r"\1", regex=True)
            found["image"] = locations(first, folder)
        return found.reset_index(drop=True)

    def _is_renamed(self, role: str, place: int) -> bool:
        if role == "listed":  # Rules may still filter by the column as it was written.
            return False
        is_usual = bool(ITEMS.ranks(role, [self.table.header[place]]))
        return role == "item_id" or role in self.table.mapped or is_usual

    def _merged(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A product's own row comes first, and its variants fill the gaps."""
        is_own = (self._owners == np.arange(len(self._owners)))[rows.index]
        ordered = pd.concat([rows[is_own], rows[~is_own]])
        merged = ordered.mask(ordered == "").groupby("item_id", sort=False, as_index=False).first()
        return merged.astype("str").fillna("")

    @cached_property
    def _owners(self) -> pd.Series:
        """For each row, the position of its product's row."""
        if self._variants:
            return self._variants.owners
        return pd.Series(np.arange(len(self.table.cells)), self.table.cells.index)

    @property
    def _has_variants(self) -> bool:
        if self._own_ids is not None:
            return True
        if self._variants and self._variants.ids is not None and self._variants.ids.count():
            return True
        return not self._owners.is_unique

    @property
    def _ids(self) -> pd.Series:
        """Each row's product."""
        table = self.table
        if self._own_ids is not None:
            return checked_ids(
                self._own_ids.set_axis(table.cells.index).rename("item_id"), table.name
            )
        ids = checked_ids(table.cells[self._key].rename("item_id"), table.name)
        if (number := table.place("ID")) is not None:
            numbers = table.cells[number]
            needs_number = (ids == "") | (numbers.groupby(ids).transform("nunique") > 1)
            ids = ids.mask(needs_number & (numbers != ""), BY_NUMBER + numbers)
        ids = ids.iloc[self._owners.to_numpy()].set_axis(ids.index)
        if self._variants and self._variants.ids is not None:
            return self._variants.ids.fillna(ids).rename("item_id")
        return ids

    def _shared_keys(self) -> pd.Series:
        """Those that several products have."""
        pairs = pd.DataFrame({"key": self._column(self._key), "id": self._ids}).drop_duplicates()
        return pairs.loc[pairs["key"].duplicated(), "key"]

    def _by_title(self, names: pd.Series) -> pd.Series:
        """A line's name is a title, and then perhaps options. Either may hold " - "."""
        found = pd.Series(None, names.index, "str")
        if "title" not in self._features:
            return found
        pairs = pd.DataFrame({"title": self._features["title"].str.lower(), "id": self._ids})
        pairs = pairs[(pairs != "").all(axis=1)].drop_duplicates()
        known = pairs.drop_duplicates("title", keep=False).set_index("title")["id"]
        names = names.str.lower()
        while len(names):
            found = found.fillna(names.map(known).astype("str"))
            names = names[found.loc[names.index].isna() & names.str.contains(" - ")]
            names = names.str.replace(r"(?s)(.*) - .*", r"\1", regex=True)
        return found

    def _column(self, place: int) -> pd.Series:
        return canonical(self.table.format.keys(self.table.cells[place]))

    def _lookup(self, place: int, values: pd.Series) -> pd.Series:
        keys = self._column(place)
        return values.set_axis(keys)[((keys != "") & ~keys.duplicated()).to_numpy()]

    def _shares(self, ids: pd.Series) -> dict[int, float]:
        distinct = canonical(ids.drop_duplicates())
        distinct = distinct[distinct != ""]
        found = {n: is_among(distinct, self._column(n)).sum() for n in self._keys}
        return {place: count / max(1, len(distinct)) for place, count in found.items()}

    def _best_key(self, ids: pd.Series, orders: Table) -> int:
        """Where numbers fit two columns, the names decide, or else the user."""
        shares = self._shares(ids)
        best = max(shares, key=lambda place: shares[place])
        fitting = [n for n, share in shares.items() if share and share >= 0.8 * shares[best]]
        if len(fitting) < 2:
            return best
        distinct = ids.drop_duplicates()
        owners = pd.DataFrame({n: distinct.map(self._lookup(n, self._owners)) for n in fitting})
        if not (owners.max(axis=1) > owners.min(axis=1)).any():
            return best
        column = orders.header[orders.taken["item_id"][0]]
        names = {place: self.table.header[place] for place in fitting}
        alike = [n for n, x in names.items() if plain_name(column).endswith(plain_name(x))]
        if alike:
            return max(alike, key=lambda place: len(names[place]))
        raise UserError(
            f"{self.table.name}: {column} of {orders.label} could join "
            f"{' or '.join(names.values())}, and they give different items. Name one in "
            f"dataset.items_columns, as in {{item_id: {names[best]}}}."
        )


def _key_columns(table: Table) -> list[int]:
    """By their names, and then any whose cells are codes that differ from row to row."""
    named = table.candidates("item_id")
    found = sorted(named, key=lambda place: named[place])
    if not table.is_decided("item_id") and not (table.has_no_header and not found):
        for place in table.free():
            sample = table.sample(place)
            is_code = content.are_codes(sample) and not sample.str.contains(r"[/=]|\.\D").any()
            is_own = table.filled(place) > 0.5 and content.variety(sample) > 0.95
            if place not in found and is_code and is_own:
                found.append(place)
    if not found:
        raise table.lacks("item_id")
    return found
