"""From a CSV file to a file of every user's list, with RecTools and with us.

Each side is a whole process, with its imports. RecTools needs an environment of its own.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

THEIRS = """
import sys, pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from rectools.dataset import Dataset
from rectools.models import EASEModel, ImplicitItemKNNWrapperModel

name, log, lists = sys.argv[1:]
rows = pd.read_csv(log, usecols=[0, 1], header=0, names=["user_id", "item_id"], dtype=str)
dataset = Dataset.construct(rows.assign(weight=1.0, datetime=pd.Timestamp(0)))
model = EASEModel(500) if name == "ease" else ImplicitItemKNNWrapperModel(CosineRecommender(100))
found = model.fit(dataset).recommend(rows["user_id"].unique(), dataset, 20, filter_viewed=True)
found.to_csv(lists)
"""
OURS = """
import sys, pandas as pd
from pipeline import api

name, log, lists = sys.argv[1:]
rows = pd.read_csv(log, usecols=[0, 1], header=0, names=["user_id", "item_id"], dtype=str)
settings = {"regularization": 500} if name == "ease" else {"neighbours": 100}
model = api.fit(rows, name, settings=settings, tuning={"quick": False})
model.recommend(k=20).to_csv(lists)
"""


def seconds(python: str, program: str, model: str, log: Path) -> float:
    """The quicker of two runs, of which the first may compile."""
    found = []
    with TemporaryDirectory() as folder:
        for _ in range(2):
            start = time.perf_counter()
            command = [python, "-c", program, model, str(log), f"{folder}/lists.csv"]
            subprocess.run(command, check=True, capture_output=True)
            found.append(time.perf_counter() - start)
    return min(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has RecTools")
    parser.add_argument("log", type=Path, help="its first two columns are the user and the item")
    parser.add_argument("--models", nargs="+", default=["itemknn"], choices=["itemknn", "ease"])
    options = parser.parse_args()
    rows = []
    for model in options.models:
        theirs = seconds(options.python, THEIRS, model, options.log)
        ours = seconds(sys.executable, OURS, model, options.log)
        rows.append({"model": model, "RecTools s": theirs, "ours s": ours, "gain": theirs / ours})
    print(tabulate(rows, "keys", "pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main()
