"""What a saved model remembers of an encoder, to encode new items and words as it did the old."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipeline.datasets.options import DownloadOptions, FilterOptions, is_url
from pipeline.datasets.preparing.describing import modality_inputs
from pipeline.extractors import EXTRACTORS
from pipeline.extractors.encoding import Encoding
from pipeline.extractors.extraction import Extraction, learns
from pipeline.extractors.features import Features
from pipeline.extractors.request import TRUSTED, Request
from pipeline.kernels.backend import choose_device
from pipeline.messages.errors import UserError
from pipeline.settings.modalities import BEFORE_TEXT, Modality
from pipeline.store import fingerprints
from pipeline.store.features import Chunk
from pipeline.store.files import item_file
from pipeline.store.savable import Savable

log = logging.getLogger(__name__)

# For the files whose requests lack these keys.
_AS_EARLIER = {"reads_needs": False, "keeps_marks": False}


@dataclass(frozen=True, eq=False)
class Encoder(Savable, saved_as="Encoder"):
    request: dict[str, Any]
    revision: str
    modality: dict[str, Any]
    text: dict[str, Any]
    """How an item's text is put together."""
    fitted_on: list[str]
    code: str = ""
    """A digest of a custom extractor's files. Version 1 has none."""
    marks: pd.DataFrame | None = None
    """`item_id`, and as `mark` a hash of the input that was encoded. Version 1 has none."""

    @classmethod
    def of(cls, encoding: Encoding, revision: str, inputs: pd.DataFrame | None) -> "Encoder | None":
        """None where there is no encoder, or where it learnt from files.

        Without the `inputs`, it notices changed content from its first update on.
        """
        request = encoding.request
        if not request.has_encoder or (learns(request) and encoding.modality.names_files):
            return None
        return cls(
            request=request.model_dump(mode="json", exclude={"batch_size"}),
            revision=revision,
            modality=encoding.modality.model_dump(),
            text=encoding.model_dump(include={"text_fields", "strip_html"}),
            fitted_on=inputs["input"].tolist() if inputs is not None and learns(request) else [],
            code=_own_code(request),
            marks=None if inputs is None else _marks(inputs, encoding.modality),
        )

    @property
    def encoding(self) -> Encoding:
        return Encoding.parse({"request": self.request, "modality": self.modality, **self.text})

    @property
    def reads_words(self) -> bool:
        """A picture encoder may have a text tower."""
        spec = self.request["spec"] or {"modalities": []}
        return self.request["kind"] == "text" or "textual" in spec["modalities"]

    def is_same_as(self, other: "Encoder") -> bool:
        """Whether the two give one input the same vector, rounding aside."""

        def identity(encoder: Encoder) -> list[Any]:
            request = Request.parse(_AS_EARLIER | encoder.request)
            places = {"checkpoint", "revision", "trust_remote_code"}
            how = request.spec.model_dump(exclude=places) if request.spec else request.name
            if request.name == "tfidf" and not all(map(str.isascii, encoder.fitted_on)):
                how = f"tfidf {request.keeps_marks}"
            return [how, request.normalize, encoder.revision, sorted(encoder.fitted_on)]

        has_other_code = self.code and other.code and self.code != other.code
        return identity(self) == identity(other) and not has_other_code

    def encode_changed(
        self, items: pd.DataFrame, known: pd.Index, folder: str | None, download: DownloadOptions
    ) -> tuple[list[Chunk], "Encoder"]:
        """The vectors of the items whose input is new, and an encoder that remembers them."""
        modality = Modality.parse(self.modality)
        options = FilterOptions.parse(self.text)
        if items.columns.equals(pd.Index(["item_id"])):
            return [], self
        inputs = modality_inputs(self.request["modality"], modality, items, folder, options)
        now = _marks(inputs, modality)
        earlier = now if self.marks is None else self.marks
        earlier = earlier[earlier["item_id"].isin(known)]
        unchanged = now.merge(earlier)["item_id"]
        chunks = self._encode(inputs[~inputs["item_id"].isin(unchanged)], download)
        encoded = now[now["item_id"].isin([item for ids, _ in chunks for item in ids])]
        marks = pd.concat([earlier, encoded]).drop_duplicates("item_id", keep="last")
        return chunks, replace(self, marks=marks)

    def encode_words(self, words: str) -> np.ndarray:
        with self._advising_trust():
            return self._for_words.encode_one(words)

    def _encode(self, inputs: pd.DataFrame, download: DownloadOptions) -> list[Chunk]:
        if inputs.empty:
            return []
        ids = pd.Index(inputs["item_id"].unique())
        features = Features(
            request=self._request,
            ids=ids,
            inputs=inputs,
            row_ids=ids,
            # The next update tries again whatever fails in this one.
            download=download.model_copy(update={"max_failure_share": 1, "skip_unreachable": True}),
            fitted_on=self.fitted_on,
        )
        self._require_same(features.record)
        try:
            with self._advising_trust():
                return list(features)
        except UserError:
            if len(features.failures) < len(inputs):
                raise
            return []
        finally:
            for item, location, cause in features.failures:
                log.warning(f"Item {item}, {location}: {cause}")

    @cached_property
    def _for_words(self) -> Extraction:
        request = self._request.model_copy(update={"kind": "text", "is_query": True})
        extraction = Extraction(request, fitted_on=self.fitted_on)
        self._require_same(extraction.metadata)
        return extraction

    @cached_property
    def _request(self) -> Request:
        """A file never names code that runs: neither an address, nor the hub's own code."""
        request = _on_present_device(Request.parse(_AS_EARLIER | self.request | {"hide": 0}))
        request.require_allowed()
        spec = request.spec
        if spec is None:
            self._require_same_code(request)
            return request
        pinned: dict[str, Any] = {"trust_remote_code": spec.trust_remote_code and self._is_trusted}
        if spec.library not in ("torchvision", "endpoint") and not self.revision.startswith(
            "sha256:"
        ):
            pinned["revision"] = self.revision
        return request.model_copy(update={"spec": spec.model_copy(update=pinned)})

    @property
    def _is_trusted(self) -> bool:
        return self.request["spec"]["checkpoint"] in os.environ.get(TRUSTED, "").split(",")

    @contextmanager
    def _advising_trust(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            spec = self.request["spec"]
            if not spec or not spec["trust_remote_code"] or self._is_trusted:
                raise
            raise UserError(
                f"The model's encoder runs code that comes with {spec['checkpoint']}, which a "
                f"saved file cannot allow. If you trust that code, set the environment variable "
                f"{TRUSTED} to {spec['checkpoint']}"
            ) from None

    def _require_same_code(self, request: Request) -> None:
        if not EXTRACTORS.is_named(request.name):
            raise UserError(
                f"The extractor {request.name} is not in this project or an installed "
                "package. Run this where it is, or give the vectors as features."
            )
        if self.code and self.code != _own_code(request):
            raise UserError(
                f"The extractor {request.name} has changed since the model was fitted, so its "
                f"vectors may not fit the model's. Restore {EXTRACTORS.file(request.name)}, or "
                "fit the model again."
            )

    def _require_same(self, record: dict[str, Any]) -> None:
        if record.get("revision", "") != self.revision:
            raise UserError(
                f"The weights of {record['checkpoint']} have changed since the model was fitted. "
                "Restore them, or fit the model again."
            )


def _own_code(request: Request) -> str:
    if request.spec or request.name in EXTRACTORS.built_in:
        return ""
    return fingerprints.own_code(EXTRACTORS.file(request.name))


def _on_present_device(request: Request) -> Request:
    try:
        choose_device(request.device)
    except UserError:
        log.warning(
            f"Warning: the model's encoder had device: {request.device}. There is none here."
        )
        return request.model_copy(update={"device": "auto"})
    return request


def _marks(inputs: pd.DataFrame, modality: Modality) -> pd.DataFrame:
    """A file counts by its bytes, and an address by itself. An item's several inputs add up."""
    contents = inputs["input"].to_numpy(object, copy=True)
    if modality.names_files:
        parts = [x.partition(BEFORE_TEXT) for x in contents]
        local = [n for n, (place, _, _) in enumerate(parts) if not is_url(place)]
        digests = fingerprints.file_digests(item_file(parts[n][0]) for n in local)
        contents[local] = [x + parts[n][2] for n, x in zip(local, digests, strict=True)]
    hashes = pd.util.hash_array(contents, categorize=False).view(np.int64)
    marks = pd.DataFrame({"item_id": inputs["item_id"].array, "mark": hashes})
    return marks.groupby("item_id", as_index=False, sort=False).sum()
