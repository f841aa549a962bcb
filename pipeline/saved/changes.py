"""What an update did, in words."""

from dataclasses import dataclass, field

import pandas as pd

from pipeline.datasets.events import Events
from pipeline.saved.shelf import no_ids
from pipeline.saved.state import ModelState

_EXAMPLES = 3


@dataclass(frozen=True)
class Update:
    before: ModelState
    after: ModelState
    encoded_again: pd.Index = field(default_factory=no_ids)
    lacking: pd.Index = field(default_factory=no_ids)
    """New items that have neither content nor a row."""
    notes: tuple[str, ...] = ()

    def as_text(self) -> str:
        before = self.before
        after = self.after
        everyone = before.catalogue.joined(after.catalogue)
        old = before.events.among(everyone)
        new = after.events.among(everyone)
        added = _only_in(new, old, after.repeats)
        removed = _only_in(old, new, after.repeats)
        joined = after.catalogue.without(before.catalogue)
        erased = before.catalogue.users.difference(after.catalogue.users)
        withdrawn = after.shelf.withdrawn.difference(before.shelf.withdrawn)
        restored = before.shelf.withdrawn.difference(after.shelf.withdrawn)
        lines = [
            f"Added {len(added):,} rows, {len(joined.users):,} users and "
            f"{len(joined.items):,} items."
        ]
        kinds = {
            "New rows": _pairs(added),
            "New users": joined.users,
            "New items": joined.items,
            "Removed rows, which were cancelled or returned, or which a whole export lacks": _pairs(
                removed
            ),
            "Erased users, who have no row left": erased,
            "Changed items, whose content was encoded again": self.encoded_again,
            "Withdrawn items, which are no longer on sale": withdrawn,
            "Items that are on sale again": restored,
        }
        lines += [f"  {label}: {examples(ids)}." for label, ids in kinds.items() if len(ids)]
        if len(self.lacking):
            lines.append(f"  Items that wait for content or a first row: {examples(self.lacking)}.")
        return "\n".join([*lines, *self.notes])


def examples(ids: pd.Index) -> str:
    """Their number and the first few. `repr` keeps control characters from the terminal."""
    shown = ", ".join(map(repr, ids[:_EXAMPLES]))
    return f"{len(ids):,}, such as {shown}" if len(ids) > _EXAMPLES else shown


def _only_in(events: Events, others: Events, repeats: bool) -> Events:
    """With repeats, a pair's surplus of rows counts."""

    def keys(some: Events) -> pd.MultiIndex:
        turn = some.table.groupby(some.pairs.to_numpy()).cumcount()
        return pd.MultiIndex.from_arrays([some.pairs, turn])

    if not repeats:
        return events.where(~events.pairs.isin(others.pairs))
    return events.where(~keys(events).isin(keys(others)))


def _pairs(events: Events) -> pd.Index:
    rows = events.rows()
    return pd.Index(rows["user_id"] + " took " + rows["item_id"])
