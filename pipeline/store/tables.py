"""Parquet files that carry their kind and format version, and CSV that is safe to open."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.messages.errors import UserError
from pipeline.store.files import atomic

FORMAT_VERSION = 1
_FORMULA = re.compile(r"^(?![+-][0-9]+(?:\.[0-9]+)?\Z)([=+\-@\t\r])")


def stamped(schema: pa.Schema, kind: str, **details: Any) -> pa.Schema:
    """The schema with our metadata. Values that are not text are stored as JSON."""
    entries = {"format": kind, "format_version": FORMAT_VERSION, **details}
    return schema.with_metadata(
        {key: v if isinstance(v, str) else json.dumps(v) for key, v in entries.items()}
    )


def read_metadata(path: Path) -> dict[str, str]:
    """The file's metadata, once it is known that this release can read the file."""
    try:
        entries = pq.read_schema(path).metadata or {}
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{path} cannot be read ({error}). Make it again: dvc repro") from None
    metadata = {key.decode(): value.decode() for key, value in entries.items()}
    if int(metadata.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {metadata['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade multimodal-rec-eval."
        )
    return metadata


def write_table(path: Path, frame: pd.DataFrame, kind: str, **details: Any) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    fields = [
        field.with_type(pa.string()) if pa.types.is_large_string(field.type) else field
        for field in table.schema
    ]
    with atomic(path) as temporary:
        pq.write_table(table.cast(stamped(pa.schema(fields), kind, **details)), temporary)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    read_metadata(path)
    return pq.read_table(path, columns=columns).to_pandas()


def write_csv(path: Path, frame: pd.DataFrame, separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    A signed number runs nothing, and must stay as it is to be joined.
    """
    safe = frame.copy()
    for name in safe.select_dtypes(include=["object", "string"]):
        safe[name] = safe[name].replace(_FORMULA, r"'\1", regex=True)
    with atomic(path) as temporary:
        safe.to_csv(
            temporary, sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )
