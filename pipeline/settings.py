"""The strict base of every typed setting."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pipeline.errors import UserError

Device = Literal["auto", "cpu", "cuda", "mps"]
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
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

    def part(self, kind: type[S]) -> S:
        """The fields that `kind` has, as a `kind`."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))
