"""RecBole's atomic files."""

import pandas as pd

from pipeline.datasets.reading.formats.base import Columns, Format


class RecBole(Format):
    log_marks = [["item_id_list"], ["user_id", "item_id", "label"]]
    columns = {"user_id": ["user_id", "session_id"], "item_id": ["item_id"]}
    files = {
        "log": r".+\.inter",
        "train": r".+\.(train|part1)\.inter",
        "validation": r".+\.(val|valid|validation|part2)\.inter",
        "test": r".+\.(test|part3)\.inter",
        "items": r".+\.item",
    }

    def lines(self, log: Columns) -> pd.DataFrame | None:
        """A session's row holds its history and its target. Only a target is held out."""
        if "item_id_list" not in log:
            return None
        earlier = log["item_id_list"].str.split().explode().dropna().to_frame("item_id")
        targets = log["item_id"].to_frame("item_id")
        if log.part:
            earlier["split"] = "train"
            targets["split"] = log.part
        return pd.concat([earlier, targets]).sort_index(kind="stable")
