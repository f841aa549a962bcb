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
from pipeline.settings.marks import ENCODE, FIRST, FIT, OPEN

COMPRESSED = (".gz", ".bz2", ".xz")

Role = Literal[
    "user_id", "item_id", "rating", "timestamp", "split", "event", "order_id",
    "quantity", "status", "cancelled", "response",
    "title", "description", "image", "audio", "listed", "on_sale",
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

    format: str | None = None
    columns: dict[str, list[str]] = Field(default_factory=dict)
    items_columns: dict[str, list[str]] = Field(default_factory=dict)
    items_from_orders: bool = False
    details: list[str] = Field(default_factory=list)
    """The further columns of the orders that were shown to be the products'."""
    fees: list[str] = Field(default_factory=list)
    day_first: bool | None = None
    zones: Literal["no", "yes", "some"] = "no"
    """Whether times were written with a zone."""
    goal: list[str] = Field(default_factory=list)


class SourceOptions(Settings):
    name: Annotated[str, FIRST] = "demo"
    """demo (synthetic), local for your own tables, or a public dataset such as baby."""
    interactions: Annotated[str | None, FIRST] = None
    """For local: a table with user_id and item_id, or another tool's folder."""
    items: Annotated[str | None, FIRST] = None
    """For local: a table with item_id, title, description, image, audio."""
    source: str | list[str] | None = None
    """For public datasets: a folder with their files, or other addresses to try in turn."""
    columns: Annotated[dict[Role, Names], FIRST, ENCODE, FIT] = Field(default_factory=dict)
    """For local: other column names, as in {user_id: shopper}."""
    header: list[str] | None = None
    """For local: the columns of a file without a header, as in [user, item]."""
    encoding: str | None = None
    """For local: the text encoding of both tables, if it is not UTF-8."""
    sheet: Annotated[Names, OPEN] = Field(default_factory=list)
    """For local: the workbook's sheet, or a list of sheets."""
    items_columns: Annotated[dict[Role, Names], ENCODE, FIT] = Field(default_factory=dict)
    """Like columns, for the items alone."""
    items_header: list[str] | None = None
    """Like header, for the items."""
    items_encoding: str | None = None
    """Like encoding, for the items alone."""
    items_sheet: Annotated[Names, OPEN] = Field(default_factory=list)
    """Like sheet, for the items."""
    date_format: Annotated[str | None, FIT] = None
    """For local: such as '%d/%m/%Y', where 01/02/2024 could be either month."""
    guests: Annotated[Names | None, FIT] = None
    """For local: user ids that are nobody's. By default guest, null and the like."""
    keep_returns: Annotated[bool, OPEN, FIT] = False
    """For local: true counts returns, and cancelled or unpaid orders, as purchases."""
    goal: Annotated[Names | None, FIT] = None
    """For local: the kinds of event that are a success. By default the purchases."""
    context: Annotated[Names | None, FIT] = None
    """For local: the other kinds that stay. By default views, baskets and the like."""
    exclude_items: Annotated[Names, ENCODE, FIT] = Field(default_factory=list)
    """For local: further ids that are no products, such as [GIFTWRAP]."""
    keep_fees: Annotated[bool, FIT] = False
    """For local: true counts postage and fees as products."""

    @property
    def settled(self) -> Settled:
        return Settled()

    @property
    def reading(self) -> dict[str, Any]:
        """The keys that say how to read a table, and not where it lies."""
        places = {"name", "interactions", "items", "source"}
        return self.part(SourceOptions).model_dump(exclude=places, exclude_defaults=True)

    def table(self, prefix: str) -> TableOptions:
        """The interactions' settings, or with the prefix `items_` the items'."""
        roles = (ITEMS if prefix else INTERACTIONS).settable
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
        """A timestamp may name the date and the time of day. [] says that there is no column."""
        for role, names in given.items():
            fewest = 1 if role in INTERACTIONS.required else 0
            most = 2 if role == "timestamp" else 1
            if not fewest <= len(names) <= most:
                raise ValueError(f"{role} takes one column, and timestamp one or two")
            if info.field_name == "items_columns" and role not in ITEMS.settable:
                raise ValueError(f"items have no {role}. Valid: {', '.join(ITEMS.settable)}")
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
        if len(self.places) > 1 and not all(map(is_url, self.places)):
            raise ValueError("source takes one folder, or a list of addresses")
        if self.name in COPIES and not self.folder:
            raise ValueError(f"{self.name} needs dataset.source, the folder of your own copy")
        return self

    @property
    def places(self) -> list[str]:
        return list(always_iterable(self.source))

    @property
    def folder(self) -> str | None:
        """The source, unless it is to be downloaded."""
        return next((x for x in self.places[:1] if not is_url(x)), None)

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
    min_interactions: Annotated[int, FIRST, OPEN, FIT] = Field(5, ge=0)
    """Users and items with fewer rows are dropped. Under auto, none are."""
    min_rating: Annotated[float | None, FIT] = None
    """Rows that are rated lower are dropped. By default only those rated below 0."""
    missing: Annotated[Literal["drop", "impute", "neighbours"], FIRST, OPEN, FIT] = "drop"
    """Items without picture or text: drop, impute as auto does, or neighbours."""
    strip_html: Annotated[bool, OPEN, ENCODE, FIT] = True
    """Tags and entities in titles and text are resolved."""
    text_fields: Annotated[list[str] | None, ENCODE] = Field(None, min_length=1)
    """Such as [title, description]. By default the description, else the title."""
    keep_untaken: Annotated[bool, OPEN, FIT] = False
    """true keeps the items that nobody has taken. Under auto, the data decides."""
    keep_repeats: Annotated[bool, FIRST, OPEN, FIT] = False
    """true lets an item be taken, and recommended, again. auto keeps frequent repeats."""
    drop_nan_substrings: Annotated[bool, OPEN] = False
    """The paper's faulty filter, which also drops "maintenance" and "Nancy"."""


class DownloadOptions(Settings):
    workers: int = Field(16, ge=1, le=256)
    """Connections at once."""
    timeout_seconds: float = Field(20, gt=0)
    """The longest silence. A whole attempt at a picture may take three times that."""
    retries: int = Field(4, ge=0)
    """Further attempts while a host gives nothing. A rate limit is waited out."""
    max_image_megabytes: float = Field(50, gt=0)
    """A larger picture is refused."""
    max_audio_megabytes: float = Field(200, gt=0)
    """A larger sound is refused."""
    max_file_gigabytes: float = Field(50, gt=0)
    """A larger dataset file is refused."""
    allow_private_addresses: bool = False
    """true lets the data name pictures and sounds on your own network."""
    skip_unreachable: bool = False
    """true counts a picture as missing if its host does not answer."""
    max_failure_share: float = Field(0.2, ge=0, le=1)
    """The run stops if more of the pictures fail."""


class SplitOptions(Settings):
    method: Annotated[
        Literal["paper", "mmrec", "temporal", "leave_one_out", "cold_items", "given"], OPEN, FIT
    ] = "paper"
    """paper, mmrec, temporal, leave_one_out, cold_items or given. auto chooses one."""
    seed: Annotated[int, FIT] = Field(42, ge=0, lt=2**32)
    """For the random splits."""
    validation_share: Annotated[float, FIT] = Field(0.1, gt=0, lt=0.5)
    """Of the rows for temporal, and of the items for cold_items."""
    test_share: float = Field(0.2, gt=0, lt=0.5)
    """Like validation_share, for the test part."""
    validation_from: Moment | None = None
    """For temporal: a date in quotes, such as '2024-10-01', in place of the share."""
    test_from: Moment | None = None
    """Like validation_from, for the test part."""
    windows: Annotated[int, OPEN] = Field(1, ge=1, le=50)
    """For temporal: how many test periods."""
    catch_up: Annotated[bool, OPEN] = True
    """For temporal: fit again with the validation rows, before the test."""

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
