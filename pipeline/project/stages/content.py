"""Tell each model which features it reads, with digests, so that only those who care retrain."""

from pipeline.models import MODELS
from pipeline.project import paths
from pipeline.project.stages.plans import ContentPlan, ModelContent, Stored
from pipeline.store.files import file_digest, read_json, write_json


def run() -> None:
    plan = ContentPlan.read("content")
    stored = {}
    for modality, field in plan.encodings.items():
        record = read_json(paths.extraction_record(modality))
        # Where nobody won the race, none of them has run.
        for encoding in (x for x in field if x.request.name == record["extractor"]):
            files = [paths.features(modality)]
            if encoding.request.has_encoder and not encoding.modality.names_files:
                files.append(paths.inputs(modality))
            digests = {file.as_posix(): file_digest(file) for file in files}
            stored[modality] = Stored(encoding=encoding, items=record["items"], files=digests)
    content = ModelContent(options=plan.content, stored=stored)
    for name, settings in plan.models.items():
        kind = MODELS.load(name)
        reads_content = kind.reads_content(kind.config_class().parse(settings))
        own = content if reads_content else ModelContent()
        write_json(paths.content(name), own.model_dump(mode="json"))
