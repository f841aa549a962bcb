"""The `ratings` section of params.yaml."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pipeline.datasets.options import SourceOptions
from pipeline.ratings.algorithms import ALGORITHMS, GROUPS
from pipeline.settings import Settings


class RatingOptions(Settings):
    algorithms: list[str] = Field(default_factory=list)
    budget_seconds: float = Field(300, ge=1)
    time_limit_seconds: float | None = Field(None, gt=0)
    memory_limit_gigabytes: float | None = Field(None, gt=0)
    seed: int = Field(4202021, ge=0, lt=2**31)
    split: Literal["random", "temporal"] = "random"
    folds: int = Field(1, ge=1, le=100)
    rows: Literal["file", "study"] = "file"
    drop_repeats: bool = False
    features: bool = True
    more_datasets: list[SourceOptions] = Field(default_factory=list)
    interpreters: dict[str, str] = Field(default_factory=dict)

    @field_validator("algorithms")
    @classmethod
    def _expanded(cls, given: list[str]) -> list[str]:
        _require_known(given)
        return list(dict.fromkeys(name for x in given for name in GROUPS.get(x, [x])))

    @field_validator("interpreters")
    @classmethod
    def _by_algorithm(cls, given: dict[str, str]) -> dict[str, str]:
        """An algorithm's own entry wins over its group's."""
        _require_known(list(given))
        wide_first = sorted(given, key=lambda x: -len(GROUPS.get(x, [x])))
        return {name: given[x] for x in wide_first for name in GROUPS.get(x, [x])}

    @field_validator("more_datasets", mode="before")
    @classmethod
    def _names_suffice(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [{"name": x} if isinstance(x, str) else x for x in given]

    @model_validator(mode="after")
    def _one_future(self) -> Self:
        if self.split == "temporal" and self.folds > 1:
            raise ValueError("a temporal split has one fold. Set folds to 1, or split to random")
        return self

    @property
    def time_limit(self) -> float:
        """Searches overrun their budgets, and then fit and predict."""
        return self.time_limit_seconds or 2 * self.budget_seconds + 120


def _require_known(names: list[str]) -> None:
    for name in names:
        if name not in ALGORITHMS and name not in GROUPS:
            valid = ", ".join([*GROUPS, *ALGORITHMS])
            raise ValueError(f"unknown algorithm {name!r}. Valid: {valid}")
