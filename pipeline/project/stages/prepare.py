"""Filter the interactions, and settle each item's input in each modality."""

import logging

from pipeline.datasets.columns import ITEMS, item_column
from pipeline.datasets.preparing import tally
from pipeline.datasets.preparing.describing import describe_items, inputs_of
from pipeline.datasets.preparing.filtering import ever_needed, filtered, screened
from pipeline.datasets.reading.table import examples
from pipeline.datasets.shop import Shop
from pipeline.project import paths
from pipeline.project.stages.inputs import read_shop, write_shop
from pipeline.project.stages.plans import PreparePlan
from pipeline.settings.modalities import MAIN_COLUMNS
from pipeline.store.files import write_json
from pipeline.store.tables import write_table

log = logging.getLogger(__name__)


def run() -> None:
    plan = PreparePlan.read("prepare")
    filters = plan.filters
    shop = read_shop(paths.RAW)
    passed = screened(shop, filters)
    kept = filtered(passed, filters)
    log.info(tally.as_text(shop, kept))
    write_table(paths.PREPARED / "interactions.parquet", kept.customers, "interactions")

    # Each stage depends on the least that it reads, so that a new title encodes no picture.
    write_shop(paths.SCREENED, passed.bare())
    needed = ever_needed(passed, filters)
    described = describe_items(needed.products, filters.text_fields, filters.strip_html)
    items = described.set_index("item_id").reindex(needed.items.rename("item_id"), fill_value="")
    write_table(paths.ITEMS, items.reset_index(), "items")
    write_table(paths.ITEM_IDS, items.index.to_frame(), "items")
    write_table(paths.ITEM_ORDER, shop.item_order().to_frame(), "items")
    for name, modality in plan.modalities.items():
        write_table(paths.inputs(name), inputs_of(needed, name, modality, filters), "inputs")

    account = {
        "removed": kept.account.removed,
        "items_read": tally.items_read(shop),
        "roles": shop.account.roles + _named_columns(shop, plan),
        "notes": tally.notes(shop, kept),
    }
    write_json(paths.PREPARED / "account.json", account)


def _named_columns(shop: Shop, plan: PreparePlan) -> list[dict[str, str]]:
    """The columns of the items table that the settings make a modality's input."""
    if not shop.account.roles:
        return []
    named = {name: x.columns for name, x in plan.modalities.items() if name not in MAIN_COLUMNS}
    named["textual"] = plan.filters.text_fields or []
    return [
        {
            "table": shop.account.roles[-1]["table"],  # The items table is read last.
            "role": modality,
            "column": name,
            "examples": examples(shop.products[column]),
            "use": f"It is input for the modality {modality}.",
        }
        for modality, names in named.items()
        for name in names
        # A modality's own role, such as audio, is listed already.
        if name != modality or modality not in ITEMS.roles
        if (column := item_column(name, list(shop.products)))
    ]
