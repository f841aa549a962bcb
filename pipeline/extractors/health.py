"""Signs that features say less about the items than they should."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pipeline.store.features import Chunk

# A picture that this many items share stands in for their own.
PLACEHOLDER_ITEMS = 5

MEANINGS = {
    "missing": "have no input, and got the mean vector",
    "constant": "have a vector whose values are all equal",
    "duplicated": "share their vector with another item",
    "truncated": "have a text that was cut at the token limit",
    "placeholders": f"have a picture that {PLACEHOLDER_ITEMS} or more items share",
}


class Health:
    """Counts items as their inputs and vectors stream past."""

    def __init__(self) -> None:
        self._pictures: Counter[int] = Counter()
        self._vectors: Counter[int] = Counter()
        self._constant = 0

    def watch_pictures(self, pairs: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        for item, content in pairs:
            self._pictures[hash(content)] += 1
            yield item, content

    def watch_vectors(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for ids, vectors in chunks:
            self._vectors.update(hash(vector.tobytes()) for vector in vectors)
            self._constant += int((vectors.min(1) == vectors.max(1)).sum())
            yield ids, vectors

    def counts(self) -> dict[str, int]:
        counts = {"constant": self._constant, "duplicated": _shared(self._vectors, 2)}
        if self._pictures:
            counts["placeholders"] = _shared(self._pictures, PLACEHOLDER_ITEMS)
        return counts


def _shared(counter: Counter[int], least: int) -> int:
    return sum(count for count in counter.values() if count >= least)


def findings(counts: dict[str, int], items: int) -> list[str]:
    return [
        f"{count:,} of {items:,} items ({count / items:.1%}) {MEANINGS[check]}."
        for check, count in counts.items()
        if count
    ]
