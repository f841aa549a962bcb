"""Vectors from a server with OpenAI's protocol for embeddings."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import httpx
import numpy as np
from more_itertools import constrained_batches
from pydantic import BaseModel, ValidationError

from pipeline.datasets.fetching.hosts import FAILURES, Session, cause_of
from pipeline.datasets.options import DownloadOptions
from pipeline.extractors.catalogue import ExtractorSpec
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError
from pipeline.store.cache import Cache, Entry
from pipeline.store.features import Matrix
from pipeline.store.files import digest

KEY = "RECEVAL_API_KEY"
_TEXTS = 64
# OpenAI takes 300,000 tokens in a request, and a token has at least one byte.
_BYTES = 250_000
# A server on a CPU may first have to load its model.
_PATIENT = DownloadOptions(timeout_seconds=300, retries=6)
_CHARACTERS_PER_TOKEN = 4
_REFUSALS = (400, 413, 422)
_TOO_LONG = r"(?i)context length|too long|too large|exceed|maximum|less than \d+ tokens"
_SHORTEST_CUT = 200


class _Vector(BaseModel):
    index: int
    embedding: list[float]


class _Usage(BaseModel):
    prompt_tokens: int = 0


class _Reply(BaseModel):
    data: list[_Vector]
    usage: _Usage | None = None


class Use(NamedTuple):
    """What one text took."""

    tokens: float
    was_cut: bool


class Endpoint:
    def __init__(self, request: Request) -> None:
        assert request.spec is not None
        self._request = request
        self._spec = request.spec
        self._url = f"{str(self._spec.address).rstrip('/')}/embeddings"
        self._key = os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{KEY} holds a character that no key has. Set it again.")
        self._session = Session(_PATIENT)

    def batches(
        self, contents: Sequence[bytes], halvings: int = 0
    ) -> Iterator[tuple[list[int], Matrix]]:
        """Positions in `contents`, and their vectors."""
        spec = self._spec
        most = spec.max_tokens and spec.max_tokens * _CHARACTERS_PER_TOKEN
        for batch in constrained_batches(
            range(len(contents)),
            max_size=_BYTES,
            max_count=self._request.batch_size or _TEXTS,
            get_len=lambda place: len(contents[place]),
            strict=False,
        ):
            texts = [contents[place].decode() for place in batch]
            found, uses = zip(*self._embed([spec.prefix + x[:most] for x in texts]), strict=True)
            if len(set(map(len, found))) > 1 or not found[0]:
                raise self._fault("its vectors are not all of one length")
            if not self._request.is_query:
                _remember(spec, texts, uses)
            vectors = np.array(found, np.float32)
            if spec.normalize:
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            yield list(batch), vectors

    def _embed(self, texts: list[str]) -> list[tuple[list[float], Use]]:
        """Servers have limits of their own. A refused batch is halved, and a long text is cut."""
        try:
            reply = self._session.patiently(self._url, lambda: self._post(texts))
        except httpx.HTTPStatusError as error:
            is_refusal = error.response.status_code in _REFUSALS
            if is_refusal and (half := len(texts) // 2):
                return self._embed(texts[:half]) + self._embed(texts[half:])
            said = error.response.text
            if is_refusal and re.search(_TOO_LONG, said) and len(texts[0]) > _SHORTEST_CUT:
                ((vector, use),) = self._embed([texts[0][: len(texts[0]) * 3 // 4]])
                return [(vector, use._replace(was_cut=True))]
            raise self._fault(f"{cause_of(error)}, {said}") from None
        except FAILURES as error:
            raise self._fault(cause_of(error)) from None
        except ValidationError:
            raise self._fault("its reply holds no embeddings") from None
        rows = sorted(reply.data, key=lambda row: row.index)
        if [row.index for row in rows] != list(range(len(texts))):
            raise self._fault(f"it gave {len(rows)} vectors for {len(texts)} texts")
        each = (reply.usage or _Usage()).prompt_tokens / sum(map(len, texts))
        return [
            (row.embedding, Use(each * len(x), False)) for row, x in zip(rows, texts, strict=True)
        ]

    def _post(self, texts: list[str]) -> _Reply:
        """A redirect could carry the texts to an address that the user never named."""
        response = self._session.client.post(
            self._url,
            json={"model": self._spec.checkpoint, "input": texts, "encoding_format": "float"},
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            follow_redirects=False,
        )
        return _Reply.model_validate_json(response.raise_for_status().content)

    def _fault(self, cause: str) -> UserError:
        """Servers quote a wrong key, whole or by its ends."""
        if self._key:
            ends = "|".join(map(re.escape, (self._key[:6], self._key[-4:])))
            cause = re.sub(rf"[^\s\"']*({ends})[^\s\"']*", "***", cause.replace(self._key, "***"))
        return UserError(
            f"{self._url} gave extractor {self._request.name} no vectors: "
            f"{' '.join(cause.split())[:300]}.\nCheck its address, its checkpoint and {KEY}, and "
            "run again."
        )


def uses_of(spec: ExtractorSpec, texts: Iterable[str]) -> list[Use]:
    """From the cache, for each distinct text."""
    with _uses(spec) as cache:
        return [Use(*json.loads(x.value)) for x in cache.get(map(digest, set(texts))).values()]


def _remember(spec: ExtractorSpec, texts: Sequence[str], uses: Sequence[Use]) -> None:
    entries = (Entry(json.dumps(use).encode()) for use in uses)
    with _uses(spec) as cache:
        cache.put(dict(zip(map(digest, texts), entries, strict=True)))


def _uses(spec: ExtractorSpec) -> Cache:
    return Cache(f"tokens/{digest(spec.model_dump(exclude_defaults=True))[:32]}")
