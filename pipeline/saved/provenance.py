"""Which encoder made a table of vectors. `api.encode` leaves a note on the table itself."""

import json
from typing import Any

import numpy as np
import pandas as pd

from pipeline.messages.errors import UserError
from pipeline.saved.encoders import Encoder


def sign(vectors: pd.DataFrame, encoder: Encoder) -> None:
    """As one text, because pandas copies a table's attributes with every operation."""
    assert encoder.marks is not None
    record = vars(encoder) | {"marks": encoder.marks.to_dict("list")}
    vectors.attrs["encoder"] = json.dumps([record, _row_hashes(vectors).tolist()])


def encoder_of(vectors: Any) -> Encoder | None:
    """None if they have no note, or if any of them has been changed since."""
    if not _is_signed(vectors):
        return None
    record, hashes = json.loads(vectors.attrs["encoder"])
    if not np.isin(_row_hashes(vectors), hashes).all():
        return None
    marks = pd.DataFrame(record["marks"]).astype({"item_id": "str", "mark": np.int64})
    return Encoder(**record | {"marks": marks})


def require_made_by(encoder: Encoder | None, vectors: Any, modality: str) -> None:
    if encoder is None or not _is_signed(vectors):
        return
    maker = encoder_of(vectors)
    if maker is None or not maker.is_same_as(encoder):
        cause = "were changed after encoding" if maker is None else "come from another encoder"
        raise UserError(
            f"These {modality} vectors {cause}, and do not fit those of the model's "
            f"{encoder.request['name']}. Give the items alone, and the model encodes them itself."
        )


def _is_signed(vectors: Any) -> bool:
    return isinstance(vectors, pd.DataFrame) and "encoder" in vectors.attrs


def _row_hashes(vectors: pd.DataFrame) -> np.ndarray:
    """Of each id with its vector, so that choosing and reordering rows changes none."""
    if "item_id" in vectors:
        vectors = vectors.set_index("item_id")
    numbers = vectors.select_dtypes("number").astype(np.float32)
    return pd.util.hash_pandas_object(numbers).to_numpy().view(np.int64)
