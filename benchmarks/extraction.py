"""Our extraction beside the libraries' own calls, decoding and preprocessing included."""

import argparse
import io
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from more_itertools import chunked
from PIL import Image
from tabulate import tabulate

from pipeline.config import parse_params
from pipeline.extractors.catalogue import BUILT_IN
from pipeline.extractors.extraction import Extraction

WARM_UP = 16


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


def ours(
    contents: list[bytes], modality: str, precision: str, device: str
) -> tuple[float, np.ndarray]:
    params = parse_params({"extractor": {"precision": precision}, "device": device})
    with tempfile.TemporaryDirectory() as os.environ["RECEVAL_CACHE"]:
        extraction = Extraction(params.request(modality))

        def encode(some: list[bytes]) -> np.ndarray:
            chunks = extraction.run([("", content) for content in some], len(some))
            return np.concatenate([vectors for _, vectors in chunks])

        return timed(encode, contents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("items", type=Path, help="a CSV file with description and image columns")
    parser.add_argument("--count", type=int, default=128)
    options = parser.parse_args()
    items = pd.read_csv(options.items).dropna().head(options.count + WARM_UP)
    pictures = [(options.items.parent / path).read_bytes() for path in items["image"]]
    texts = [text.encode() for text in items["description"]]
    # Two processes, because our encoder changes the allocator's settings. They take turns.
    we, they = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    ways = [("float32", "cpu")]
    if any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
        ways.append(("bfloat16", "cpu"))
    ways += [("float32", "cuda"), ("float16", "cuda")] if torch.cuda.is_available() else []
    rows = []
    for name, modality, contents, eager, sizes in (
        ("ResNet50", "visual", pictures, eager_resnet, (1, 32)),
        ("Sentence-BERT", "textual", texts, eager_sbert, (32,)),
    ):
        results = {f"library, batch {n}": they.submit(eager, contents, n).result() for n in sizes}
        best, exact = max(results.values(), key=lambda result: result[0])
        for way in ways:
            results[f"ours, {', '.join(way)}"] = we.submit(ours, contents, modality, *way).result()
        for how, (rate, vectors) in results.items():
            cosine = torch.cosine_similarity(torch.tensor(vectors), torch.tensor(exact)).min()
            rows.append([name, how, rate, rate / best, float(cosine)])
    headers = ["encoder", "how", "items/s", "gain", "lowest cosine to float32"]
    print(tabulate(rows, headers, "pipe", floatfmt=["", "", ".1f", ".2f", ".4f"]))


if __name__ == "__main__":
    main()
