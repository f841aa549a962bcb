"""Words, weighted by how rare they are. It needs no download."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import regex

from pipeline.extractors.base import Extractor
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError

WIDTH = 512
MOST_WORDS = 50_000
# These scripts put no spaces between words, so their characters and pairs of them count as words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_RUNS = regex.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+)")
# Writers leave out accents, and the vowel points of Hebrew and Arabic. Other marks change a word.
_OPTIONAL_MARKS = regex.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0652]")
# For the saved models whose vectors were made without any marks.
_EARLIER_WORDS = {
    "strip_accents": "unicode",
    "token_pattern": "[\u3040-\u30ff\u3400-\u9fff]|[^\\W\u3040-\u30ff\u3400-\u9fff]+",
}


def words(text: str) -> Iterator[str]:
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text.lower()))
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFC", bare)):
        if word:
            yield word
        else:
            characters = regex.findall(r"\X", unspaced)
            yield from characters
            yield from map("".join, pairwise(characters))


class TfIdf(Extractor):
    """A vocabulary of more than WIDTH words is reduced to its top singular vectors."""

    kinds = ("text",)

    def __init__(self, request: Request) -> None:
        # Here, so that the slow import counts neither in `check` nor as a cost of each item.
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        super().__init__(request)
        reading = {"analyzer": words} if request.keeps_marks else _EARLIER_WORDS
        self._words = TfidfVectorizer(**reading, sublinear_tf=True, max_features=MOST_WORDS)
        self._reduction = TruncatedSVD(random_state=0)

    def fit(self, inputs: list[str]) -> None:
        try:
            table = self._words.fit_transform(inputs)
        except ValueError:
            raise UserError(f"No item's {self.request.modality} input has a word.") from None
        if table.shape[1] > WIDTH:
            self._reduction.set_params(n_components=min(WIDTH, len(inputs))).fit(table)

    def encode(self, inputs: list[str]) -> Any:
        from sklearn.preprocessing import normalize

        table = self._words.transform(inputs)
        if table.shape[1] > WIDTH:
            return normalize(self._reduction.transform(table))
        return table.toarray()
