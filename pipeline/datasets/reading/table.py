"""A user's table as text, and the choice of a column for each role."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from more_itertools import chunked

from pipeline.datasets.columns import USES, Layout, plain_name
from pipeline.datasets.raw import Account
from pipeline.errors import UserError

HEADER_WITHIN = 30
# Each with its number in the file.
Rows = Iterable[tuple[int, Sequence[str]]]
Mapped = Mapping[str, Sequence[str]]


@dataclass
class Table:
    name: str
    label: str
    """The name without its folder, which holds in a clone too."""
    cells: pd.DataFrame
    """Under the header as written, indexed by the file's row numbers."""
    layout: Layout
    mapped: Mapped
    """The user's own names for roles."""
    taken: dict[str, list[int]] = field(default_factory=dict)
    consulted: dict[int, str] = field(default_factory=dict)
    """By position, the roles of further columns that were used. They stay free for others."""

    def __post_init__(self) -> None:
        self.header = [str(x).strip() for x in self.cells.columns]
        self._names = [*map(plain_name, self.header)]
        columns = {place: x.str.strip() for place, (_, x) in enumerate(self.cells.items())}
        cells = pd.DataFrame(columns, self.cells.index)
        self.cells = cells[(cells != "").any(axis=1)]

    def place(self, *names: str) -> int | None:
        """Of the first of these names that the header has."""
        found = (self._names.index(x) for x in map(plain_name, names) if x in self._names)
        return next(found, None)

    def named(self, names: str) -> list[pd.Series]:
        """The columns that have one of these plain names."""
        return [self.cells[n] for n, name in enumerate(self._names) if name in names.split()]

    def consult(self, role: str, names: str) -> list[pd.Series]:
        """As `named`, and the account will list them."""
        columns = self.named(names)
        self.consulted |= {int(str(cells.name)): role for cells in columns}
        return columns

    def candidates(self, role: str) -> dict[int, int]:
        """By position, with their ranks. A setting leaves only the column that it names."""
        if names := self.mapped.get(role):
            if (place := self.place(names[0])) is None:
                raise self.lacks(role, names[0])
            return {place: 0}
        others = {self.place(x) for names in self.mapped.values() for x in names}
        others |= {place for places in self.taken.values() for place in places}
        found = {n: x for n, x in self.layout.ranks(role, self.header).items() if n not in others}
        if not found and role in self.layout.required:
            raise self.lacks(role)
        return {n: rank for n, rank in found.items() if (self.cells[n] != "").any()} or found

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
        return examples(self.cells[place])

    def lacks(self, role: str, name: str | None = None) -> UserError:
        setting, columns = self.layout.setting("columns"), ", ".join(self.header)[:300] or "none"
        if name:
            return UserError(
                f"{self.name} has no column {name}, which is set for {role}; its columns are "
                f"{columns}. Mend it in dataset.columns or dataset.items_columns."
            )
        absent = [x for x in self.layout.required if not self.layout.ranks(x, self.header)]
        absent = [x for x in absent if x not in self.mapped] or [role]
        return UserError(
            f"{self.name} has no column for {' or '.join(absent)}; its columns are {columns}. "
            f"Name the column in {setting}, as in {{{role}: my_column}}. A file without a header "
            f"row needs {self.layout.setting('header')}."
        )

    def tell(self, account: Account) -> None:
        used = [(role, self.taken[role]) for role in self.layout.roles if role in self.taken]
        used += [(role, [place]) for place, role in self.consulted.items()]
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

    def is_header(self, id_columns: Sequence[pd.Series]) -> pd.Series:
        """Joined files repeat theirs, and a file may have one although a setting gives another."""
        roles = self.layout.required
        found = pd.Series(True, self.cells.index)
        for role, cells in zip(roles, id_columns, strict=True):
            own = self.header[self.taken[role][0]]
            found &= cells.str.lstrip("\ufeff").str.lower() == own.lower()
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


def as_cells(header: Sequence[str], rows: Rows, name: str) -> pd.DataFrame:
    width = len(header)

    def fitted(number: int, cells: Sequence[str]) -> Sequence[str]:
        if len(cells) == width:
            return cells
        if any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"{name}, row {number}: {len(cells)} cells under {width} column names. "
                "Put text that holds the separator in double quotation marks."
            )
        return [*cells[:width], *[""] * (width - len(cells))]

    chunks = [
        pd.DataFrame([fitted(*row) for row in chunk], [row[0] for row in chunk], dtype="str")
        for chunk in chunked(rows, 100_000)
    ]
    frame = pd.concat(chunks) if chunks else pd.DataFrame(columns=range(width), dtype="str")
    return frame.set_axis(header, axis=1)
