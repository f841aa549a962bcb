import gzip
import io
import lzma
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from pipeline.datasets.options import SourceOptions
from pipeline.datasets.preparing.describing import describe_items
from pipeline.datasets.reading import nesting, workbooks
from pipeline.datasets.sources import local
from pipeline.messages.errors import UserError

CLEAN = """user_id,item_id,rating,timestamp
007,1e5,4.5,1700006400
NA,1234567890123456789,3,1700092800
"""
EXPECTED = [["007", "1e5", 4.5, 1700006400], ["NA", "1234567890123456789", 3.0, 1700092800]]


def read(folder, content, name="rows.csv", **options):
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    source = SourceOptions(name="local", interactions=str(folder / name), **options)
    return local.load(source).customers.to_numpy().tolist()


def with_times(first, second):
    return CLEAN.replace("1700006400", first).replace("1700092800", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("4.5", "4,5"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Sales, March\n\n" + CLEAN.replace("\nNa", "\n,,,\n\nNa") + "\n",
        CLEAN.replace("user_id,item_id,rating", "UserId,MOVIE ID,Stars"),
        with_times("1700006400000", "1700092800000"),
        with_times("2023-11-15", "2023-11-16T01:00:00+01:00"),
        with_times("15/11/2023", "16/11/2023"),
        with_times("11/15/2023", "11/16/2023"),
        with_times("15 Nov 2023", "16 Nov 2023"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_other_file_types(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "rows.CSV.gz") == EXPECTED
    frame = pd.DataFrame(EXPECTED, columns=["user", "asin", "overall", "time"])
    assert read(tmp_path, frame.to_json(orient="records", lines=True), "rows.jsonl") == EXPECTED
    frame["time"] = pd.to_datetime(frame["time"], unit="s")
    assert read(tmp_path, frame.to_parquet(), "rows.parquet") == EXPECTED
    assert read(tmp_path, lzma.compress(frame.to_parquet()), "rows.parquet.xz") == EXPECTED
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr(
            "march/rows.jsonl", frame.to_json(orient="records", lines=True, date_format="iso")
        )
    assert read(tmp_path, None, "export.zip") == EXPECTED


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Orders")
    for row in (
        ["Sales, March"],
        [],
        ["Customer ID", "SKU", "Stars", "Date"],
        [7, "1e5", 4.5, datetime(2023, 11, 15), None, "a note"],
        [],
        ["NA", "1234567890123456789", 3, datetime(2023, 11, 16)],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.create_sheet("Products").append(["SKU", "Name"])
    book["Products"].append([12.0, "Mug"])
    book.save(file)
    return file.getvalue()


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    assert read(tmp_path, workbook(), "shop.xlsx") == EXPECTED
    assert read(tmp_path, gzip.compress(workbook()), "shop.xlsx.gz") == EXPECTED
    items = local.load_items(tmp_path / "shop.xlsx", SourceOptions())
    assert items.to_numpy().tolist() == [["12", "Mug"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "user_id,item_id\n" + "x" * 5_000_000, "line 2: longer than the limit"),
        ("a.jsonl", '{"user": ' + "[" * 60 + "]" * 60 + "}", "line 1.*nested more than 50 deep"),
        ("a.jsonl", '{"user": ' + "[" * 100_000, "line 1.*nested more than 50 deep"),
        ("a.json", "{'user': " + "[" * 100_000, "line 1.*nested"),
        ("a.xlsx", CLEAN, "cannot be read"),
        ("a.csv", workbook(), "is an Excel workbook"),
        ("a.json", "[1, 2]", "is not one array of records"),
        ("a.xls", CLEAN, "Save it as .xlsx"),
        ("a.parquet", CLEAN, "not a readable Parquet"),
        ("a.csv.xz", b"\xfd7zXZ\x00broken!!!!!!", "cannot be read"),
    ],
    ids=range(10),
)
def test_limits_and_wrong_types(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, content, name)


def test_a_workbook_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to more than the limit"):
        read(tmp_path, workbook(), "shop.xlsx")


@pytest.mark.parametrize(
    ("description", "text"),
    [
        (["Soft.", "", ["Warm."]], "Soft. Warm."),
        ("<p>Soft</p><ul><li>a &amp; b</li></ul><script>x()</script>", "Soft a & b"),
        ("One<br>two&#8217;s", "One two’s"),
        (
            "<b>Sizes</b> <S>, <P> and <M>; R&D; a<b and c>d",
            "Sizes <S>, <P> and <M>; R&D; a<b and c>d",
        ),
        ("Fits <a medium> dog,  see ?a=1&copy=2", "Fits <a medium> dog,  see ?a=1&copy=2"),
        ("Sizes <M> & <L>,  2 < 3", "Sizes <M> & <L>,  2 < 3"),
    ],
)
def test_descriptions_as_lists_or_html(description, text):
    items = pd.DataFrame({"item_id": ["1"], "description": [nesting.as_text(description)]})
    assert describe_items(items, None)["text"].item() == text
    as_saved = describe_items(items, None, strip_html=False)["text"].item()
    assert as_saved == (description if isinstance(description, str) else text)


def test_settings_for_unusual_tables(tmp_path):
    assert (
        read(tmp_path, CLEAN.replace("user_id", "Shopper"), columns={"user_id": "shopper"})
        == EXPECTED
    )
    assert (
        read(tmp_path, CLEAN.split("\n", 1)[1], header=["user", "item", "rating", "time"])
        == EXPECTED
    )
    assert read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    dated = read(tmp_path, with_times("01/02/1970", "02/01/1970"), date_format="%d/%m/%Y")
    assert [row[3] for row in dated] == [31 * 86_400, 86_400]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        (",".join(map(str, range(200_000))), "200,000 columns, and the limit is 2,000"),
        ("user_id,item_id\n", "no rows"),
        (CLEAN.replace("user_id", "who"), "no column for user_id;.*dataset.columns"),
        (CLEAN.replace(",3,", ",good,"), "row 3: rating 'good' is not a number"),
        ("Title\n" + CLEAN.replace(",3,", ",good,"), "row 4: rating"),
        (with_times("09:30", "10:30"), "row 2: timestamp '09:30' has no date"),
        (with_times("01022024", "13022024"), "row 2.*%d%m%Y"),
        (CLEAN + "a,b,1,2,3\n", "row 4: 5 cells"),
        (CLEAN.replace("007", '"007'), "row 2.*quotation"),
        (with_times("01/02/2024", "03/04/2024"), "row 2.*day or the month"),
        (with_times("1700006400", "soon"), "row 3: timestamp 'soon'"),
        (CLEAN.replace("NA", "Zoë").encode("cp1252"), "not utf-8 text.*dataset.encoding"),
    ],
    ids=lambda x: str(x)[:40],
)
def test_a_faulty_table_names_file_row_and_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"rows.csv.*{message}"):
        read(tmp_path, content)


def test_items_locate_their_pictures(tmp_path):
    (tmp_path / "items.csv").write_text(
        'id,Name,photo\n1,"Mug, ""big""\nand red",a\\b.png\n2,Lamp,https://shop.example/2.png\n3,Cup,\n'
    )
    items = local.load_items(tmp_path / "items.csv", SourceOptions())
    assert items["title"][0] == 'Mug, "big"\nand red'
    assert items["image"].tolist() == [str(tmp_path / "a/b.png"), "https://shop.example/2.png", ""]


def test_an_item_with_two_different_rows_is_refused(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,title\n1,Mug\n1,Mug\n1,Lamp\n")
    with pytest.raises(UserError, match="row 4: item_id '1' has a different row above"):
        local.load_items(tmp_path / "items.csv", SourceOptions())
