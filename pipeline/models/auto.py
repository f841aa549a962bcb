"""Auto: search models and settings within a time budget, then blend the best on validation."""

from typing import Any

from pydantic import Field

from pipeline.models.common.base import Model
from pipeline.models.common.mixture import Term
from pipeline.settings import Settings


class Member(Settings):
    settings: dict[str, Any]
    epochs: int


class AutoConfig(Settings):
    seconds: float = Field(120, gt=0)
    """The budget. tuning.seconds sets it too."""
    members: dict[str, Member] | None = Field(None, min_length=1)
    """The chosen models. Searched unless given."""
    terms: dict[str, Term] | None = None
    """Their weights and exponents, where there are several."""


class Auto(Model):
    """It runs other models' training, so its search lives in `pipeline.training.auto`."""

    config: AutoConfig
    uses_content = True
    needs_content = False
