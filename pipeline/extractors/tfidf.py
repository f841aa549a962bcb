"""Words, weighted by how rare they are. It needs no download."""

from typing import Any

from pipeline.errors import UserError
from pipeline.extractors.base import Extractor

WIDTH = 512
MOST_WORDS = 50_000
# Chinese and Japanese put no spaces between words, so there each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"


class TfIdf(Extractor):
    """A vocabulary of more than WIDTH words is reduced to its top singular vectors."""

    kinds = ("text",)

    def fit(self, inputs: list[str]) -> None:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._words = TfidfVectorizer(
            strip_accents="unicode", token_pattern=_WORD, sublinear_tf=True, max_features=MOST_WORDS
        )
        try:
            table = self._words.fit_transform(inputs)
        except ValueError:
            raise UserError(f"No item's {self.request.modality} input has a word.") from None
        self._reduction = None
        if table.shape[1] > WIDTH:
            self._reduction = TruncatedSVD(min(WIDTH, len(inputs)), random_state=0).fit(table)

    def encode(self, inputs: list[str]) -> Any:
        from sklearn.preprocessing import normalize

        table = self._words.transform(inputs)
        return normalize(self._reduction.transform(table)) if self._reduction else table.toarray()
