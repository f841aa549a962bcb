"""Give each model a digest of the features that it reads, so that only those who care retrain."""

from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.stages.plans import ContentPlan
from pipeline.store.files import file_digest, write_json


def run() -> None:
    plan = ContentPlan.read("content")
    digests = {modality: file_digest(paths.features(modality)) for modality in plan.modalities}
    content = {
        "options": plan.content.model_dump(),
        "features": digests,
        "described_by": plan.described_by,
    }
    for name in plan.models:
        write_json(paths.content(name), content if MODELS.load(name).uses_content else {})
