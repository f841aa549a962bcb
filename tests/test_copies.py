"""Small made-up files in the formats of Yelp, Netflix and Food.com."""

import json

import pytest

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.sources import copies
from pipeline.messages.errors import UserError
from pipeline.ratings.options import RatingOptions
from pipeline.ratings.problem import Problem

REVIEW = {"user_id": "u", "business_id": "b", "stars": 4.0, "date": "1970-01-02 00:00:00"}
BUSINESS = {"business_id": "b", "name": "Café, Bar", "state": "PA", "hours": None}
FILES = {
    "yelp": {
        "yelp_academic_dataset_review.json": json.dumps(REVIEW | {"useful": 2, "text": "Fine"}),
        "yelp_academic_dataset_business.json": json.dumps(BUSINESS),
        "yelp_academic_dataset_user.json": json.dumps({"user_id": "u", "fans": 3}),
    },
    "netflix": {
        "combined_data_1.txt": "b:\nu,4,1970-01-02\n",
        "movie_titles.csv": "b,2003,Café, Bar\n",
    },
    "foodcom": {
        "RAW_interactions.csv": 'user_id,recipe_id,date,rating,review\nu,b,1970-01-02,4,"a\nb"\n',
        "RAW_recipes.csv": 'name,id,minutes,nutrition\n"Café, Bar",b,5,"[51.5, 0.0, 13.0]"\n',
    },
}


def load(folder, name, files):
    for file, text in files.items():
        (folder / file).write_text(text, "latin-1" if name == "netflix" else "utf-8")
    return copies.Copy(SourceOptions(name=name, source=str(folder)), None, None).load()


@pytest.mark.parametrize(
    ("name", "side"),
    [("yelp", ("state", "PA")), ("netflix", ("year", "2003")), ("foodcom", ("sugar", "13.0"))],
)
def test_a_copy_is_read(tmp_path, name, side):
    shop = load(tmp_path, name, FILES[name])
    rows = shop.events[["user_id", "item_id", "rating", "timestamp"]]
    assert rows.to_numpy().tolist() == [["u", "b", 4, 86_400]]
    assert list(shop.products.loc[:, ["item_id", "title", side[0]]].iloc[0]) == [
        "b",
        "Café, Bar",
        side[1],
    ]


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(tmp_path, name):
    *present, absent = FILES[name]
    with pytest.raises(UserError, match=f"has no {absent}"):
        load(tmp_path, name, {file: FILES[name][file] for file in present})


def test_a_bad_netflix_line_is_named(tmp_path):
    with pytest.raises(UserError, match=r"combined_data_1\.txt, line 3"):
        load(tmp_path, "netflix", FILES["netflix"] | {"combined_data_1.txt": "1:\n\n7,4\n"})


def test_netflix_is_sampled_alike_each_time(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "NETFLIX_SAMPLE", 5)
    lines = "1:\n" + "".join(f"{user},3,2005-09-06\n" for user in range(50))
    files = FILES["netflix"] | {"combined_data_2.txt": lines}
    first, second = (load(tmp_path, "netflix", files).events for _ in range(2))
    assert len(first) == 5 and first.equals(second)


@pytest.mark.parametrize(("rows", "used"), [("file", "none"), ("study", "average_stars, stars")])
def test_yelps_mean_ratings_are_side_features_only_in_the_studys_protocol(tmp_path, rows, used):
    reviews = (REVIEW | {"date": f"2020-01-{day}"} for day in range(10, 20))
    files = {
        "yelp_academic_dataset_review.json": "\n".join(map(json.dumps, reviews)),
        "yelp_academic_dataset_business.json": json.dumps({"business_id": "b", "stars": 4}),
        "yelp_academic_dataset_user.json": json.dumps({"user_id": "u", "average_stars": 4}),
    }
    notes = Problem("yelp", load(tmp_path, "yelp", files), RatingOptions(rows=rows)).notes
    assert "leak the target" in notes[0] and notes[1] == f"Side features: {used}."
