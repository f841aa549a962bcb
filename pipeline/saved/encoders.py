"""What a saved model remembers of an encoder, to encode new items and words as it did the old."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipeline.datasets.options import DownloadOptions, FilterOptions
from pipeline.datasets.preparing.describing import modality_inputs
from pipeline.errors import UserError
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.extraction import Extraction, learns
from pipeline.extractors.features import Features
from pipeline.extractors.request import Request
from pipeline.modalities import Modality
from pipeline.store.arrays import Savable
from pipeline.store.features import Chunk

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Encoder(Savable):
    request: dict[str, Any]
    revision: str
    modality: dict[str, Any]
    text: dict[str, Any]
    """How an item's text is put together."""
    fitted_on: list[str]

    @classmethod
    def of(
        cls,
        request: Request,
        revision: str,
        modality: Modality,
        options: FilterOptions,
        inputs: pd.DataFrame,
    ) -> "Encoder | None":
        """None where there is no encoder, or where it learnt from files."""
        if not request.has_encoder or (learns(request) and modality.names_files):
            return None
        fitted_on = inputs["input"].tolist() if learns(request) else []
        text = options.model_dump(include={"text_fields", "strip_html"})
        given = request.model_dump(mode="json", exclude={"device", "batch_size"})
        return cls(given, revision, modality.model_dump(), text, fitted_on)

    @property
    def reads_words(self) -> bool:
        """A picture encoder may have a text tower."""
        spec = self.request["spec"] or {"modalities": []}
        return self.request["kind"] == "text" or "textual" in spec["modalities"]

    def encode(
        self, items: pd.DataFrame, folder: str | None, download: DownloadOptions
    ) -> list[Chunk]:
        """For those of the items that have input."""
        request, modality = self._request, Modality.parse(self.modality)
        inputs = modality_inputs(
            request.modality, modality, items, folder, FilterOptions.parse(self.text)
        )
        if inputs.empty:
            return []
        ids, patient = (
            pd.Index(items["item_id"]),
            download.model_copy(update={"max_failure_share": 1}),
        )
        features = Features(request, ids, inputs, ids, False, patient, fitted_on=self.fitted_on)
        self._require_same(features.record)
        try:
            return list(features)
        except UserError:
            if len(features.failures) < len(inputs):
                raise
            return []
        finally:
            for item, location, cause in features.failures:
                log.warning(f"Item {item}, {location}: {cause}")

    def encode_words(self, words: str) -> np.ndarray:
        return self._for_words.encode_one(words)

    @cached_property
    def _for_words(self) -> Extraction:
        request = self._request.model_copy(update={"kind": "text"})
        extraction = Extraction(request, fitted_on=self.fitted_on)
        self._require_same(extraction.metadata)
        return extraction

    @cached_property
    def _request(self) -> Request:
        """A file never names code that runs: neither an address, nor the hub's own code."""
        request = Request.parse(self.request)
        if request.spec is None:
            if not EXTRACTORS.is_named(request.name):
                raise UserError(
                    f"The extractor {request.name} is not in this project or an installed "
                    "package. Run this where it is, or give the vectors as features."
                )
            return request
        is_on_hub = request.spec.library != "torchvision" and not self.revision.startswith(
            "sha256:"
        )
        pinned = {"trust_remote_code": False} | ({"revision": self.revision} if is_on_hub else {})
        return request.model_copy(update={"spec": request.spec.model_copy(update=pinned)})

    def _require_same(self, record: dict[str, Any]) -> None:
        if record.get("revision", "") != self.revision:
            raise UserError(
                f"The weights of {record['checkpoint']} have changed since the model was fitted. "
                "Restore them, or fit the model again."
            )
