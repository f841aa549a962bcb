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
    "image": "ce8f85a12cd978dd",
    "text": "08c5b32e5c6f2d9d",
}
# The same for sound, which came with the second release: today's digest, and the key it stands for.
SAME_AS_SECOND_RELEASE = {"a6e83c083cb973d5": "2b1d4fd9486218ae"}


def network_code(kind: Kind) -> str:
    return sources([*NETWORKS, *filter(None, [_DECODERS.get(kind)])])[:16]


def other_decoders(kind: Kind) -> list[Path]:
    return [file for other, file in _DECODERS.items() if other != kind]


def recipe(request: Request) -> str | int:
    if request.spec is None:
        return code(EXTRACTORS.file(request.name), without=other_decoders(request.kind))
    found = network_code(request.kind)
    if found == SAME_AS_FIRST_RELEASE.get(request.kind):
        return 1
    return SAME_AS_SECOND_RELEASE.get(found, found)
