"""Filter the interactions, and settle each item's input in each modality."""

import json
import logging

from pipeline.datasets.preparing.describing import prepared_inputs
from pipeline.datasets.preparing.filtering import prepare
from pipeline.datasets.raw import Account, RawData
from pipeline.stages import paths
from pipeline.stages.plans import PreparePlan
from pipeline.store.files import write_json
from pipeline.store.tables import read_metadata, read_table, write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = PreparePlan.read("prepare")
    files = [paths.RAW / f"{name}.parquet" for name in ("interactions", "items")]
    folder = read_metadata(files[1]).get("folder") or None
    account = Account(**json.loads(read_metadata(files[0]).get("account", "{}")))
    raw = RawData(read_table(files[0]), read_table(files[1]), folder=folder, account=account)
    sieve, items = prepare(raw, plan.filters)
    log.info(sieve.as_text())
    write_table(paths.PREPARED / "interactions.parquet", sieve.rows, "interactions")
    write_table(paths.ITEMS, items, "items")
    # Each stage depends on the least that it reads, so that a new title encodes no picture.
    write_table(paths.ITEM_IDS, items[["item_id"]], "items")
    write_table(paths.ITEM_ORDER, raw.item_order(), "items")
    for name, inputs in prepared_inputs(raw, items, plan.modalities, plan.filters).items():
        write_table(paths.inputs(name), inputs, "inputs")
    write_json(paths.PREPARED / "filters.json", sieve.removed)
    write_json(paths.PREPARED / "roles.json", account.roles)
    write_json(paths.PREPARED / "notes.json", sieve.notes)
