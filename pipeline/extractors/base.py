"""What an extractor is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError
from pipeline.settings.modalities import Kind

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from pipeline.store.features import Matrix

_BATCH = {"image": 32, "audio": 1, "text": 512, "attributes": 512, "joint": 32}


def joint_content(text: str, picture: bytes) -> bytes:
    return text.replace("\0", "").encode() + b"\0" + picture


def joint_parts(content: bytes) -> tuple[str, bytes]:
    text, _, picture = content.partition(b"\0")
    return text.decode(), picture


class Extractor(ABC):
    """An input is an RGB picture from PIL, a string, a sound's samples, or a dict of cells."""

    kinds: ClassVar[Sequence[Kind]] = ()
    """Of the modalities that it can encode."""
    sampling_rate: ClassVar[int] = 16_000

    def __init__(self, request: Request) -> None:
        self.request = request

    def fit(self, inputs: list[Any]) -> None:  # noqa: B027
        """Optional: learn from all of the catalogue's inputs, before any is encoded."""

    @abstractmethod
    def encode(self, inputs: list[Any]) -> "ArrayLike":
        """One vector for each input."""

    def decoded(self, content: bytes) -> Any:
        import numpy as np  # `check` imports an extractor to learn its kinds, and must be quick.

        from pipeline.store import pictures, sounds

        if self.request.kind == "image":
            return pictures.decode(content)
        if self.request.kind == "joint":
            text, picture = joint_parts(content)
            return {"text": text, "image": pictures.decode(picture) if picture else None}
        if self.request.kind == "audio":
            return np.concatenate([*sounds.windows(content, self.sampling_rate)])
        return content.decode() if self.request.kind == "text" else json.loads(content)

    def batches(
        self, contents: Sequence[bytes], halvings: int = 0
    ) -> "Iterator[tuple[list[int], Matrix]]":
        """Positions in `contents`, and their vectors."""
        import numpy as np
        from more_itertools import chunked

        request = self.request
        size = (request.batch_size or _BATCH[request.kind]) >> halvings
        for batch in chunked(range(len(contents)), max(1, size)):
            output: Any = self.encode([self.decoded(contents[place]) for place in batch])
            try:
                if hasattr(output, "detach"):
                    output = output.detach().float().cpu()
                vectors = np.asarray(output, np.float32)
            except (TypeError, ValueError):
                vectors = np.empty(0, np.float32)
            if vectors.shape[:-1] != (len(batch),) or not vectors.size:
                raise UserError(
                    f"Extractor {request.name} must give one vector of numbers for each input, "
                    "all of one length. Mend its `encode`."
                )
            if request.normalize:
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            yield batch, vectors
