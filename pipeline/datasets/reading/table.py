"""A user's table as text, and the choice of a column for each role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field

import pandas as pd

from pipeline.datasets.accounts import Account
from pipeline.datasets.columns import INTERACTIONS, USES, Layout, plain_name, words
from pipeline.datasets.reading.cells import Cells
from pipeline.datasets.reading.formats import known_formats
from pipeline.datasets.reading.formats.base import Format, has_marks
from pipeline.datasets.values import ABSENT
from pipeline.messages.errors import UserError

_SIMILAR_RANK = 20
_KNOWN_BY_NAME = ("user_id", "item_id", "order_id", "event")
_NOT_FOR_UPDATES = ("split", "listed")
Mapped = Mapping[str, Sequence[str]]


@dataclass
class Table:
    name: str
    label: str
    """The name without its folder, which holds in a clone too."""
    written: InitVar[pd.DataFrame]
    """Under the header as written, indexed by the file's row numbers."""
    layout: Layout
    mapped: Mapped
    """The user's own names for roles."""
    remembered: Mapped = field(default_factory=dict)
    """The names that an earlier reading chose. They count where this table has them."""
    taken: dict[str, list[int]] = field(default_factory=dict)
    consulted: dict[int, str] = field(default_factory=dict)
    """By position, the roles of further columns that were used. They stay free for others."""
    part: str | None = None
    """Of a split, if the table is one of its files."""
    format: Format = field(default_factory=Format)

    def __post_init__(self, written: pd.DataFrame) -> None:
        self.header = [str(x).strip() for x in written.columns]
        self._names = [*map(plain_name, self.header)]
        self.cells = Cells(written)
        if not self.has_format:
            fitting = (
                x
                for x in known_formats()
                if has_marks(self.header, x.log_marks if self.is_log else x.product_marks)
            )
            self.format = next(fitting, self.format)

    def __contains__(self, name: str) -> bool:
        return self.place(name) is not None

    def __getitem__(self, name: str) -> pd.Series:
        """For its format."""
        if (place := self.place(name)) is None:
            raise UserError(f"{self.name} has no column {name}, which {self.format.name} needs.")
        self.consulted[place] = "format"
        return self.cells[place].reset_index(drop=True)

    @property
    def is_log(self) -> bool:
        return self.layout is INTERACTIONS

    @property
    def has_format(self) -> bool:
        return type(self.format) is not Format

    def declared(self, role: str) -> list[int]:
        """The filled columns that its format gives this role."""
        names = (self.format.columns if self.is_log else self.format.items_columns).get(role, ())
        return [n for n in map(self.place, names) if n is not None and self.filled(n)]

    @property
    def has_no_header(self) -> bool:
        """Whether its names look like a first row of data."""
        return any(name[:1].isdigit() or "@" in name for name in self.header)

    def place(self, *names: str) -> int | None:
        """Of the first of these names that the header has."""
        for name in names:
            if name in self.header:  # "Item #" and "Item" have one plain name.
                return self.header.index(name)
            if plain_name(name) in self._names:
                return self._names.index(plain_name(name))
        return None

    def free(self) -> list[int]:
        """The columns that no role has taken, and that no setting names."""
        others = {self.place(x) for names in self.mapped.values() for x in names}
        others |= {place for places in self.taken.values() for place in places}
        return [place for place in range(len(self.header)) if place not in others]

    def head(self, place: int) -> pd.Series:
        """The column in a sample of the rows, which is the same for all columns."""
        return self.cells.sample[place]

    def sample(self, place: int) -> pd.Series:
        """The filled cells of that sample."""
        cells = self.head(place)
        return cells[~cells.str.lower().isin(ABSENT - {"na"})]

    def filled(self, place: int) -> float:
        """The share of its cells. It is 0 only if the whole column is empty."""
        if share := len(self.sample(place)) / max(1, len(self.cells.sample)):
            return share
        return self.cells.where(place, lambda cells: cells != "").sum() / max(1, len(self.cells))

    def matches(self, place: int, pattern: str) -> pd.Series:
        return self.cells.where(place, lambda cells: cells.str.fullmatch(pattern, case=False))

    def called(self, names: str) -> list[int]:
        """The columns that have one of these plain names."""
        return [n for n, x in enumerate(self.header) if plain_name(words(x)) in names.split()]

    def consult(self, role: str, found: Sequence[int]) -> list[int]:
        """The columns that a setting names, or else these. The account will list them."""
        if role in self.mapped:
            places = list(self.candidates(role))
        else:
            earlier = (self.place(name) for name in self.remembered.get(role, ()))
            places = sorted({*found, *(place for place in earlier if place is not None)})
        self.consulted |= dict.fromkeys(places, role)
        return places

    def is_decided(self, role: str) -> bool:
        """Whether a setting or an earlier reading leaves no choice."""
        return role in self.mapped or self._remembered(role) is not None

    def _remembered(self, role: str) -> int | None:
        place = self.place(*self.remembered.get(role, ())[:1])
        return place if place in self.free() else None

    def candidates(self, role: str) -> dict[int, int]:
        """By position, with the ranks of their names. A setting leaves only the one it names."""
        if (names := self.mapped.get(role)) is not None:
            if not names:
                return {}
            if (place := self.place(names[0])) is None:
                raise self.lacks(role, names[0])
            return {place: 0}
        if (place := self._remembered(role)) is not None:
            return {place: 0}
        free = self.free()
        if declared := [place for place in self.declared(role) if place in free]:
            return {declared[0]: 0}
        found = {n: x for n, x in self.layout.ranks(role, self.header).items() if n in free}
        for place in free if role in _KNOWN_BY_NAME else []:
            if self.layout.resembles(role, self.header[place]):
                found.setdefault(place, _SIMILAR_RANK)
        return {n: rank for n, rank in found.items() if self.filled(n)} or found

    def choose(
        self,
        role: str,
        among: Mapping[int, int] | None = None,
        meaning: Callable[[pd.Series], pd.Series] = lambda cells: cells,
    ) -> pd.Series | None:
        """Columns of one rank must mean the same, or the user has to decide."""
        if not (ranks := self.candidates(role) if among is None else among):
            return None
        first, *rivals = [place for place, rank in ranks.items() if rank == min(ranks.values())]
        for rival in rivals:
            if not meaning(self.cells[first]).equals(meaning(self.cells[rival])):
                a, b = (f"{self.header[n]} ({self.examples(n)})" for n in (first, rival))
                raise UserError(
                    f"{self.name}: both {a} and {b} could be {role}. Name one in "
                    f"{self.layout.setting('columns')}, as in {{{role}: {self.header[first]}}}."
                )
        self.taken[role] = [first]
        return self.cells[first].rename(role)

    def examples(self, place: int) -> str:
        return examples(self.head(place))

    def lacks(self, role: str, name: str | None = None) -> UserError:
        setting = self.layout.setting("columns")
        columns = ", ".join(self.header)[:300] or "none"
        if name:
            return UserError(
                f"{self.name} has no column {name}, which is set for {role}; its columns are "
                f"{columns}. Mend it in dataset.columns or dataset.items_columns."
            )
        absent = [x for x in self.layout.required if x not in {*self.mapped, *self.taken}]
        absent = [x for x in absent if not self.candidates(x)] or [role]
        role = absent[0]
        return UserError(
            f"{self.name} has no column for {' or '.join(absent)}; its columns are {columns}. "
            f"Name the column in {setting}, as in {{{role}: my_column}}. A file without a header "
            f"row needs {self.layout.setting('header')}."
        )

    def tell(self, account: Account) -> None:
        used = [(role, self.taken[role]) for role in self.layout.roles if role in self.taken]
        taken = {place for places in self.taken.values() for place in places}
        used += [
            (role, [place])
            for place, role in self.consulted.items()
            if role != "format" or place not in taken
        ]
        read: dict[str, list[str]] = {}
        for role, places in used:
            if role in self.layout.settable:
                read.setdefault(role, []).extend(self.header[place] for place in places)
        self._require_as_before(read)
        account.settled[f"{self.layout.prefix}columns"] = read
        account.roles += [
            {
                "table": self.label,
                "role": role,
                "column": " + ".join(self.header[n] for n in places),
                "examples": " + ".join(map(self.examples, places)),
                "use": USES[role],
            }
            for role, places in used
        ]

    def _require_as_before(self, read: Mapped) -> None:
        """A role's own name may stand for any other, and the other way round."""
        for role, names in self.remembered.items():
            is_own_name = role in read and role in (*names, *read[role])
            if role in self.mapped or role in _NOT_FOR_UPDATES or is_own_name:
                continue
            if gone := [name for name in names if self.place(name) is None]:
                raise UserError(
                    f"{self.name} has no column {gone[0]}, which the model read as {role}, so its "
                    "rows could change their meaning. Give the column its name back, or name the "
                    f"new one in {self.layout.setting('columns')}, as in {{{role}: my_column}}. If "
                    f"it is gone for good, write {{{role}: []}}."
                )

    def is_header(self, id_columns: Sequence[pd.Series]) -> pd.Series:
        """Joined files repeat theirs, and a file may have one although a setting gives another."""
        roles = self.layout.required
        found = pd.Series(True, self.cells.index)
        for role, cells in zip(roles, id_columns, strict=True):
            own = self.header[self.taken[role][0]]
            spellings = pd.Series(cells.unique())
            is_own = spellings.str.lstrip("\ufeff").str.lower() == own.lower()
            found &= cells.isin(spellings[is_own])
        if len(found) and all(
            self.layout.ranks(role, [cells.iloc[0]])
            for role, cells in zip(roles, id_columns, strict=True)
        ):
            found.iloc[0] = True
        return found


def examples(cells: pd.Series) -> str:
    first = cells.head(1000)
    shown = [f"{x[:24]}…" if len(x) > 24 else x for x in first[first != ""].unique()[:3]]
    return ", ".join(map(repr, shown))
