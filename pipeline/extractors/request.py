"""Everything that decides one modality's features."""

import os

from pipeline.extractors.catalogue import WITHOUT_ENCODER, ExtractorSpec, Precision
from pipeline.messages.errors import UserError
from pipeline.settings import Device, Settings
from pipeline.settings.modalities import Kind

# It lists the checkpoints whose own code a saved model may run.
TRUSTED = "RECEVAL_TRUST_REMOTE_CODE"
# It lists the endpoints that a saved model may call.
ALLOWED = "RECEVAL_ALLOW_ENDPOINTS"
# Those that the user's own settings have named in this process.
named_endpoints: set[str] = set()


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
    keeps_marks: bool = True
    """Nor did their tfidf keep vowel signs."""

    @property
    def has_encoder(self) -> bool:
        return self.name not in WITHOUT_ENCODER

    def require_allowed(self) -> None:
        """For a request from a saved file, which alone must not send texts or the key anywhere."""
        allowed = {*named_endpoints, *os.environ.get(ALLOWED, "").split(",")}
        if self.spec and self.spec.address and self.spec.address not in allowed:
            raise UserError(
                f"The model's encoder sends text to {self.spec.address}, which a saved file cannot "
                f"allow. If you trust that server, set the environment variable {ALLOWED} to its "
                "address."
            )
