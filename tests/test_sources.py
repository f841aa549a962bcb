"""Other tools' files and the public datasets, in and out."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline.cli import app
from pipeline.datasets.options import DownloadOptions, FilterOptions, SourceOptions
from pipeline.datasets.preparing.filtering import filtered
from pipeline.datasets.sources.base import open_source
from pipeline.messages.errors import UserError
from pipeline.store.features import FeatureStore
from tests.projects import Project, write_kinds, write_shop


def load(name="local", **given):
    source = SourceOptions(name=name, **{key: str(value) for key, value in given.items()})
    return open_source(source, DownloadOptions(), None).load()


@pytest.mark.parametrize(
    ("interactions", "items", "first", "title"),
    [
        (
            "formats/recbole/ml-100k.inter",
            "formats/recbole/ml-100k.item",
            ["196", "242", 3, 881250949],
            "Toy Story",
        ),
        ("ratings/ml-100k", None, ["196", "242", 3, 881250949], "Toy Story (1995)"),
        (
            "formats/amazon2014/reviews_Digital_Music_5.json",
            "formats/amazon2014/meta_Digital_Music.json",
            ["A3EBHHCZO6V2A4", "5555991584", 5, 1158019200],
            "Memory of Trees",
        ),
        (
            "formats/amazon2018/AMAZON_FASHION_5.json",
            "formats/amazon2018/meta_Magazine_Subscriptions.json",
            ["ALJ66O1Y6SLHA", "B000K2PJ4K", 5, 1441324800],
            "",
        ),
        (
            "formats/amazon2023/Gift_Cards.jsonl",
            "formats/amazon2023/meta_Gift_Cards.jsonl",
            ["AHZ6XMOLEWA67S3TX7IWEXXGWSOA", "B00IX1I3G6", 5, 1549866158.332],
            "Amazon.com Gift Card",
        ),
    ],
)
def test_real_samples_as_local_data(shared, interactions, items, first, title):
    shop = load(interactions=shared / interactions, **{"items": shared / items} if items else {})
    assert shop.events.iloc[0].tolist() == first
    assert shop.products["title"][0].startswith(title)
    if "amazon" in interactions:
        assert (
            shop.products["image"].str.fullmatch(r"(https?://\S+)?").all()
            and (shop.products["image"] != "").any()
        )


@pytest.mark.parametrize(
    ("folder", "sizes"),
    [("baby/mmrec", [118_551, 20_559, 21_682]), ("office/authors_split", [21_196, 5_449, 8_868])],
)
def test_real_folders_with_their_splits(shared, folder, sizes):
    rows = load(interactions=shared / "amazon" / folder).events
    assert rows["split"].value_counts()[["train", "validation", "test"]].tolist() == sizes


def test_appliances_has_no_five_core(shared):
    shop = load(interactions=shared / "ratings/amazon2018/Appliances_5.json.gz")
    with pytest.raises(
        UserError, match=r"'5-core' removed all 183 rows.*pairs \(2,094\).*min_interactions"
    ):
        filtered(shop, FilterOptions())


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (
            "amazon2018/Pets",
            {
                "Pets_5.json.gz": {
                    "reviewerID": "u",
                    "asin": "007",
                    "overall": 4.0,
                    "unixReviewTime": 1600000000,
                },
                "meta_Pets.json.gz": {
                    "asin": "007",
                    "description": ["a", "b"],
                    "imageURLHighRes": [],
                    "imageURL": ["http://shop.example/1", "x"],
                },
            },
        ),
        (
            "amazon2023/Pets",
            {
                "Pets.jsonl.gz": {
                    "user_id": "u",
                    "asin": "x",
                    "parent_asin": "007",
                    "rating": 4.0,
                    "timestamp": 1600000000000,
                },
                "meta_Pets.jsonl.gz": {
                    "parent_asin": "007",
                    "description": [],
                    "features": ["a", "b"],
                    "images": [{"hi_res": None, "large": "http://shop.example/1"}],
                },
            },
        ),
    ],
)
def test_later_amazon_editions(server, name, files):
    server.files = {
        f"/{file}": gzip.compress(json.dumps(row).encode()) for file, row in files.items()
    }
    shop = load(name, source=server.url)
    assert shop.events.to_numpy().tolist() == [["u", "007", 4, 1600000000]]
    assert shop.products[["item_id", "description", "image"]].to_numpy().tolist() == [
        ["007", "a\x1fb", "http://shop.example/1"]
    ]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("ml-100k", {"u.data": b"1\t2\t4\t9\n", "u.item": b"2|Am\xe9lie: A|01-Jan-2001||0|1\n"}),
        ("ml-1m", {"ratings.dat": b"1::2::4::9\n", "movies.dat": b"2::Am\xe9lie: A::Comedy\n"}),
        (
            "ml-latest-small",
            {
                "ratings.csv": "userId,movieId,rating,timestamp\n1,2,4.0,9\n",
                "movies.csv": "movieId,title\n2,Amélie: A\n",
            },
        ),
    ],
)
def test_movielens_downloads(server, name, files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file, text in files.items():
            archive.writestr(f"{name}/{file}", text)
    server.files[f"/{name}.zip"] = content.getvalue()
    shop = load(name, source=server.url)
    assert shop.events.to_numpy().tolist() == [["1", "2", 4, 9]]
    assert shop.products["title"].tolist() == ["Amélie: A"]


def test_an_unknown_folder_is_explained(tmp_path):
    (tmp_path / "train.tsv").write_text("1\t2\n")
    with pytest.raises(UserError, match="both train.tsv and test.tsv"):
        load(interactions=tmp_path)


@pytest.mark.parametrize(
    ("layout", "features"), [("mmrec", "text_feat.npy"), ("elliot", "textual_embeddings")]
)
def test_an_export_read_back_gives_the_same_run(tmp_path, monkeypatch, layout, features):
    def extractor(file):
        return {"visual": "none", "textual": "precomputed", "textual_file": str(file)}

    dataset, out, models = write_shop(tmp_path / "shop"), tmp_path / "out", ["content_knn"]
    first = Project(
        tmp_path / "a", dataset=dataset, extractor=extractor(write_kinds(tmp_path)), models=models
    )
    first.run_stages(monkeypatch, until="evaluate")
    CliRunner().invoke(app, ["export", f"--{layout}", str(out)], catch_exceptions=False)
    with pytest.raises(UserError, match="already exists"):
        CliRunner().invoke(app, ["export", f"--{layout}", str(out)], catch_exceptions=False)
    if layout == "mmrec":
        config = YAML(typ="safe").load(out / "configs/dataset/out.yaml")
        rows = pd.read_csv(out / config["inter_file_name"], sep=config["field_separator"])
        assert {config["USER_ID_FIELD"], config["ITEM_ID_FIELD"], "x_label"} <= set(rows)
        assert (out / config["text_feature_file"]).exists()
    second = Project(
        tmp_path / "b",
        dataset={"name": "local", "interactions": str(out)},
        split={"method": "given"},
        extractor=extractor(out / features),
        models=models,
    )
    second.run_stages(monkeypatch, until="evaluate")
    ids = pd.read_csv(out / "i_id_mapping.csv", sep="\t", dtype=str)
    before, after = (
        FeatureStore(p.folder / "data/features/textual.parquet") for p in (first, second)
    )
    assert np.array_equal(
        before.vectors(pd.Index(ids["item_id"])), after.vectors(pd.Index(ids["itemID"]))
    )
    old, new = (p.json("metrics.json")["content_knn"] for p in (first, second))
    assert new == pytest.approx(old, abs=0.5)  # Ties break by id, and the ids have changed.
