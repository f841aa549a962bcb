"""Tables for the terminal: models, extractors and algorithms."""

import sys
from collections.abc import Mapping

from tabulate import tabulate

from pipeline.extractors import EXTRACTORS
from pipeline.extractors.catalogue import FACTS, WITHOUT_ENCODER, ExtractorSpec
from pipeline.models import MODELS, model_class
from pipeline.ratings.algorithms import ALGORITHMS
from pipeline.ratings.options import RatingOptions
from pipeline.ratings.process import installed_versions
from pipeline.settings.modalities import MODALITY_OF_KIND


def models() -> str:
    rows = [
        [name, "yes" if kind.uses_content else "no", summary(kind)]
        for name in MODELS.entries()
        for kind in MODELS.classes(name)
    ]
    return tabulate(rows, ["model", "uses content", "what it is"])


def summary(kind: type) -> str:
    return (sys.modules[kind.__module__].__doc__ or "").partition("\n")[0]


def model_settings(name: str) -> str:
    config = model_class(name).config_class()
    rows = [
        [key, field.default, config.space.get(key, ""), field.description or ""]
        for key, field in config.model_fields.items()
    ]
    headers = ["setting", "default", "tuned over", "meaning"]
    return tabulate(rows, headers, disable_numparse=True) if rows else f"{name} has no settings."


def extractors(specs: Mapping[str, ExtractorSpec]) -> str:
    rows = [[name, ", ".join(x.modalities), *_facts(x), x.checkpoint] for name, x in specs.items()]
    rows += [
        [name, ", ".join(MODALITY_OF_KIND[x] for x in kind.kinds)]
        for name in EXTRACTORS.entries()
        for kind in EXTRACTORS.classes(name)
    ]
    rows += [[name, "any"] for name in WITHOUT_ENCODER]
    headers = ["extractor", "modalities", "size", "languages", "licence", "revision", "tested with"]
    return tabulate(rows, [*headers, "checkpoint"], disable_numparse=True)


def _facts(spec: ExtractorSpec) -> list[str]:
    if (facts := FACTS.get(spec.checkpoint)) is None:
        return [""] * 5
    tested = "real weights" if facts.is_tested else "random weights"
    return [
        f"{facts.million_parameters:,} M",
        facts.languages,
        facts.licence,
        facts.revision,
        tested,
    ]


def algorithms(options: RatingOptions) -> str:
    versions = installed_versions(options.model_copy(update={"algorithms": list(ALGORITHMS)}))
    rows = [[name, x.category, x.library, versions[name] or "no"] for name, x in ALGORITHMS.items()]
    return tabulate(rows, ["algorithm", "category", "library", "installed"], disable_numparse=True)
