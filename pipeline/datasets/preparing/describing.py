"""Settle each item's title, and its input in each modality."""

import json
from pathlib import Path

import pandas as pd

from pipeline.datasets.columns import item_column
from pipeline.datasets.options import FilterOptions
from pipeline.datasets.preparing.markup import without_html
from pipeline.datasets.reading.content import are_addresses, are_pictures
from pipeline.datasets.reading.nesting import LIST_SEPARATOR
from pipeline.datasets.reading.rows import locations
from pipeline.datasets.shop import Shop
from pipeline.messages.errors import UserError
from pipeline.settings.modalities import BEFORE_TEXT, MAIN_COLUMNS, Modality


def describe_items(
    items: pd.DataFrame, text_fields: list[str] | None, strip_html: bool = True
) -> pd.DataFrame:
    """`item_id, title, text, image`, with "" for what an item lacks."""
    described = items.reindex(columns=["item_id", "title", "description", "image"])
    described = described.astype("str").fillna("")
    if text_fields is None:
        cells = described[["description" if (described["description"] != "").any() else "title"]]
    else:
        cells = _columns(items, text_fields, "dataset.text_fields")
    title, text = (_text(x, strip_html) for x in (described[["title"]], cells))
    return described.assign(title=title, text=text)[["item_id", "title", "text", "image"]]


def titles_of(items: pd.DataFrame, strip_html: bool) -> pd.Series:
    return _text(items[["title"]], strip_html)


def modality_inputs(
    name: str, modality: Modality, items: pd.DataFrame, folder: str | None, options: FilterOptions
) -> pd.DataFrame:
    """`item_id, input`: a text, attributes as JSON, or a row for each of an item's files.

    A column that the table lacks gives no input, because precomputed features need none.
    """
    found = [x for x in modality.columns if item_column(x, list(items))]
    is_whole = found == modality.columns or modality.kind == "joint"
    cells = _columns(items, found if is_whole else [], name)
    if name in MAIN_COLUMNS:
        inputs = describe_items(items, options.text_fields, options.strip_html)[MAIN_COLUMNS[name]]
    elif modality.kind == "text":
        inputs = _text(cells, options.strip_html)
    elif modality.kind == "joint":
        inputs = _pictures_with_text(items, cells, folder, options)
    elif modality.names_files:
        each = pd.Series(cells.to_numpy().tolist(), items.index, object).explode().fillna("")
        files = each.astype("str").str.split(LIST_SEPARATOR).explode()
        inputs = locations(files, None if folder is None else Path(folder))
    else:
        rows = (dict(zip(cells, row, strict=True)) for row in cells.to_numpy())
        texts = [json.dumps(row) if any(row.values()) else "" for row in rows]
        inputs = pd.Series(texts, items.index, "str")
    return _filled(items["item_id"], inputs)


def _pictures_with_text(
    items: pd.DataFrame, cells: pd.DataFrame, folder: str | None, options: FilterOptions
) -> pd.Series:
    """The item's own picture or text serves where none of the named columns holds one."""
    own = describe_items(items, options.text_fields, options.strip_html)
    samples = {name: column[column != ""].head(1000) for name, column in cells.items()}
    showing = [x for x, y in samples.items() if x == "image" or are_pictures(y) or are_addresses(y)]
    pictures = own["image"]
    if showing and showing[0] != "image":
        pictures = locations(cells[showing[0]], None if folder is None else Path(folder))
    words = cells.drop(columns=showing)
    texts = _text(words, options.strip_html) if len(words.columns) else own["text"]
    return (pictures + BEFORE_TEXT + texts).replace(BEFORE_TEXT, "")


def files_of(inputs: pd.DataFrame) -> pd.DataFrame:
    """Without the text of joint inputs."""
    places = inputs["input"].astype("str").str.replace(f"(?s){BEFORE_TEXT}.*", "", regex=True)
    return inputs.assign(input=places)[places != ""]


def inputs_of(shop: Shop, name: str, modality: Modality, options: FilterOptions) -> pd.DataFrame:
    """For the shop's products, in the order of their ids."""
    products = shop.products.sort_values("item_id")
    return modality_inputs(name, modality, products, shop.folder, options)


def _filled(ids: pd.Series, inputs: pd.Series) -> pd.DataFrame:
    inputs = inputs[inputs != ""]
    return pd.DataFrame({"item_id": ids[inputs.index].array, "input": inputs.array})


def require_columns(items: pd.DataFrame, names: list[str], key: str) -> None:
    if unknown := [name for name in names if not item_column(name, list(items))]:
        valid = ", ".join(items.columns.difference(["item_id"])) or "none"
        raise UserError(f"{key}: the items have no {unknown[0]}. Valid: {valid}")


def _columns(items: pd.DataFrame, names: list[str], key: str) -> pd.DataFrame:
    require_columns(items, names, key)
    return items[[item_column(name, list(items)) for name in names]]


def _text(cells: pd.DataFrame, strip_html: bool) -> pd.Series:
    joined = [" ".join(filter(None, row)).replace(LIST_SEPARATOR, " ") for row in cells.to_numpy()]
    texts = pd.Series(joined, cells.index, "str")
    return (texts.map(without_html).astype("str") if strip_html else texts).str.strip()
