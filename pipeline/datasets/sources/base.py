"""What a source is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from pipeline.datasets.names import SOURCES
from pipeline.datasets.options import DownloadOptions, SourceOptions
from pipeline.datasets.shop import Shop


@dataclass(frozen=True)
class Source(ABC):
    options: SourceOptions
    download: DownloadOptions
    scratch: Path
    """A folder for files that the items name, if the source has to make them."""

    @abstractmethod
    def load(self) -> Shop: ...

    def load_for_ratings(self) -> Shop:
        """With the side features of the rating study, where it has others."""
        return self.load()


def open_source(options: SourceOptions, download: DownloadOptions, scratch: Path) -> Source:
    return SOURCES.load(options.family)(options, download, scratch)
