"""The last run's data and plans, as an `Experiment` takes them."""

from collections.abc import Iterable

from pipeline.project import paths
from pipeline.project.stages.inputs import read_account, read_dataset
from pipeline.project.stages.plans import (
    DownloadPlan,
    ExtractPlan,
    PreparePlan,
    TrainPlan,
    read_cluster,
)
from pipeline.saved.encoders import Encoder
from pipeline.saved.reading import remembered
from pipeline.store.features import FeatureStore
from pipeline.store.files import read_json
from pipeline.store.tables import read_table
from pipeline.training.experiment import Experiment, Shop
from pipeline.training.options import ContentOptions


def planned_experiment(name: str, parts: Iterable[str]) -> Experiment:
    content = read_json(paths.content(name))
    return Experiment(
        dataset=read_dataset(parts, content.get("features", [])),
        options=TrainPlan.read(f"train/{name}"),
        content=ContentOptions.parse(content.get("options", {})),
        cluster=read_cluster(),
    )


def read_shop(modalities: Iterable[str]) -> Shop:
    """`train` depends on these settings through the digests in its plan and its content.

    It does not depend on the titles, so that a mended one fits nothing again.
    """
    reading = remembered(
        DownloadPlan.read("download").source, PreparePlan.read("prepare").filters, read_account()
    )
    titles = read_table(paths.ITEMS, ["item_id", "title"])
    return Shop(titles[titles["title"] != ""], _read_encoders(modalities), reading)


def _read_encoders(modalities: Iterable[str]) -> dict[str, Encoder]:
    found = {}
    for m in modalities:
        prepare = PreparePlan.read("prepare")
        request = ExtractPlan.decided(m).request
        revision = FeatureStore(paths.features(m)).metadata.get("revision", "")
        inputs = read_table(paths.inputs(m))
        if encoder := Encoder.of(request, revision, prepare.modalities[m], prepare.filters, inputs):
            found[m] = encoder
    return found
