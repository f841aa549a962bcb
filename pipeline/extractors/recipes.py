"""The code that decides an extractor's vectors, and so belongs in their cache key."""

from pathlib import Path

from pipeline.extractors import EXTRACTORS
from pipeline.extractors.request import Request
from pipeline.modalities import Kind
from pipeline.store.fingerprints import PACKAGE, code, sources

NETWORKS = [PACKAGE / f"extractors/{x}.py" for x in ("pretrained", "networks", "acceleration")]
_DECODERS = {"image": PACKAGE / "store/pictures.py", "audio": PACKAGE / "store/sounds.py"}

# Code that is known to give the vectors of the first release, whose caches therefore stay in use.
# After an edit that leaves the vectors as they are, put the new digests here: a test names them.
SAME_AS_FIRST_RELEASE = {
    "image": "ffd4e0a2b6588392",
    "text": "511b0d6d44540cea",
}


def network_code(kind: Kind) -> str:
    return sources([*NETWORKS, *filter(None, [_DECODERS.get(kind)])])[:16]


def other_decoders(kind: Kind) -> list[Path]:
    return [file for other, file in _DECODERS.items() if other != kind]


def recipe(request: Request) -> str | int:
    if request.spec is None:
        return code(EXTRACTORS.file(request.name), without=other_decoders(request.kind))
    found = network_code(request.kind)
    return 1 if found == SAME_AS_FIRST_RELEASE.get(request.kind) else found
