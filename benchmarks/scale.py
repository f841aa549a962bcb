"""Time and peak memory of every stage on synthetic shops of growing size."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.projects import make_project, time_stage
from pipeline.store.files import read_json
from tests.checkpoints import Checkpoints

BEFORE_TRAINING = ["check", "download", "prepare", "images", "split", "race"]
BEFORE_TRAINING += ["extract visual", "extract textual", "content"]
# Users, items and rows. The large shop has at least ten times Baby's of each.
SIZES = {
    "baby": (19_445, 7_050, 160_792),
    "large": (200_000, 100_000, 2_000_000),
}


def write_shop(folder: Path, users: int, items: int, rows: int) -> None:
    """Popularity falls as a power law, and each user mostly stays within one of 50 groups."""
    random = np.random.default_rng(0)
    user = np.concatenate(
        [np.arange(5 * users) % users, random.integers(users, size=rows - 5 * users)]
    )
    item = (items * random.random(rows) ** 2).astype(int)
    item = np.where(random.random(rows) < 0.7, item // 50 * 50 + user % 50, item)
    item[:items] = np.arange(items)
    pd.DataFrame({"user_id": user, "item_id": item}).to_csv(folder / "rows.csv", index=False)
    file = io.BytesIO()
    for number in range(items):
        Image.fromarray(random.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(file, "BMP")
        (folder / f"{number}.bmp").write_bytes(file.getvalue())
        file = io.BytesIO()
    table = [(i, f"kind {i % 50} no {i}", f"{i}.bmp") for i in range(items)]
    pd.DataFrame(table, columns=["item_id", "description", "image"]).to_csv(
        folder / "items.csv", index=False
    )


def staged(folder: Path, size: str) -> Path:
    """Its encoders are tiny and random: the real ones' cost is in benchmarks.extraction."""
    shop = folder.parent / f"shop-{size}"
    if not shop.exists():
        shop.mkdir(parents=True)
        write_shop(shop, *SIZES[size])
    tables = {"interactions": str(shop / "rows.csv"), "items": str(shop / "items.csv")}
    tiny = Checkpoints(shop / "weights")
    params = {
        "protocol": "default",
        "dataset": {"name": "local", "min_interactions": 0, **tables},
        "extractors": {name: {"checkpoint": tiny[name]} for name in ("resnet50", "sbert")},
        "split": {"method": "mmrec"},
        "models": ["lightgcn", "blend"],
        "seeds": 1,
        "training": {"epochs": 2},
    }
    return make_project(folder, **params)


def growth(scratch: Path) -> list[dict[str, object]]:
    table: dict[str, dict[str, object]] = {}

    def note(label: str, seconds: float, megabytes: float | None = None) -> None:
        row = table.setdefault(label, {"stage": label})
        row |= {f"{size} s": seconds, f"{size} MB": megabytes}
        print(row, flush=True)

    for size in SIZES:
        folder = staged(scratch / size, size)
        for stage in [
            *BEFORE_TRAINING,
            "probe",
            "train lightgcn",
            "train blend",
            "evaluate",
            "report",
        ]:
            note(stage, *time_stage(folder, stage))
        costs = read_json(folder / "costs.json")["models"]
        note("an epoch of lightgcn", costs["lightgcn"]["seconds_per_epoch"])
    return list(table.values())
