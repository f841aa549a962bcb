"""Give each model a digest of the features that it reads, so that only those who care retrain."""

from pipeline.models import model_class
from pipeline.stages import paths
from pipeline.stages.plans import ContentPlan
from pipeline.store.files import file_digest, write_json


def run() -> None:
    plan = ContentPlan.read("content")
    digests = {modality: file_digest(paths.features(modality)) for modality in plan.modalities}
    content = {"options": plan.content.model_dump(), "features": digests}
    for name in plan.models:
        write_json(paths.content(name), content if model_class(name).uses_content else {})
