"""Ids: one spelling for each, and the cells that only stand in for one."""

import re
from collections.abc import Sequence

import pandas as pd

from pipeline.datasets.values import per_value, refuse
from pipeline.messages.errors import UserError

_NOTHING = r"|null|none|nan|#?n/a|#(ref|value|name)[!?]|undefined|\\n|\(?(blank|not set)\)?|[-?]+"
_GUESTS = r"guest( checkout| user| customer)?|anonymous|unknown|walk.?in( customer)?|gast"
_TOTALS = r"(grand |sub-?)?totals?\s*(:|\(.*\))?|sum:?|summe:?|gesamt:?"
_DOUBTFUL = ("0", "-1", "NA")
_WHOLE_FLOAT = r"^(-?(?:0|[1-9]\d*))\.0+$"


def canonical(ids: pd.Series) -> pd.Series:
    """12.0 is the id 12, but 012 is another."""
    return ids.str.replace(_WHOLE_FLOAT, r"\1", regex=True)


def canonical_id(text: str) -> str:
    return re.sub(_WHOLE_FLOAT, r"\1", text.strip())


def checked_ids(cells: pd.Series, table: str) -> pd.Series:
    ids = pd.Series(cells.unique())
    rounded = ids.str.fullmatch(r"\d([.,]\d+[Ee]\+?|[Ee]\+)\d+")
    long = ids[ids.str.fullmatch(r"[1-9]\d{16,}")]
    if len(long) > 2 and long.str.fullmatch(r"\d{15}0+").all() and long.str[14].ne("0").any():
        rounded |= ids.isin(long)
    refuse(
        cells.isin(ids[rounded]),
        cells,
        table,
        "has been rounded, as spreadsheets and floats do to long numbers, so several ids may have "
        "become one. Export the table again, with this column as text.",
    )
    return cells if canonical(ids).equals(ids) else per_value(cells, canonical)


def is_nothing(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(_NOTHING, case=False)


def is_guest(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"{_NOTHING}|{_GUESTS}", case=False)


def is_total(cells: pd.Series) -> pd.Series:
    found = cells.str.match("[GSTgst]")  # The whole pattern is ten times slower.
    found[found] = cells[found].str.fullmatch(_TOTALS, case=False).to_numpy()
    return found


def stands_for_nobody(user: str) -> bool:
    """Whether this is one of the usual words for a guest, which give no person away."""
    return user in _DOUBTFUL or bool(re.fullmatch(f"{_NOTHING}|{_GUESTS}", user, re.IGNORECASE))


def guest_ids(users: pd.Series, given: Sequence[str] | None, table: str) -> list[str]:
    """The ids that many people share."""
    counts = users.value_counts()
    ids = counts.index.to_series()
    if given is not None:
        return ids[ids.str.lower().isin([x.lower() for x in given])].tolist()
    named = ids[is_guest(ids)].tolist()
    doubtful = [x for x in _DOUBTFUL if x in counts]
    others = counts.drop(named + doubtful)
    return named + [x for x in doubtful if len(others) and _is_shared(x, counts[x], others, table)]


def _is_shared(user: str, rows: int, others: pd.Series, table: str) -> bool:
    """These can be real: 0 is the first user of renumbered data."""
    numbers = pd.to_numeric(others.index.to_series(), errors="coerce")
    if user == "NA":
        return rows > 2 * others.max() or (len(numbers) > 4 and bool(numbers.notna().all()))
    if numbers.isna().all() or (user == "-1" and numbers.min() >= 0):
        return True
    if not numbers.max() < 2 * len(numbers):
        return rows > (1 if numbers.min() > 100 else 2) * others.max()
    if rows > 2 * others.max() and rows > 0.2 * others.sum():
        raise UserError(
            f"{table}: the user {user} has {rows:,} rows, and no other more than {others.max():,}. "
            f"If it stands for guests, set dataset.guests to ['{user}']. If it is one user, set "
            "that to []."
        )
    return False
