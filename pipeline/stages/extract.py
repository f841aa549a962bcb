"""Write one modality's feature store."""

from collections.abc import Iterable

from pipeline.errors import UserError
from pipeline.extractors.extraction import Extraction, with_imputed
from pipeline.stages import paths
from pipeline.stages.plans import ExtractPlan
from pipeline.store.features import write_features
from pipeline.store.files import write_json
from pipeline.store.pictures import packed_ids, read_shards
from pipeline.store.tables import read_table


def run(modality: str) -> None:
    plan = ExtractPlan.read(f"extract_{modality}")
    request, store = plan.request, paths.features(modality)
    if request.name == "none":
        write_features(store, [], {"extractor": "none"})
        write_json(paths.extraction_record(modality), {"extractor": "none", "seconds": 0})
        return

    items = read_table(paths.PREPARED / "items.parquet", ["item_id", "text"])
    inputs: Iterable[tuple[str, bytes]]
    if modality == "visual":
        present, inputs = packed_ids(paths.IMAGES), read_shards(paths.IMAGES)
    else:
        written = items[items["text"] != ""]
        present = written["item_id"].tolist()
        inputs = ((item, text.encode()) for item, text in written.itertuples(index=False))
    if not present:
        raise UserError(f"No item has {modality} input. Set extractor.{modality} to none.")
    lacking = items.loc[~items["item_id"].isin(present), "item_id"].tolist() if plan.impute else []

    extraction = Extraction(request)
    chunks = with_imputed(extraction.run(inputs, len(present)), lacking)
    write_features(store, chunks, extraction.metadata)
    record = {
        "items": len(present),
        "imputed": len(lacking),
        "seconds": round(extraction.seconds, 3),
    }
    write_json(paths.extraction_record(modality), extraction.metadata | record)
    print(f"{request.name}: encoded {extraction.encoded:,} new inputs for {len(present):,} items.")
