"""Our extraction beside the libraries' own calls, decoding and preprocessing included."""

import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from more_itertools import chunked
from PIL import Image

from pipeline.extractors.catalogue import BUILT_IN
from pipeline.extractors.extraction import Extraction
from pipeline.project.config import parse_params

WARM_UP, COUNT = 16, 128


def timed(
    encode: Callable[[list[bytes]], np.ndarray], contents: list[bytes]
) -> tuple[float, np.ndarray]:
    encode(contents[:WARM_UP])
    start = time.perf_counter()
    vectors = encode(contents[WARM_UP:])
    return len(vectors) / (time.perf_counter() - start), vectors


@torch.no_grad()
def eager_resnet(contents: list[bytes], batch_size: int) -> tuple[float, np.ndarray]:
    from transformers import AutoImageProcessor, AutoModel

    name = BUILT_IN["resnet50"]["checkpoint"]
    model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)

    def encode(some: list[bytes]) -> np.ndarray:
        batches = chunked((Image.open(io.BytesIO(c)).convert("RGB") for c in some), batch_size)
        outputs = [model(**processor(batch, return_tensors="pt")) for batch in batches]
        return torch.cat([output.pooler_output.flatten(1) for output in outputs]).numpy()

    return timed(encode, contents)


def eager_sbert(contents: list[bytes], batch_size: int) -> tuple[float, np.ndarray]:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(BUILT_IN["sbert"]["checkpoint"], device="cpu")
    return timed(
        lambda some: model.encode([c.decode() for c in some], batch_size=batch_size), contents
    )


def ours(contents: list[bytes], modality: str, mode: dict, device: str) -> tuple[float, np.ndarray]:
    params = parse_params({"extractor": mode, "device": device})
    with tempfile.TemporaryDirectory() as os.environ["RECEVAL_CACHE"]:
        extraction = Extraction(params.request(modality))

        def encode(some: list[bytes]) -> np.ndarray:
            chunks = extraction.run([("", content) for content in some], len(some))
            return np.concatenate([vectors for _, vectors in chunks])

        return timed(encode, contents)


def rates(table: Path) -> Iterator[dict[str, object]]:
    items = pd.read_csv(table).dropna().head(COUNT + WARM_UP)
    pictures = [(table.parent / path).read_bytes() for path in items["image"]]
    texts = [text.encode() for text in items["description"]]
    # Two processes, because our encoder changes the allocator's settings. They take turns.
    we, they = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    ways = [({"precision": "float32"}, "cpu")]
    if any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
        ways.append(({"precision": "bfloat16"}, "cpu"))
    if torch.cuda.is_available():
        ways += [({"precision": x}, "cuda") for x in ("float32", "float16")]
    for name, modality, contents, eager, fast in (
        ("ResNet50", "visual", pictures, eager_resnet, {"picture_size": 160}),
        ("Sentence-BERT", "textual", texts, eager_sbert, {"precision": "int8"}),
    ):
        plain = they.submit(eager, contents, 32).result()[0]
        yield {"encoder": name, "mode": "the library, batch 32", "items/s": plain}
        for way in [*ways, (fast, "cpu")]:
            rate = we.submit(ours, contents, modality, *way).result()[0]
            yield {"encoder": name, "mode": way, "items/s": rate, "gain": rate / plain}
