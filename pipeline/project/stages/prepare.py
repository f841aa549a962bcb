"""Filter the interactions, and settle each item's input in each modality."""

import logging

from pipeline.datasets.columns import ITEMS, item_column
from pipeline.datasets.preparing.describing import prepared_inputs
from pipeline.datasets.preparing.filtering import prepare, prepared_guests
from pipeline.datasets.raw import RawData
from pipeline.datasets.reading.table import examples
from pipeline.project import paths
from pipeline.project.stages.inputs import read_raw
from pipeline.project.stages.plans import PreparePlan
from pipeline.settings.modalities import MAIN_COLUMNS
from pipeline.store.files import write_json
from pipeline.store.tables import write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = PreparePlan.read("prepare")
    raw = read_raw()
    sieve, items = prepare(raw, plan.filters)
    log.info(sieve.as_text())
    write_table(paths.PREPARED / "interactions.parquet", sieve.rows, "interactions")
    write_table(paths.PREPARED / "guests.parquet", prepared_guests(raw, items), "interactions")
    write_table(paths.ITEMS, items, "items")
    # Each stage depends on the least that it reads, so that a new title encodes no picture.
    write_table(paths.ITEM_IDS, items[["item_id"]], "items")
    write_table(paths.ITEM_ORDER, raw.item_order(), "items")
    for name, inputs in prepared_inputs(raw, items, plan.modalities, plan.filters).items():
        write_table(paths.inputs(name), inputs, "inputs")
    write_json(paths.PREPARED / "filters.json", sieve.removed)
    write_json(paths.PREPARED / "item_changes.json", sieve.item_changes)
    write_json(paths.PREPARED / "roles.json", raw.account.roles + _named_columns(raw, plan))
    write_json(paths.PREPARED / "notes.json", sieve.notes)


def _named_columns(raw: RawData, plan: PreparePlan) -> list[dict[str, str]]:
    """The columns of the items table that the settings make a modality's input."""
    if not raw.account.roles:
        return []
    named = {name: x.columns for name, x in plan.modalities.items() if name not in MAIN_COLUMNS}
    named["textual"] = plan.filters.text_fields or []
    return [
        {
            "table": raw.account.roles[-1]["table"],  # The items table is read last.
            "role": modality,
            "column": name,
            "examples": examples(raw.items[column]),
            "use": f"It is input for the modality {modality}.",
        }
        for modality, names in named.items()
        for name in names
        # A modality's own role, such as audio, is listed already.
        if name != modality or modality not in ITEMS.roles
        if (column := item_column(name, list(raw.items)))
    ]
