"""Ways to deal a log's rows into train, validation and test."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from pipeline.datasets.moments import are_later, has_few_undated, lots
from pipeline.datasets.options import SplitOptions
from pipeline.datasets.shop import is_success, successes, times_of
from pipeline.datasets.values import PARTS
from pipeline.messages.errors import UserError

TRAIN, VALIDATION, TEST = range(3)


def parts(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Each row's. The successes are dealt, and no other row may give a held-out one away."""
    labels = _labels(successes(rows), options)
    if len(labels) == len(rows):
        return labels
    if options.method == "given":
        return _given(rows, options).clip(TRAIN)
    is_scored = is_success(rows).to_numpy()
    own = pd.Series(np.nan, range(len(rows)))
    own[is_scored] = labels
    users = rows["user_id"].array
    items = rows["item_id"].array
    if options.method == "leave_one_out":
        times = pd.Series(times_of(rows))
        found = np.full(len(rows), TRAIN)
        for label in (VALIDATION, TEST):
            start = times.where(own == label).groupby(users).transform("min")
            found[times >= start] = label
    else:
        groups = [items] if options.method == "cold_items" else [users, items]
        found = own.groupby(groups).transform("max").fillna(TRAIN).to_numpy(int, copy=True)
    found[is_scored] = labels
    return found


def starts_in_time(rows: pd.DataFrame, options: SplitOptions) -> list[float]:
    """Under `temporal`, when the validation rows and each window of test rows begin."""
    scored = successes(rows)
    labels = _labels(scored, options)
    times = times_of(scored)
    starts = [times[labels == VALIDATION].min()]
    if (labels == TEST).any():
        test = pd.Series(times[labels == TEST])
        windows = (test.rank(method="min") - 1) * options.windows // len(test)
        if windows.nunique() < options.windows:
            raise UserError("Too many rows share one timestamp. Lower split.windows.")
        starts += test.groupby(windows).min().tolist()
    if options.validation_from:
        starts[0] = options.validation_from.timestamp()
    if options.test_from:
        starts[1:2] = [options.test_from.timestamp()]
    return [*map(float, starts)]


def lacks_validation(rows: pd.DataFrame) -> bool:
    return "split" in rows and not (successes(rows)["split"] == "validation").any()


def with_validation(rows: pd.DataFrame, options: SplitOptions) -> pd.DataFrame:
    """A share of each user's training rows gets that label: the latest, if test rows are later."""
    scored = successes(rows)
    train = scored[scored["split"] == "train"]
    is_by_time = are_later(scored[scored["split"] == "test"], train)
    later, size = _rows_after(train, times_of(train) if is_by_time else np.zeros(len(train)))
    drawn = train[later < np.minimum(np.ceil(options.validation_share * size), size - 1)]
    pair = ["user_id", "item_id"]
    is_telling = pd.MultiIndex.from_frame(rows[pair]).isin(pd.MultiIndex.from_frame(drawn[pair]))
    is_telling &= ~is_success(rows) & (rows["split"] == "train")
    is_held_out = rows.index.isin(drawn.index) | is_telling
    return rows.assign(split=rows["split"].mask(is_held_out, "validation"))


def as_date(seconds: float) -> str:
    """In UTC, with the time of day unless that is midnight."""
    try:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(seconds))
    except OverflowError:
        return f"{seconds:.0f} seconds"
    return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def _labels(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Of successes."""
    method, remedy = _METHODS[options.method]
    labels = method(rows, options)
    if not options.test_share and options.method not in ("given", "temporal"):
        labels = np.where(labels == TEST, TRAIN, labels)
    for label, name in enumerate(PARTS if options.test_share else PARTS[:TEST]):
        if not (labels == label).any():
            raise UserError(
                f"The {options.method} split leaves no {name} rows. {remedy.format(part=name)}"
            )
    return labels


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
    times = np.nan_to_num(times_of(rows), nan=np.nanmin(times_of(rows)))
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
    """Each user's last row is for test, and the one before for validation. The first trains."""
    _require_times(rows, options)
    times = times_of(rows)
    later, size = _rows_after(rows, times)
    labels = np.maximum(TRAIN, (TEST if options.test_share else VALIDATION) - later)
    return np.where((later == size - 1) | np.isnan(times), TRAIN, labels)


def _rows_after(rows: pd.DataFrame, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many of its user's come after it, and how many they have in all."""
    users = pd.factorize(rows["user_id"])[0]
    order = np.lexsort((lots(rows), np.nan_to_num(times, nan=-np.inf)))
    later = np.empty(len(rows), int)
    later[order] = pd.Series(users[order]).groupby(users[order]).cumcount(ascending=False)
    return later, np.bincount(users)[users]


def _places_in_time(rows: pd.DataFrame, options: SplitOptions) -> np.ndarray:
    """Rows of one moment share a place, and those without a time come first."""
    _require_times(rows, options)
    return pd.Series(times_of(rows)).rank(method="min", na_option="top").to_numpy(int) - 1


def _require_times(rows: pd.DataFrame, options: SplitOptions) -> None:
    lacking = int(np.isnan(times_of(rows)).sum())
    if not has_few_undated(lacking, len(rows)):
        raise UserError(
            f"split.method is {options.method}, but {lacking:,} rows have no timestamp. Name their "
            "column in dataset.columns, as in {timestamp: Day}, give every row one, or choose "
            "another method."
        )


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
