"""Pictures: how they are decoded, and the shards that they are packed into."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked
from PIL import Image, ImageOps

from pipeline.messages.errors import BadFileError
from pipeline.store.files import atomic
from pipeline.store.tables import read_metadata, stamped

MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_DEEP_MODES = "IF"
_GROUP = 32
_GROUPS_PER_SHARD = 256
_SCHEMA = stamped(pa.schema({"item_id": pa.string(), "image": pa.binary()}), "images")


def decode(content: bytes) -> Image.Image:
    """The first frame as a viewer shows it: upright, in RGB, on white where it is transparent."""
    try:
        opened = Image.open(io.BytesIO(content), formats=FORMATS)
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        picture = ImageOps.exif_transpose(opened)
        if picture.mode[0] in _DEEP_MODES:
            picture = _in_eight_bits(np.asarray(picture))
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert("RGB")
    except Image.DecompressionBombError:
        raise BadFileError(f"more than {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise BadFileError(_why_unread(content)) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise BadFileError(f"damaged picture: {error}") from None


def is_deep(content: bytes) -> bool:
    """Whether it has more than eight bits a channel."""
    if not content.startswith((b"II", b"MM", b"\x89PNG")):
        return False
    return Image.open(io.BytesIO(content), formats=FORMATS).mode[0] in _DEEP_MODES


def _in_eight_bits(values: np.ndarray) -> Image.Image:
    """Converting would clip. A file does not say what white is, so the usual ranges are tried."""
    whites: list[float] = [2**8, 2**12, 2**16]
    if values.dtype.kind == "f":
        whites.insert(0, 1.001)
    values = np.nan_to_num(values.astype(float), posinf=0).clip(0)
    white = next((x for x in whites if values.max() < x), values.max() + 1)
    return Image.fromarray((values * 256 / white).astype(np.uint8))


def _why_unread(content: bytes) -> str:
    if content[4:8] == b"ftyp" and content[8:11] in (b"hei", b"hev", b"mif", b"msf"):
        return "a HEIC picture, as phones take them. Save it as JPEG"
    if content.startswith((b"II*", b"MM\0*")):
        return "a kind of TIFF that is not read, such as colour in floats. Save it as PNG"
    if b"<svg" in content[:500]:
        return "an SVG drawing. Save it as PNG"
    return f"not a picture (it starts with {content[:15]!r})"


def write_shards(folder: Path, pictures: Iterable[tuple[str, bytes]]) -> None:
    """Pack (item id, file content) pairs, holding only a few in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in _shards(folder):
        stale.unlink()
    groups = chunked(pictures, _GROUP)
    for number, first in enumerate(groups):
        with (
            atomic(folder / f"shard-{number:05}.parquet") as temporary,
            pq.ParquetWriter(temporary, _SCHEMA, compression="none", write_statistics=False) as out,
        ):
            for group in chain([first], islice(groups, _GROUPS_PER_SHARD - 1)):
                out.write_table(pa.table(list(zip(*group, strict=True)), schema=_SCHEMA))


def read_shards(folder: Path) -> Iterator[tuple[str, bytes]]:
    for shard in _shards(folder):
        read_metadata(shard)
        with pq.ParquetFile(shard) as file:
            for group in range(file.num_row_groups):
                yield from zip(*file.read_row_group(group).to_pydict().values(), strict=True)


def packed_ids(folder: Path) -> list[str]:
    columns = (pq.read_table(shard, columns=["item_id"]).column(0) for shard in _shards(folder))
    return [item for column in columns for item in column.to_pylist()]


def _shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("shard-*.parquet"))
