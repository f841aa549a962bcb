"""What one cell of a study runs, and the name under which its result is found again."""

import re
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.utils.hydra import apply_overrides

from pipeline.messages.errors import NoContentError, UserError
from pipeline.models import model_class
from pipeline.project.config import PARAMS, Params, load_params
from pipeline.project.decisions import Resolution, models_needing_content
from pipeline.project.params_file import new_params
from pipeline.project.recipes import encoding_of, recipe_of
from pipeline.project.stages.check import checked_plans
from pipeline.project.stages.planning import Plans
from pipeline.project.stages.resolving import resolve
from pipeline.store.files import digest
from pipeline.studies.grid import Cell, Overrides, spelling

_GUESTS = "dataset.guests"


class Setup:
    """The workspace's params.yaml with some keys changed."""

    def __init__(self, settings: Overrides) -> None:
        self.settings = settings

    @property
    def overrides(self) -> list[str]:
        """params.yaml need not have a key yet, and its validation refuses a mistyped one."""
        return [
            f"{key}={value}" if key.startswith(("+", "~")) else f"++{key}={value}"
            for key, value in self.settings.items()
        ]

    @cached_property
    def written(self) -> Params:
        with tempfile.TemporaryDirectory() as folder:
            changed = Path(folder) / PARAMS.name
            changed.write_bytes(PARAMS.read_bytes() if PARAMS.exists() else new_params().encode())
            try:
                apply_overrides(changed, self.overrides)
                return load_params(changed)
            except (DvcException, UserError) as error:
                said = f"{error} {error.__cause__ or ''}"
                raise UserError(said.replace(f"{folder}/", "").strip()) from None

    @cached_property
    def resolution(self) -> Resolution:
        return resolve(self.written)

    @cached_property
    def plans(self) -> Plans:
        return checked_plans(self.written, self.resolution)

    def name(self, cell: Cell) -> str:
        """It ends in a digest of all plans: settings, code and local data, but no commit."""
        words = re.findall(r"[A-Za-z0-9_]+", " ".join(cell.labels.values()))
        if _GUESTS in cell.settings:
            words = []
        return f"{'-'.join(['sweep', *words])[:80]}-{digest(self.plans)[:8]}"

    def able(self, varied: Iterable[str]) -> "tuple[Setup | None, str]":
        """With only the models that can run, if any can, and the reason why the others cannot."""
        try:
            # Under an encoder that the axis names and the data skips, a result would mislead.
            for key in self.resolution.skipped_extractors.keys() & set(varied):
                raise NoContentError(self.resolution.skipped_extractors[key])
            if self.resolution.params.used_modalities:
                _ = self.plans
                return self, ""
            unable = models_needing_content(self.written)
            cause = "They need item features, and the cell has none."
        except NoContentError as error:
            unable = [x for x in self.written.models if model_class(x).uses_content]
            cause = str(error)
        params = self.written
        others = [name for name in params.models if name not in unable]
        without = {f"extractor.{m}": "none" for m in params.used_modalities}
        fewer = Setup(self.settings | without | {"models": spelling(others)})
        reason = f"No result for {', '.join(unable)}. {cause}" if unable else ""
        if not unable and not without:
            return self, ""
        return (fewer if others else None), reason

    def fits(self) -> set[str]:
        """A digest of what each model is fitted on. It reads no public dataset and no weights."""
        params = self.resolution.params
        data = params.model_dump(mode="json", include={"dataset", "split", "seeds", "protocol"})
        encodings = [
            encoding_of(params, modality, name).model_dump()
            for modality in params.used_modalities
            for name in params.field(modality)
        ]
        found = set()
        for name in params.models:
            recipe = recipe_of(params, name).model_dump(mode="json", exclude={"content"})
            kind = model_class(name)
            content = [encodings, params.content.model_dump()] if kind.uses_content else None
            if encodings or not (kind.uses_content and kind.needs_content):
                found.add(digest([data, recipe, content]))
        return found


def describe(settings: Overrides) -> str:
    return " ".join(f"{key}={value}" for key, value in public(settings).items()) or "params.yaml"


def public(settings: Overrides) -> Overrides:
    """As the report and its files may name them. A list of guests can hold customers' ids."""
    if settings.get(_GUESTS, "null") in ("null", "[]"):
        return settings
    return settings | {_GUESTS: f"<your list {digest(settings[_GUESTS])[:6]}>"}
