"""Everything that decides one modality's features."""

from pipeline.extractors.catalogue import ExtractorSpec, Modality, Precision
from pipeline.settings import Device, Settings


class Request(Settings):
    modality: Modality
    name: str
    spec: ExtractorSpec | None = None
    precision: Precision = "float32"
    batch_size: int | None = None
    device: Device = "auto"
    file: str | None = None
    """For `precomputed`."""
    width: int | None = None
    """For `noise`."""
