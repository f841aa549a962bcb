"""The strict base of every typed setting."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pipeline.messages.errors import UserError

Device = Literal["auto", "cpu", "cuda", "mps"]
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    # A stage imports far more of these classes than it uses, and never shows their descriptions.
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings="DVC_STAGE" not in os.environ,
    )

    space: ClassVar["Space"] = {}
    """For a model's settings: what tuning tries."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields and cls.model_config.get("extra") != "allow":
                    valid = ", ".join(cls.model_fields) or "none"
                    raise ValueError(f"unknown key {key!r}. Valid keys: {valid}")
            # Null leaves a key at its default.
            return {key: value for key, value in given.items() if value is not None}
        return given

    @classmethod
    def parse(cls, given: Any, where: str = "") -> Self:
        """Validate, reporting each fault under its dotted key, which starts at `where`."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            lines = []
            for fault in error.errors():
                key = ".".join(str(part) for part in (where, *fault["loc"]) if part != "")
                message = fault["msg"].removeprefix("Value error, ")
                if fault["type"] not in ("value_error", "missing"):
                    message += f", not {fault['input']!r}"
                lines.append(f"{key}: {message}" if key else message)
            raise UserError("\n".join(lines)) from None

    def summary(self, keys: set[str] | None = None) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.model_dump(include=keys).items())

    def part(self, kind: type[S]) -> S:
        """The fields that `kind` has, as a `kind`."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))


class Range(Settings):
    """Whole numbers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must lie below high, and above 0 on a log scale")
        return self

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def grid(self) -> list[float]:
        """The ends and the middle."""
        middle = (self.low * self.high) ** 0.5 if self.log else (self.low + self.high) / 2
        return sorted({self.low, round(middle) if self.is_whole else middle, self.high})

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}{', log' if self.log else ''}"


def log_range(low: float, high: float) -> Range:
    return Range(low=low, high=high, log=True)


Space = dict[str, Annotated[list[str | bool | int | float], Field(min_length=1)] | Range]
