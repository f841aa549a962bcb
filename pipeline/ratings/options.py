"""The `ratings` section of params.yaml."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pipeline.datasets.options import SourceOptions
from pipeline.ratings.algorithms import ALGORITHMS, GROUPS
from pipeline.settings import Settings


class RatingOptions(Settings):
    algorithms: list[str] = Field(default_factory=list)
    """Such as [mean, auto, surprise]. `receval algorithms` lists them."""
    budget_seconds: float = Field(300, ge=1)
    """The search time of each automated algorithm."""
    time_limit_seconds: float | None = Field(None, gt=0)
    """A longer run fails. By default twice the budget, plus 120."""
    memory_limit_gigabytes: float | None = Field(None, gt=0)
    """By default three quarters of the machine's."""
    seed: int = Field(4202021, ge=0, lt=2**31)
    """For the split and the algorithms."""
    split: Literal["random", "temporal"] = "random"
    """random, or temporal to hold out the latest quarter."""
    folds: int = Field(1, ge=1, le=100)
    """1 holds out a random quarter, and more cross-validate."""
    rows: Literal["file", "study"] = "file"
    """file, or study for the order and the rows of the study's own splits."""
    drop_repeats: bool = False
    """true keeps only the first row of each user and item."""
    features: bool = True
    """auto uses the items' vectors, once `dvc repro` has made some."""
    more_datasets: list[SourceOptions] = Field(default_factory=list)
    """As in [ml-1m, {name: yelp, source: yelp}]."""
    interpreters: dict[str, str] = Field(default_factory=dict)
    """Another Python for an algorithm or group, as in {lenskit: envs/lenskit/bin/python}."""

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
