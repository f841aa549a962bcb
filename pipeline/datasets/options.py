"""The settings of sources, filters, picture downloads and splits."""

import codecs
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from more_itertools import always_iterable
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from pipeline.datasets.columns import INTERACTIONS, ITEMS
from pipeline.datasets.names import AMAZON_EDITIONS, COPIES, SOURCES
from pipeline.settings import Settings

COMPRESSED = (".gz", ".bz2", ".xz")

Role = Literal[
    "user_id", "item_id", "rating", "timestamp", "split", "event", "order_id",
    "title", "description", "image", "audio",
]  # fmt: skip

# One may stand without brackets, and YAML reads a sheet called 2024 as a number.
Names = Annotated[list[str], BeforeValidator(lambda x: [*map(str, always_iterable(x))])]


def _in_utc(given: object) -> datetime:
    """YAML gives a date or a text. Without a zone it is in UTC, like the log's times."""
    try:
        moment = datetime.fromisoformat(str(given))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{given!r} is not a date. Write it as in '2024-11-30' or '2024-11-30 18:00'"
        ) from None


Moment = Annotated[datetime, BeforeValidator(_in_utc)]


class TableOptions(NamedTuple):
    columns: dict[str, list[str]]
    header: list[str] | None
    encoding: str | None
    sheets: list[str]
    remembered: dict[str, list[str]]


class Settled(Settings):
    """What a reading found out from its tables. A later, smaller table may not show it."""

    columns: dict[str, list[str]] = Field(default_factory=dict)
    items_columns: dict[str, list[str]] = Field(default_factory=dict)
    items_from_orders: bool = False
    day_first: bool | None = None
    goal: list[str] = Field(default_factory=list)


class SourceOptions(Settings):
    name: str = "demo"
    interactions: str | None = None
    items: str | None = None
    source: str | None = None
    """The address or folder that holds a public dataset's files, if not its makers' own."""
    columns: dict[Role, Names] = Field(default_factory=dict)
    """For both tables. A timestamp may name two: the date, and the time of day. [] is none."""
    header: list[str] | None = None
    """The column names of an interactions file that has no header row."""
    encoding: str | None = None
    """For both tables."""
    sheet: Names = Field(default_factory=list)
    items_columns: dict[Role, Names] = Field(default_factory=dict)
    items_header: list[str] | None = None
    items_encoding: str | None = None
    items_sheet: Names = Field(default_factory=list)
    date_format: str | None = None
    guests: Names | None = None
    """The user ids that stand for nobody in particular, in place of the usual ones."""
    keep_returns: bool = False
    goal: Names | None = None
    """The kinds of event that count as a success. By default, those that mean a purchase."""
    context: Names | None = None
    """The other kinds that stay in the log. By default, those that are known to show interest."""
    exclude_items: Names = Field(default_factory=list)
    """Ids that are no products, such as postage."""

    @property
    def settled(self) -> Settled:
        return Settled()

    def table(self, prefix: str) -> TableOptions:
        """The interactions' settings, or with the prefix `items_` the items'."""
        roles = (ITEMS if prefix else INTERACTIONS).roles
        columns = {str(role): names for role, names in self.columns.items() if role in roles}
        if not prefix:
            return TableOptions(
                columns, self.header, self.encoding, self.sheet, self.settled.columns
            )
        columns |= {str(role): names for role, names in self.items_columns.items()}
        encoding = self.items_encoding or self.encoding
        remembered = {} if self.settled.items_from_orders else self.settled.items_columns
        return TableOptions(columns, self.items_header, encoding, self.items_sheet, remembered)

    @field_validator("columns", "items_columns")
    @classmethod
    def _one_column_each(cls, given: dict[Role, list[str]], info: ValidationInfo) -> Any:
        for role, names in given.items():
            fewest = 1 if role in INTERACTIONS.required else 0
            most = 2 if role == "timestamp" else 1
            if not fewest <= len(names) <= most:
                raise ValueError(f"{role} takes one column, and timestamp one or two")
            if info.field_name == "items_columns" and role not in ITEMS.roles:
                raise ValueError(f"items have no {role}. Valid: {', '.join(ITEMS.roles)}")
        return given

    @field_validator("name")
    @classmethod
    def _known_name(cls, name: str) -> str:
        family, _, category = name.partition("/")
        has_category = bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", category))
        if not (has_category if family in AMAZON_EDITIONS else name in SOURCES):
            valid = [x for x in SOURCES.entries() if x not in AMAZON_EDITIONS]
            raise ValueError(
                f"unknown dataset {name!r}. Valid: {', '.join(valid)}, or a category of Amazon "
                "2014, 2018 or 2023, as in amazon2023/Gift_Cards"
            )
        return name

    @field_validator("encoding", "items_encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}. Try utf-8, utf-16, cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _files_are_named(self) -> Self:
        if self.name == "local" and not self.interactions:
            raise ValueError("a local dataset needs dataset.interactions, the path of its table")
        if self.name in COPIES and (not self.source or is_url(self.source)):
            raise ValueError(f"{self.name} needs dataset.source, the folder of your own copy")
        return self

    @property
    def family(self) -> str:
        """The name without a category."""
        return self.name.partition("/")[0]


class LaterSourceOptions(SourceOptions):
    """For tables that come after a model's own. What those settled serves where it applies."""

    earlier: Settled = Field(default_factory=Settled)

    @property
    def settled(self) -> Settled:
        return self.earlier


class FilterOptions(Settings):
    min_interactions: int = Field(5, ge=0)
    min_rating: float | None = None
    missing: Literal["drop", "impute"] = "drop"
    strip_html: bool = True
    text_fields: list[str] | None = Field(None, min_length=1)
    """Columns joined into an item's text. By default its description, or else its title."""
    keep_untaken: bool = False
    """Keep the items of the items table that nobody has taken, so that models can list them."""
    keep_repeats: bool = False
    """Count each time that a user takes an item, and let it be recommended to them again."""
    drop_nan_substrings: bool = False
    """The paper's faulty filter, which also drops "maintenance" and "Nancy"."""


class DownloadOptions(Settings):
    workers: int = Field(16, ge=1, le=256)
    timeout_seconds: float = Field(20, gt=0)
    retries: int = Field(4, ge=0)
    max_image_megabytes: float = Field(50, gt=0)
    max_audio_megabytes: float = Field(200, gt=0)
    max_file_gigabytes: float = Field(50, gt=0)
    allow_private_addresses: bool = False
    """For pictures and sounds: their addresses come from the data, and so are not trusted."""
    max_failure_share: float = Field(0.2, ge=0, le=1)


class SplitOptions(Settings):
    method: Literal["paper", "mmrec", "temporal", "leave_one_out", "cold_items", "given"] = "paper"
    seed: int = Field(42, ge=0, lt=2**32)
    validation_share: float = Field(0.1, gt=0, lt=0.5)
    test_share: float = Field(0.2, gt=0, lt=0.5)
    """Both are shares of the rows for `temporal`, and of the items for `cold_items`."""
    validation_from: Moment | None = None
    test_from: Moment | None = None
    """Under `temporal`, each takes the place of its part's share."""
    windows: int = Field(1, ge=1, le=50)
    """Into how many periods `temporal` divides the test rows."""
    catch_up: bool = True
    """Under `temporal`, fit again on the validation rows too, before the test."""

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.validation_from and self.test_from and self.validation_from >= self.test_from:
            raise ValueError("validation_from must lie before test_from")
        if self.windows > 1 and not self.catch_up:
            raise ValueError("windows needs the method temporal, with catch_up")
        # A method that is left open may still become temporal. `Params` knows whether it can.
        if "method" in self.model_fields_set:
            self.require_suitable_method()
        return self

    def require_suitable_method(self) -> None:
        if self.temporal_keys and self.method != "temporal":
            raise ValueError(
                f"{self.temporal_keys[0]} needs the method temporal, not {self.method}. Set "
                f"split.method to temporal, or leave split.{self.temporal_keys[0]} out"
            )

    @property
    def dates(self) -> dict[str, datetime]:
        """Those that are set, by key."""
        both = {"validation_from": self.validation_from, "test_from": self.test_from}
        return {key: moment for key, moment in both.items() if moment}

    @property
    def temporal_keys(self) -> list[str]:
        """The keys in use that no other method has."""
        return [*self.dates, "windows"] if self.windows > 1 else [*self.dates]

    @property
    def is_by_time(self) -> bool:
        return self.method in ("temporal", "leave_one_out")

    @property
    def allows_repeats(self) -> bool:
        """Under the others, a repeat could be tested before its first purchase."""
        return self.is_by_time or self.method == "given"

    @property
    def catches_up(self) -> bool:
        return self.method == "leave_one_out" or (self.is_by_time and self.catch_up)


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", location) is not None


READING_FILTERS = {"min_rating", "strip_html"}


def reading_keys(source: SourceOptions, filters: FilterOptions) -> dict[str, Any]:
    """The keys that say how to read a table, and not where it lies."""
    places = {"name", "interactions", "items", "source"}
    layout = source.part(SourceOptions).model_dump(exclude=places, exclude_defaults=True)
    return layout | filters.model_dump(include=READING_FILTERS)
