"""Excel workbooks, as streams of rows of text."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pipeline.datasets.reading.records import as_text, open_bytes
from pipeline.errors import UserError

MAX_UNPACKED_BYTES = 1_000_000_000


@contextmanager
def open_sheets(path: Path) -> Iterator[list[Iterator[list[str]]]]:
    import openpyxl  # Slow to import, and most tables are not workbooks.

    # It warns of styles and extensions, which say nothing about the cells.
    with open_bytes(path) as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        if sum(part.file_size for part in zipfile.ZipFile(file).filelist) > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB. "
                "Save it as CSV."
            )
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                yield [_rows(sheet) for sheet in workbook.worksheets]
        except (KeyError, ValueError, SyntaxError) as error:
            raise UserError(
                f"{path} is not a readable workbook ({error}). Save it again."
            ) from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
    return ([_text(cell) for cell in row] for row in sheet.iter_rows())


def _text(cell: Any) -> str:
    """The number 7 under the format 000 is the id 007."""
    text = as_text(cell.value)
    padded = text.isdecimal() and cell.data_type == "n" and not cell.number_format.strip("0")
    return text.zfill(len(cell.number_format)) if padded else text
