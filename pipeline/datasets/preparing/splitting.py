"""Ways to divide interactions into train, validation and test."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from pipeline.datasets.dataset import PARTS
from pipeline.datasets.options import SplitOptions
from pipeline.datasets.sieve import goal_rows
from pipeline.messages.errors import UserError

TRAIN, VALIDATION, TEST = range(3)


def split(rows: pd.DataFrame, options: SplitOptions) -> dict[str, pd.DataFrame]:
    """Each part keeps the table's order. With several windows, test rows say which is theirs."""
    method, remedy = _METHODS[options.method]
    labels = _with_context(rows, method(goal_rows(rows), options), options)
    parts = _parts(rows, labels, PARTS, options, remedy)
    if options.windows > 1:
        test = goal_rows(parts["test"])
        places = _places_in_time(test, options)
        starts = test["timestamp"].groupby(places * options.windows // len(places)).min()
        if len(starts) < options.windows:
            raise UserError("Too many rows share one timestamp. Lower split.windows.")
        windows = 1 + np.digitize(parts["test"]["timestamp"].to_numpy(float), starts[1:])
        parts["test"] = parts["test"].assign(window=windows)
    return parts


def _with_context(rows: pd.DataFrame, labels: np.ndarray, options: SplitOptions) -> np.ndarray:
    """From the successes' labels, those of all rows. No view may give a held-out success away."""
    if len(labels) == len(rows):
        return labels
    if options.method == "given":
        return _given(rows, options)
    is_goal = rows["is_goal"].to_numpy(bool)
    own = pd.Series(np.nan, range(len(rows)))
    own[is_goal] = labels
    users = rows["user_id"].to_numpy() if options.method != "temporal" else np.zeros(len(rows))
    if options.is_by_time:
        times = pd.Series(_places_in_time(rows, options))
        found = np.full(len(rows), TRAIN)
        for label in (VALIDATION, TEST):
            start = times.where(own == label).groupby(users).transform("min")
            found[times >= start] = label
    else:
        items = rows["item_id"].to_numpy()
        groups = [items] if options.method == "cold_items" else [users, items]
        found = own.groupby(groups).transform("max").fillna(TRAIN).to_numpy(int, copy=True)
    found[is_goal] = labels
    return found


def hold_out(rows: pd.DataFrame, options: SplitOptions) -> dict[str, pd.DataFrame]:
    """Validation rows alone are set aside. Test rows, by label or by date, are left out."""
    method, remedy = _METHODS[options.method]
    labels = method(goal_rows(rows), options.model_copy(update={"test_share": 0}))
    if options.method not in ("given", "temporal"):
        labels = np.where(labels == TEST, TRAIN, labels)
    return _parts(rows, _with_context(rows, labels, options), PARTS[:2], options, remedy)


def as_date(seconds: float) -> str:
    """In UTC, with the time of day unless that is midnight."""
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(seconds))
    except OverflowError:
        return f"{seconds:.0f} seconds"
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def _parts(
    rows: pd.DataFrame, labels: np.ndarray, names: Sequence[str], options: SplitOptions, remedy: str
) -> dict[str, pd.DataFrame]:
    rows = rows.drop(columns="split", errors="ignore")
    parts = {name: rows[labels == label] for label, name in enumerate(names)}
    for name, part in parts.items():
        if goal_rows(part).empty:
            raise UserError(
                f"The {options.method} split leaves no {name} rows. {remedy.format(part=name)}"
            )
    return parts


def _generator(options: SplitOptions) -> np.random.RandomState:
    # The legacy generator: the paper's split depends on its stream, which NumPy keeps frozen.
    return np.random.RandomState(options.seed)


def _histories(rows: pd.DataFrame, among: np.ndarray) -> Iterator[np.ndarray]:
    """Each user's row numbers in table order; users in code-point order of their ids."""
    users = pd.factorize(rows["user_id"].iloc[among], sort=True)[0]
    order = np.argsort(users, kind="stable")
    return iter(np.split(among[order], np.flatnonzero(np.diff(users[order])) + 1))


def _paper(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Elliot's: a fifth of each user's rows for test, then a tenth of the rest, both rounded up."""
    labels = np.full(len(rows), TRAIN)
    random = _generator(options)
    for label, kept_tenths in ((TEST, 8), (VALIDATION, 9)):
        for history in _histories(rows, np.flatnonzero(labels == TRAIN)):
            held_out = random.permutation(len(history)) >= kept_tenths * len(history) // 10
            labels[history[held_out]] = label
    return labels


def _mmrec_sizes(count: int) -> tuple[int, int]:
    """How many of a user's rows go to validation and to test. One always stays for training."""
    held_out = min(count - 1, max(2, count // 5))
    return held_out // 2, held_out - held_out // 2


def _mmrec(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    labels = np.full(len(rows), TRAIN)
    random = _generator(options)
    for history in _histories(rows, np.arange(len(rows))):
        validation, test = _mmrec_sizes(len(history))
        shuffled = random.permutation(history)
        labels[shuffled[:test]] = TEST
        labels[shuffled[test : test + validation]] = VALIDATION
    return labels


def _labels_by_place(places: np.ndarray, count: int, options: SplitOptions) -> np.ndarray:
    """The last of `count` places go to test, and those before them to validation."""
    test = count - round(options.test_share * count)
    return np.digitize(places, [test - round(options.validation_share * count), test])


def temporal(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Two cuts in time for all users, so that no model learns from anyone's future."""
    places = _places_in_time(rows, options)
    if not options.dates:
        return _labels_by_place(places, len(rows), options)
    times = rows["timestamp"].to_numpy(float)
    test = len(rows) - round(options.test_share * len(rows))
    if options.test_from:
        test = int((times < options.test_from.timestamp()).sum())
    validation = test - round(options.validation_share * len(rows))
    if options.validation_from:
        validation = int((times < options.validation_from.timestamp()).sum())
    labels = np.digitize(places, [min(validation, test), test])
    _require_fitting_dates(times, labels, options)
    return labels


def _require_fitting_dates(times: np.ndarray, labels: np.ndarray, options: SplitOptions) -> None:
    span = f"The log runs from {as_date(times.min())} to {as_date(times.max())}, in UTC."
    for key, moment in options.dates.items():
        # A fit that tests nothing may be given only the rows before the test.
        may_be_later = key == "test_from" and not options.test_share
        seconds = moment.timestamp()
        if seconds <= times.min() or (seconds > times.max() and not may_be_later):
            raise UserError(
                f"split.{key} is {as_date(seconds)}, which leaves no rows on one side of it. "
                f"{span} Choose a date in between."
            )
    if not (labels == TRAIN).any():
        raise UserError(
            f"split.validation_share takes all {(labels != TEST).sum():,} rows before "
            f"split.test_from. {span} Choose a later date, or set split.validation_from too."
        )
    if not (labels == VALIDATION).any():
        starts = as_date(times[labels == TEST].min(initial=times.max()))
        raise UserError(
            f"The dates leave no validation rows before the test rows, which start at {starts}. "
            f"{span} Set split.validation_from to an earlier date, or split.test_from to a later."
        )


def _leave_one_out(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Each user's last row is for test, if there is one, and the row before it for validation."""
    times = pd.Series(_places_in_time(rows, options)).groupby(rows["user_id"].to_numpy())
    later = times.transform("size").to_numpy() - times.rank("first").to_numpy(int)
    return np.maximum(TRAIN, (TEST if options.test_share else VALIDATION) - later)


def _places_in_time(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Rows of one moment share a place."""
    lacking = rows["timestamp"].isna().sum() if "timestamp" in rows else len(rows)
    if lacking:
        raise UserError(
            f"split.method is {options.method}, but {lacking:,} rows have no timestamp. Name their "
            "column in dataset.columns, as in {timestamp: Day}, give every row one, or choose "
            "another method."
        )
    return rows["timestamp"].rank(method="min").to_numpy(int) - 1


def _cold_items(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """All of an item's rows go to one part."""
    item, ids = pd.factorize(rows["item_id"], sort=True)
    return _labels_by_place(_generator(options).permutation(len(ids))[item], len(ids), options)


def _given(rows: pd.DataFrame, _: SplitOptions) -> np.ndarray:
    if "split" not in rows:
        raise UserError(
            "split.method is given, but the interactions have no split column. Add one that "
            "holds train, validation or test, or choose another method."
        )
    return pd.Index(PARTS).get_indexer(rows["split"])


_MORE_ROWS = "Users need more rows each: raise dataset.min_interactions, or add data."
# Each with its remedy for an empty part.
_METHODS: dict[str, tuple[Callable[[pd.DataFrame, SplitOptions], np.ndarray], str]] = {
    "paper": (_paper, _MORE_ROWS),
    "mmrec": (_mmrec, _MORE_ROWS),
    "temporal": (temporal, "Too many rows share one timestamp. Choose another method."),
    "leave_one_out": (_leave_one_out, _MORE_ROWS),
    "cold_items": (_cold_items, "There are too few items. Choose another method."),
    "given": (_given, "Label some rows {part} in the split column."),
}
