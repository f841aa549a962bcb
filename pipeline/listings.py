"""Tables of the models and extractors that there are."""

import sys
from collections.abc import Mapping

from tabulate import tabulate

from pipeline.extractors.catalogue import WITHOUT_ENCODER, ExtractorSpec
from pipeline.models import model_class, model_files


def models() -> str:
    rows = []
    for name in model_files():
        kind = model_class(name)
        summary = (sys.modules[kind.__module__].__doc__ or "").partition("\n")[0]
        rows.append([name, "yes" if kind.uses_content else "no", summary])
    return tabulate(rows, ["model", "uses content", "what it is"])


def model_settings(name: str) -> str:
    config = model_class(name).config_class()
    rows = [
        [key, field.default, config.space.get(key, ""), field.description or ""]
        for key, field in config.model_fields.items()
    ]
    headers = ["setting", "default", "tuned over", "meaning"]
    return tabulate(rows, headers, disable_numparse=True) if rows else f"{name} has no settings."


def extractors(specs: Mapping[str, ExtractorSpec]) -> str:
    rows = [[name, ", ".join(s.modalities), s.library, s.checkpoint] for name, s in specs.items()]
    rows += [[name, "visual, textual", "", ""] for name in WITHOUT_ENCODER]
    return tabulate(rows, ["extractor", "modalities", "library", "checkpoint"])
