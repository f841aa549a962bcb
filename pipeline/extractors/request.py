"""Everything that decides one modality's features."""

from pipeline.extractors.catalogue import WITHOUT_ENCODER, ExtractorSpec, Precision
from pipeline.settings import Device, Settings
from pipeline.settings.modalities import Kind

# It lists the checkpoints whose own code a saved model may run.
TRUSTED = "RECEVAL_TRUST_REMOTE_CODE"


class Request(Settings):
    modality: str
    kind: Kind
    name: str
    spec: ExtractorSpec | None = None
    """For a pretrained network."""
    precision: Precision = "float32"
    batch_size: int | None = None
    device: Device = "auto"
    normalize: bool = False
    """For an extractor that is code."""
    file: str | None = None
    """For `precomputed`."""
    width: int | None = None
    """For `noise`."""
    hide: float = 0
    """The share of the items that lose this modality."""
    is_query: bool = False
    """Whether the texts are words to search for, and not items."""
    reads_needs: bool = True
    """Earlier releases read no checkpoint's needs, and their saved models keep to that."""

    @property
    def has_encoder(self) -> bool:
        return self.name not in WITHOUT_ENCODER
