"""A synthetic shop. Shape and colour show only in pictures, use and material only in text."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from pipeline.datasets.shop import Shop
from pipeline.datasets.sources.base import Source

log = logging.getLogger(__name__)

USERS = 900
ITEMS = 480
_SIZE = 224

# Outlines on a 100 x 100 canvas.
_SHAPES = {
    "bottle": "44,8 56,8 56,30 68,44 68,92 32,92 32,44 44,30",
    "lamp": "36,10 64,10 78,48 53,48 53,84 70,92 30,92 47,84 47,48 22,48",
    "shirt": "36,14 50,22 64,14 92,30 82,48 70,42 70,88 30,88 30,42 18,48 8,30",
    "chair": "28,8 38,8 38,52 76,52 76,92 68,92 68,62 36,62 36,92 28,92",
    "boot": "26,10 56,10 56,56 88,70 90,90 24,90",
    "star": "50,6 61,37 94,38 68,58 77,90 50,71 23,90 32,58 6,38 39,37",
}
_COLOURS = [(205, 45, 45), (40, 90, 200), (45, 150, 70), (235, 190, 35), (55, 55, 60)]
_USES = {
    "Trail": ["camping trips", "long hikes", "nights in a tent", "mountain weekends"],
    "Nursery": ["a baby's room", "toddlers at play", "young children", "a first birthday"],
    "Desk": ["the office", "long working days", "business meetings", "a tidy study"],
    "Feast": ["the kitchen", "dinner with guests", "keen cooks", "Sunday baking"],
    "Coast": ["the beach", "sailing holidays", "summer by the sea", "the swimming pool"],
    "Stage": ["concerts", "band practice", "music festivals", "the recording studio"],
}
_MATERIALS = ["recycled plastic", "polished steel", "natural bamboo", "soft leather"]
_CLOSINGS = ["Easy to clean.", "Ships in a day.", "Built to last.", "A thoughtful gift."]


class Demo(Source):
    def load(self) -> Shop:
        log.info("Generating the demo shop. Its data is synthetic.")
        return generate(self.scratch)


def generate(picture_folder: Path) -> Shop:
    random = np.random.default_rng(0)
    kinds = [len(_SHAPES), len(_COLOURS), len(_USES), len(_MATERIALS)]
    traits = random.integers(kinds, size=(ITEMS, len(kinds)))
    picture_folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (shape, colour, use, material) in enumerate(traits):
        picture = picture_folder / f"{number:03}.png"
        _draw(list(_SHAPES.values())[shape], _COLOURS[colour], random).save(picture)
        line, occasions = list(_USES.items())[use]
        first, second = random.choice(occasions, 2, replace=False)
        text = f"Made of {_MATERIALS[material]} for {first} and {second}."
        description = f"{text} {random.choice(_CLOSINGS)}"
        rows.append([f"item-{number:03}", f"{line} {number:03}", description, picture.as_posix()])
    items = pd.DataFrame(rows, columns=["item_id", "title", "description", "image"])
    return Shop(_purchases(traits, kinds, items["item_id"], random), items)


def _purchases(
    traits: np.ndarray, kinds: list[int], ids: pd.Series, random: np.random.Generator
) -> pd.DataFrame:
    popularity = random.normal(0, 0.5, ITEMS)
    importance = np.array([2.6, 1.2, 2.6, 0.8])
    rows = []
    for user in range(USERS):
        appeal = (traits == random.integers(kinds)) @ importance
        count = 6 + random.poisson(4)
        bought = np.argsort(-(appeal + popularity + random.gumbel(size=ITEMS)))[:count]
        for item in bought:
            stars = float(np.clip(round(2 + appeal[item] / 2.4), 1, 5))
            time = 1_700_000_000 + int(random.integers(365 * 86_400))
            rows.append([f"user-{user:03}", ids[item], stars, time])
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])


def _draw(outline: str, colour: tuple[int, int, int], random: np.random.Generator) -> Image.Image:
    corners = np.array([corner.split(",") for corner in outline.split()], float) - 50
    scale = random.uniform(1.5, 2.0, 2)
    shift = random.uniform(-8, 8, 2)
    fill = tuple(int(c) for c in np.clip(colour + random.integers(-20, 21, 3), 0, 255))
    background = (int(random.integers(235, 256)),) * 3
    picture = Image.new("RGB", (_SIZE, _SIZE), background)
    points = (corners * scale + shift + _SIZE / 2).ravel().tolist()
    ImageDraw.Draw(picture).polygon(points, fill=fill, outline="black", width=3)
    return picture.rotate(random.uniform(-12, 12), Image.Resampling.BICUBIC, fillcolor=background)
