"""One modality's vectors for some items, whatever the extractor."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from more_itertools import chunked

from pipeline.cluster.options import LOCAL, ClusterOptions
from pipeline.datasets.fetching.collector import Collector, Failure
from pipeline.datasets.options import DownloadOptions
from pipeline.datasets.preparing.describing import files_of
from pipeline.extractors import languages
from pipeline.extractors.base import joint_content
from pipeline.extractors.catalogue import ExtractorSpec
from pipeline.extractors.endpoint import uses_of
from pipeline.extractors.extraction import Extraction
from pipeline.extractors.health import Health, findings
from pipeline.extractors.imputation import Imputer
from pipeline.extractors.noise import noise
from pipeline.extractors.precomputed import precomputed
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError
from pipeline.settings.modalities import BEFORE_TEXT
from pipeline.store.features import CHUNK_ITEMS, Chunk
from pipeline.store.files import user_path

log = logging.getLogger(__name__)


@dataclass
class Features:
    """Iterate once for the vectors. `record` and `failures` are complete after that."""

    request: Request
    ids: pd.Index
    inputs: pd.DataFrame
    """`item_id, input`, of these items."""
    row_ids: pd.Index
    """Whose row is which in a bare matrix."""
    impute: bool = False
    download: DownloadOptions = field(default_factory=DownloadOptions)
    cluster: ClusterOptions = LOCAL
    contents: Iterable[tuple[str, bytes]] | None = None
    """The inputs' files, where they have been collected before."""
    fitted_on: Sequence[str] = ()

    def __post_init__(self) -> None:
        request = self.request
        self._extraction = (
            Extraction(request, self.cluster, self.fitted_on) if request.has_encoder else None
        )
        self.record: dict[str, Any] = {"extractor": request.name, "checkpoint": request.file or ""}
        if self._extraction:
            self.record |= self._extraction.metadata
        self.failures: list[Failure] = []
        self._shown = self.ids
        if request.hide:
            self._shown = _without_a_share(self.ids, request)
            self.inputs = self.inputs[self.inputs["item_id"].isin(self._shown)]
            self.contents = self.contents and (x for x in self.contents if x[0] in self._shown)
            self.impute = True

    def __iter__(self) -> Iterator[Chunk]:
        request = self.request
        health = Health()
        imputer = Imputer(self.ids)
        yield from imputer.watch(health.watch_vectors(self._found(health)))
        if request.file and imputer.lacking and not (self.impute and imputer.present):
            raise UserError(
                f"{request.file} has features for {imputer.present:,} items and lacks "
                f"{len(imputer.lacking):,}, such as {next(iter(imputer.lacking))!r}. Check that "
                "its ids are the dataset's. To give the others the mean, set dataset.missing to "
                "impute."
            )
        if not imputer.present:
            raise UserError(
                f"No item has {request.modality} input. Set extractor.{request.modality} to none."
            )
        if self.impute:
            yield from imputer.means()
        self._note(health, imputer.present, len(imputer.lacking) if self.impute else 0)

    def require_readable(self) -> None:
        """By the checkpoint's known languages, or else by its tokenizer."""
        texts = self.inputs["input"].tolist()
        lost = languages.share_in_other_scripts(self.request, texts)
        if lost is None and self._extraction and not self._endpoint:
            judged = languages.some_of(texts)
            lost = self._extraction.count_lost(judged) / len(judged)
        languages.require_readable(self.request, lost)

    @property
    def _endpoint(self) -> ExtractorSpec | None:
        spec = self.request.spec
        return spec if spec and spec.address else None

    def frame(self) -> pd.DataFrame:
        """Indexed by `item_id`."""
        ids, vectors = zip(*self, strict=True)
        index = pd.Index([item for some in ids for item in some], name="item_id")
        return pd.DataFrame(np.concatenate(vectors), index)

    def _found(self, health: Health) -> Iterator[Chunk]:
        request = self.request
        contents = self.contents
        if request.file:
            return precomputed(user_path(request.file), self._shown, self.row_ids)
        if self._extraction is None:
            return noise(self._shown, request.modality, request.width or 1)
        if request.kind in ("text", "attributes"):
            contents = ((item, x.encode()) for item, x in self.inputs.itertuples(index=False))
        elif contents is None:
            contents = collector = Collector(
                files_of(self.inputs), self.download, self.cluster, request.kind
            )
            self.failures = collector.failures
        if request.kind == "joint":
            contents = _with_texts(contents, self.inputs)
        if request.kind == "image":
            contents = health.watch_pictures(contents)
        chunks = self._extraction.run(contents, len(self.inputs))
        return chunks if self.inputs["item_id"].is_unique else _means_by_item(chunks)

    def _note(self, health: Health, present: int, imputed: int) -> None:
        name = self.request.name
        checks = {"missing": imputed, **health.counts()}
        seconds = 0.0
        if extraction := self._extraction:
            if self._endpoint:
                uses = uses_of(self._endpoint, self.inputs["input"])
                checks["truncated"] = sum(use.was_cut for use in uses)
                self.record["tokens"] = round(sum(use.tokens for use in uses))
                log.info(f"{name}: these texts took {self.record['tokens']:,} tokens.")
            elif self.request.kind == "text" and self.request.spec:
                checks["truncated"] = extraction.count_truncated(self.inputs["input"])
            log.info(f"{name}: encoded {extraction.encoded:,} new inputs for {present:,} items.")
            seconds = round(extraction.seconds, 3)
        for finding in findings(checks, present + imputed):
            log.info(f"{name}: {finding}")
        self.record |= {"items": present, "imputed": imputed, "seconds": seconds, "checks": checks}


def _with_texts(
    pictures: Iterable[tuple[str, bytes]], inputs: pd.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """An item without a picture goes by its text alone."""
    texts = {item: x.partition(BEFORE_TEXT)[2] for item, x in inputs.itertuples(index=False)}
    for item, picture in pictures:
        yield item, joint_content(texts.pop(item), picture)
    yield from ((item, joint_content(text, b"")) for item, text in texts.items() if text)


def _without_a_share(ids: pd.Index, request: Request) -> pd.Index:
    """The same items go for every encoder, and a larger share takes those of a smaller one."""
    lots = pd.util.hash_array((f"{request.modality} " + ids).to_numpy(object))
    return ids[np.argsort(np.argsort(lots)) >= round(request.hide * len(ids))]


def _means_by_item(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """An item's files follow one another."""
    rows = (row for chunk in chunks for row in zip(*chunk, strict=True))
    means = ((k, np.mean([x for _, x in own], 0)) for k, own in groupby(rows, lambda row: row[0]))
    for some in chunked(means, CHUNK_ITEMS):
        yield [item for item, _ in some], np.stack([mean for _, mean in some])
