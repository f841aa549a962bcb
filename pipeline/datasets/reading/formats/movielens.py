"""GroupLens's MovieLens datasets. The older ones have no headers."""

from itertools import compress

import pandas as pd

from pipeline.datasets.columns import plain_name
from pipeline.datasets.reading.formats.base import Format

_GENRES = [
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
]  # fmt: skip


class MovieLens(Format):
    product_marks = [["item_id", "video", "Film-Noir"]]
    files = {
        "log": r"ratings\.(csv|dat)|u\.data",
        "items": r"movies\.(csv|dat)|u\.item",
        "users": r"users\.dat|u\.user",
    }
    headers = {
        r"ratings\.dat|u\.data|u\w\.(base|test)": ["user_id", "item_id", "rating", "timestamp"],
        r"u\.item": ["item_id", "title", "released", "video", "url", *_GENRES],
        r"movies\.dat": ["item_id", "title", "genres"],
        r"u\.user": ["user_id", "age", "gender", "occupation", "zip"],
        r"users\.dat": ["user_id", "gender", "age", "occupation", "zip"],
    }
    encoding = "latin-1"

    def mended(self, products: pd.DataFrame) -> pd.DataFrame:
        """u.item has a column for each genre."""
        flags = (products[[*map(plain_name, _GENRES)]] == "1").to_numpy()
        genres = ["|".join(compress(_GENRES, row)) for row in flags]
        return products[["item_id", "title", "released"]].assign(genres=pd.array(genres, "str"))
