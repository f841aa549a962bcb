"""A split and its features as MMRec and Elliot read them. Both want ids that count from 0."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from pipeline.datasets.catalogue import Catalogue
from pipeline.settings.modalities import MAIN_COLUMNS
from pipeline.store.files import atomic_folder
from pipeline.store.tables import write_csv

Parts = Mapping[str, pd.DataFrame]
Features = Mapping[str, np.ndarray]


def write_mmrec(folder: Path, catalogue: Catalogue, parts: Parts, features: Features) -> None:
    """MMRec takes the folder's name for the dataset's."""
    labelled = [
        _numbered(rows, catalogue).assign(x_label=n) for n, rows in enumerate(parts.values())
    ]
    with atomic_folder(folder) as temporary:
        name = folder.resolve().name
        pd.concat(labelled).to_csv(temporary / f"{name}.inter", sep="\t", index=False)
        settings = {
            **{"USER_ID_FIELD": "userID", "ITEM_ID_FIELD": "itemID", "TIME_FIELD": "timestamp"},
            **{"inter_file_name": f"{name}.inter", "field_separator": "\t"},
            **{"vision_feature_file": "image_feat.npy", "text_feature_file": "text_feat.npy"},
            "filter_out_cod_start_users": True,  # MMRec's own spelling.
        }
        (configs := temporary / "configs" / "dataset").mkdir(parents=True)
        YAML().dump(settings, configs / f"{name}.yaml")
        _write_ids(temporary, catalogue)
        for modality, matrix in features.items():
            np.save(temporary / f"{MAIN_COLUMNS.get(modality, modality)}_feat", matrix)


def write_elliot(folder: Path, catalogue: Catalogue, parts: Parts, features: Features) -> None:
    with atomic_folder(folder) as temporary:
        for name, rows in zip(("train", "val", "test"), parts.values(), strict=True):
            numbered = _numbered(rows, catalogue)[["userID", "itemID", "rating"]]
            numbered.to_csv(temporary / f"{name}.tsv", sep="\t", index=False, header=False)
        _write_ids(temporary, catalogue)
        for modality, matrix in features.items():
            (place := temporary / f"{modality}_embeddings").mkdir()
            for item, vector in enumerate(matrix):
                np.save(place / str(item), vector)


def _numbered(rows: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """An unknown rating is 1, and an unknown time is 0."""
    users = catalogue.users.get_indexer(rows["user_id"])
    items = catalogue.items.get_indexer(rows["item_id"])
    known = rows.reindex(columns=["rating", "timestamp"]).fillna({"rating": 1, "timestamp": 0})
    known["timestamp"] = (known["timestamp"] // 1).astype("int64")
    return pd.DataFrame({"userID": users, "itemID": items, **known})


def _write_ids(folder: Path, catalogue: Catalogue) -> None:
    for side, ids in (("user", catalogue.users), ("item", catalogue.items)):
        frame = pd.DataFrame({f"{side}_id": ids, f"{side}ID": range(len(ids))})
        write_csv(folder / f"{side[0]}_id_mapping.csv", frame, "\t")
