"""Ways to divide interactions into train, validation and test."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from pipeline.datasets.options import SplitOptions
from pipeline.errors import UserError

PARTS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)


def split(rows: pd.DataFrame, options: SplitOptions) -> dict[str, pd.DataFrame]:
    """Each part keeps the table's order."""
    # The legacy generator: the paper's split depends on its stream, which NumPy keeps frozen.
    labels = _METHODS[options.method](rows, np.random.RandomState(options.seed))
    rows = rows.drop(columns="split", errors="ignore")
    parts = {name: rows[labels == label] for label, name in enumerate(PARTS)}
    for name, part in parts.items():
        if part.empty:
            remedy = "Users need more rows each: raise dataset.min_interactions, or add data."
            if options.method == "given":
                remedy = f"Label some rows {name} in the split column."
            raise UserError(f"The {options.method} split leaves no {name} rows. {remedy}")
    return parts


def _histories(rows: pd.DataFrame, among: np.ndarray) -> Iterator[np.ndarray]:
    """Each user's row numbers in table order; users in code-point order of their ids."""
    users = pd.factorize(rows["user_id"].iloc[among], sort=True)[0]
    order = np.argsort(users, kind="stable")
    return iter(np.split(among[order], np.flatnonzero(np.diff(users[order])) + 1))


def _paper(rows: pd.DataFrame, random: np.random.RandomState) -> np.ndarray:
    """Elliot's: a fifth of each user's rows for test, then a tenth of the rest, both rounded up."""
    labels = np.full(len(rows), TRAIN)
    for label, kept_tenths in ((TEST, 8), (VALIDATION, 9)):
        for history in _histories(rows, np.flatnonzero(labels == TRAIN)):
            held_out = random.permutation(len(history)) >= kept_tenths * len(history) // 10
            labels[history[held_out]] = label
    return labels


def _mmrec_sizes(count: int) -> tuple[int, int]:
    """How many of a user's rows go to validation and to test. One always stays for training."""
    held_out = min(count - 1, max(2, count // 5))
    return held_out // 2, held_out - held_out // 2


def _mmrec(rows: pd.DataFrame, random: np.random.RandomState) -> np.ndarray:
    labels = np.full(len(rows), TRAIN)
    for history in _histories(rows, np.arange(len(rows))):
        validation, test = _mmrec_sizes(len(history))
        shuffled = random.permutation(history)
        labels[shuffled[:test]] = TEST
        labels[shuffled[test : test + validation]] = VALIDATION
    return labels


def _given(rows: pd.DataFrame, _: np.random.RandomState) -> np.ndarray:
    if "split" not in rows:
        raise UserError(
            "split.method is given, but the interactions have no split column. Add one that "
            "holds train, validation or test, or choose another method."
        )
    return pd.Index(PARTS).get_indexer(rows["split"])


_METHODS: dict[str, Callable[[pd.DataFrame, np.random.RandomState], np.ndarray]] = {
    "paper": _paper,
    "mmrec": _mmrec,
    "given": _given,
}
