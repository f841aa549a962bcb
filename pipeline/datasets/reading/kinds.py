"""Kinds of event: which column holds them, and what each counts as."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import plain_name
from pipeline.datasets.options import SourceOptions
from pipeline.datasets.reading import content
from pipeline.datasets.reading.meanings import Meaning, meaning_of_kind
from pipeline.datasets.reading.table import Table
from pipeline.datasets.reading.undoing import is_status_name
from pipeline.datasets.values import per_value
from pipeline.messages.errors import UserError

GOAL = "a success"
CONTEXT = "a sign of interest"
UNKNOWN = "kinds of event that are not understood"
BLANK = "rows without a kind of event"
_VAGUE_NAME = r"(transaction|record|row)?(type?|tipo|art|kind)"


@dataclass(frozen=True)
class Kinds:
    events: pd.Series
    """Each row's kind, in lower case."""
    is_goal: pd.Series
    left_out: dict[str, pd.Series]
    """By the name of the step, the rows that are no sign of interest."""


def find_kinds(table: Table, options: SourceOptions) -> pd.Series | None:
    """A setting or a name decides first, and else the cells."""
    found = table.candidates("event")
    if table.is_decided("event") or table.place("is_goal") is not None:
        return table.choose("event", found)
    goal = {kind.lower() for kind in options.goal or []}
    fitting = {}
    for place in table.free():
        kinds = table.sample(place).unique()
        if not 0 < len(kinds) <= content.MOST_KINDS:
            continue
        name = plain_name(table.header[place])
        if goal & {kind.lower() for kind in kinds}:
            fitting[place] = 0
        elif _are_kinds(list(kinds), name):
            fitting[place] = 1 if place in found else 2
        elif place in found and _could_be_kinds(table.sample(place)):
            fitting[place] = 1 if any(map(meaning_of_kind, kinds)) else 3
    return table.choose("event", fitting)


def _could_be_kinds(sample: pd.Series) -> bool:
    """One number in every row only says that something happened."""
    if sample.nunique() == 1 and sample.str.isdecimal().all():
        return False
    are_few_words = sample.nunique() < 12 and not content.are_codes(sample)
    return are_few_words or content.variety(sample) <= 0.5


def _are_kinds(kinds: Sequence[str], name: str) -> bool:
    """Sales and refunds alone are an order's status."""
    meanings = [meaning_of_kind(kind) for kind in kinds]
    known = [meaning for meaning in meanings if meaning]
    if set(meanings) <= {Meaning.PURCHASE, Meaning.UNDONE, Meaning.UNPAID} or is_status_name(name):
        return False
    if re.fullmatch(_VAGUE_NAME, name):
        return Meaning.PURCHASE in known or 2 * len(known) > len(kinds)
    has_both = {Meaning.PURCHASE, Meaning.INTEREST} <= set(known)
    return len(known) >= 2 and (len(known) == len(kinds) or (has_both and len(kinds) < 12))


def judge_kinds(
    cells: pd.Series, is_record: pd.Series, table: Table, options: SourceOptions, account: Account
) -> Kinds:
    """Only the kinds of the rows in `is_record` have to be understood."""
    spellings = cells.unique()
    is_lower = all(kind == kind.lower() for kind in spellings)
    events = cells if is_lower else per_value(cells, lambda distinct: distinct.str.lower())
    counts = is_record.groupby(events).sum().sort_values(ascending=False, kind="stable")
    counts = counts[counts > 0]
    # The capitals in AddToCart show where its words start.
    meanings = {x.lower(): meaning_of_kind(x, table.format.meanings) for x in spellings}
    meanings = {kind: meanings[kind] for kind in counts.index}
    goal = options.goal or _as_before(options.settled.goal, meanings)
    if (marked := _marked_as_goal(table)) is not None:
        is_goal = events.isin([x.lower() for x in options.goal]) if options.goal else marked
        goal = goal or events[is_goal].unique().tolist()
        verdicts = {kind: GOAL if kind in goal else CONTEXT for kind in meanings}
    else:
        goal = [x.lower() for x in goal] or _purchases(meanings, table, options)
        verdicts = {x: _verdict(x, meaning, goal, options) for x, meaning in meanings.items()}
        is_goal = events.isin([kind for kind, verdict in verdicts.items() if verdict == GOAL])
    account.settled["goal"] = sorted({*account.settled.get("goal", []), *goal})
    account.notes += _notes(counts, verdicts, table, options)
    steps = dict.fromkeys(x for x in verdicts.values() if x not in (GOAL, CONTEXT))
    left_out = {step: events.isin([x for x in verdicts if verdicts[x] == step]) for step in steps}
    return Kinds(events=events, is_goal=is_goal, left_out=left_out)


def _as_before(goal: list[str], meanings: dict[str, Meaning | None]) -> list[str]:
    """If an earlier reading counted purchases, a new word for one counts too."""
    if goal and all(meaning_of_kind(kind) is Meaning.PURCHASE for kind in goal):
        return goal + [kind for kind, meaning in meanings.items() if meaning is Meaning.PURCHASE]
    return goal


def _marked_as_goal(table: Table) -> pd.Series | None:
    """Rows that this program has prepared carry their verdict."""
    place = table.place("is_goal")
    if place is None or not content.are_flags(table.sample(place)):
        return None
    table.consulted[place] = "is_goal"
    return table.matches(place, content.YES)


def _purchases(
    meanings: dict[str, Meaning | None], table: Table, options: SourceOptions
) -> list[str]:
    """The goal where none is set. Any doubt is the user's to settle."""
    goal = [kind for kind, meaning in meanings.items() if meaning is Meaning.PURCHASE]
    unknown = [kind for kind, meaning in meanings.items() if kind and meaning is None]
    if options.context is not None:
        unknown = []
    if not meanings or (goal and not unknown):
        return goal
    place = table.taken["event"][0]
    column = table.header[place]
    interest = [kind for kind, meaning in meanings.items() if meaning is Meaning.INTEREST]
    rarest = (unknown or interest or [*meanings])[-1:]
    if unknown:
        row = (table.cells[place].str.lower() == unknown[0]).idxmax()
        cause = f", row {row}: {column} has kinds of event that are not understood: {unknown[:12]}"
    else:
        cause = f": no kind of event in {column} means a purchase. It has {[*meanings][:12]}"
    raise UserError(
        f"{table.name}{cause}. List those that count as a success in dataset.goal, as in "
        f"{goal or rarest}. Other kinds that are not understood "
        "are then left out, unless dataset.context lists them among the signs of interest. If "
        f"{column} holds no kinds of event, set dataset.columns to {{event: []}}."
    )


def _verdict(kind: str, meaning: Meaning | None, goal: list[str], options: SourceOptions) -> str:
    if kind in goal:
        return GOAL
    if not kind:
        return BLANK
    if kind in [x.lower() for x in options.context or []]:
        return CONTEXT
    if meaning in (Meaning.UNDONE, Meaning.UNPAID) and options.keep_returns:
        return GOAL
    if meaning in (Meaning.PURCHASE, Meaning.INTEREST):
        return CONTEXT if options.context is None else Meaning.INTEREST.value
    return meaning.value if meaning else UNKNOWN


def _notes(
    counts: pd.Series, verdicts: dict[str, str], table: Table, options: SourceOptions
) -> list[str]:
    column = table.header[table.taken["event"][0]]
    said = [
        f"{kind[:40]!r} ({counts[kind]:,}) is {x if x in (GOAL, CONTEXT) else f'left out as {x}'}"
        for kind, x in list(verdicts.items())[: content.MOST_KINDS]
    ]
    notes = [f"{table.label}: the kinds of event in {column}: {'; '.join(said)}."]
    unknown = [kind for kind, verdict in verdicts.items() if verdict == UNKNOWN]
    if unknown and options.context is None:
        notes.append(
            f"Warning: {unknown[:12]} in {column} are not understood, and were left out. To keep "
            "a kind, list it in dataset.goal, or with the other signs of interest in "
            "dataset.context."
        )
    if absent := [kind for kind in options.goal or [] if kind.lower() not in verdicts]:
        notes.append(f"Warning: dataset.goal lists {absent}, which no row of {column} has.")
    return notes
