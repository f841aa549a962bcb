"""What every source yields."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class RawData:
    interactions: pd.DataFrame
    """`user_id`, `item_id` and, where known, `rating`, `timestamp` and `split`; in file order."""
    items: pd.DataFrame
    """`item_id` and any text columns, such as `title`, `description` and `image`; "" if absent."""
