"""What the stage `prepare` makes of a shop, for the many cases that need no project around it."""

from pipeline.datasets.options import FilterOptions
from pipeline.datasets.preparing import tally
from pipeline.datasets.preparing.describing import describe_items
from pipeline.datasets.preparing.filtering import filtered


class Prepared:
    """Without a k-core, unless the filters ask for one."""

    def __init__(self, shop, **filters):
        options = FilterOptions(**{"min_interactions": 0} | filters)
        kept = filtered(shop, options)
        items = describe_items(kept.products, options.text_fields, options.strip_html)
        self.rows = kept.customers.copy()
        self.items = items.set_index("item_id").reindex(kept.items, fill_value="")
        self.steps = kept.account.removed
        self.item_changes = tally.item_changes(
            tally.items_read(shop), self.steps, tally.items_without_rows(kept)
        )
        self.notes = tally.notes(shop, kept)
        self.printed = tally.as_text(shop, kept)

    @property
    def pairs(self):
        return set(zip(self.rows["user_id"], self.rows["item_id"], strict=True))

    @property
    def removed(self):
        """The rows that each step took, if it took any."""
        return {step["step"]: step["rows"] for step in self.steps if step["rows"]}
