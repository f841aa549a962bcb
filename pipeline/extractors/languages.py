"""Whether an encoder can read the items' text."""

from collections.abc import Sequence

import regex

from pipeline.extractors.catalogue import ENGLISH, FACTS
from pipeline.extractors.request import Request
from pipeline.messages.errors import UnreadableError

MULTILINGUAL = "multilingual"
# A text is lost on an encoder that cannot read this share of its letters or its tokens.
LOST_SHARE = 0.3
# It must read all but this share of the texts.
MOST_LOST = 0.1
JUDGED_TEXTS = 2000
_JUDGED_CHARACTERS = 500
_LETTER = regex.compile(r"\p{L}")
_LATIN = regex.compile(r"\p{Latin}")


def some_of(texts: Sequence[str]) -> list[str]:
    return [x[:_JUDGED_CHARACTERS] for x in texts[:: 1 + len(texts) // JUDGED_TEXTS]]


def share_in_other_scripts(request: Request, texts: Sequence[str]) -> float | None:
    """For an English encoder. None where nothing is known of the checkpoint's languages."""
    if request.spec is None or request.kind != "text" or not len(texts):
        return 0
    if request.spec.address or (facts := FACTS.get(request.spec.checkpoint)) is None:
        return None
    if facts.languages != ENGLISH:
        return 0
    judged = some_of(texts)
    lost = [len(_LATIN.findall(x)) < (1 - LOST_SHARE) * len(_LETTER.findall(x)) for x in judged]
    return sum(lost) / len(lost)


def require_readable(request: Request, lost: float | None) -> None:
    if lost and lost > MOST_LOST:
        raise UnreadableError(
            f"Extractor {request.name} cannot read {lost:.0%} of the texts, and would give "
            f"different items the same vector. Set extractor.{request.modality} to "
            f"{MULTILINGUAL} or tfidf."
        )
