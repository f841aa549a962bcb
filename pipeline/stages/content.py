"""Give each model a digest of the features that it reads, so that only those who care retrain."""

from pipeline import paths
from pipeline.models import MODELS
from pipeline.stages.plans import ContentPlan
from pipeline.store.files import file_digest, write_json
from pipeline.store.fingerprints import imported


def run() -> None:
    plan = ContentPlan.read("content")
    digests = {modality: file_digest(paths.features(modality)) for modality in plan.modalities}
    content = {"options": plan.content.model_dump(), "features": digests}
    for name in plan.models:
        write_json(paths.content(name), content if uses_content(name) else {})


def uses_content(name: str) -> bool:
    """A built-in model's source says it, which spares this stage PyTorch's import."""
    if name not in MODELS.built_in:
        return MODELS.load(name).uses_content
    return any(b"    uses_content = True" in x.read_bytes() for x in imported(MODELS.file(name)))
