"""The splits of NGCF and LightGCN, with a line for each user: its id, and then its items."""

import re
from pathlib import Path

import pandas as pd

from pipeline.datasets.reading.formats.base import Format
from pipeline.datasets.reading.records import bounded_lines, open_text


class LightGCN(Format):
    def cells(self, path: Path) -> pd.DataFrame | None:
        if not re.match(r"(train|val|valid|test)\.txt", path.name):
            return None
        with open_text(path, self.encoding) as file:
            lines = pd.Series(bounded_lines(file, path), dtype="str").rename(lambda row: row + 1)
        ids = lines.str.split()
        # Lines of one length are a table, whose third column may be a rating.
        if ids.str.len().replace(0, None).nunique() < 2:
            return None
        rows = pd.DataFrame({"user_id": ids.str[0], "item_id": ids.str[1:]})
        rows = rows.explode("item_id").dropna()
        places = rows.groupby(level=0).cumcount() + 1
        return rows.set_axis([f"{row}, item {n}" for row, n in places.items()])
