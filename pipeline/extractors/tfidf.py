"""Words, weighted by how rare they are. It needs no download."""

from typing import Any

from pipeline.extractors.base import Extractor
from pipeline.extractors.request import Request
from pipeline.messages.errors import UserError

WIDTH = 512
MOST_WORDS = 50_000
# Chinese and Japanese put no spaces between words, so there each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"


class TfIdf(Extractor):
    """A vocabulary of more than WIDTH words is reduced to its top singular vectors."""

    kinds = ("text",)

    def __init__(self, request: Request) -> None:
        # Here, so that the slow import counts neither in `check` nor as a cost of each item.
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        super().__init__(request)
        self._words = TfidfVectorizer(
            strip_accents="unicode", token_pattern=_WORD, sublinear_tf=True, max_features=MOST_WORDS
        )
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
