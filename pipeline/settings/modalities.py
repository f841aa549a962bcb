"""The kinds of content that an item can have."""

from typing import Literal

from pipeline.settings import Settings

Kind = Literal["image", "text", "audio", "attributes", "joint"]
# A joint input is the place of a picture, this mark, and a text. Either may be empty.
BEFORE_TEXT = "\x1e"

BUILT_IN_MODALITIES: dict[str, Kind] = {
    "visual": "image",
    "textual": "text",
    "audio": "audio",
    "attributes": "attributes",
}
MODALITY_OF_KIND: dict[str, str] = {kind: name for name, kind in BUILT_IN_MODALITIES.items()} | {
    "joint": "joint"
}
# Filters look at these two, whatever their extractors, and results always name them.
MAIN_COLUMNS = {"visual": "image", "textual": "text"}


class Modality(Settings):
    kind: Kind
    columns: list[str] = []  # noqa: RUF012
    """Of the items table."""

    @property
    def names_files(self) -> bool:
        return self.kind in ("image", "audio", "joint")
