"""Find items by the words of their titles, the closest match first."""

import re
import unicodedata

import numpy as np
import pandas as pd

_ARTICLES = "the|a|an|le|la|les|der|die|das|el|il"


class Titles:
    def __init__(self, ids: np.ndarray, titles: dict[str, str]) -> None:
        self._ids = pd.Series(ids, dtype="str").str.lower()
        written = [titles.get(item, "") for item in ids]
        self._whole = pd.Series([f" {_words(title)} " for title in written], dtype="str")
        self._names = pd.Series([*map(_name, written)], dtype="str")
        # People leave out hyphens, apostrophes and dots, or put spaces there.
        self._joined_names = self._names.str.replace(" ", "")
        self._joined = self._whole.str.replace(" ", "")

    def matches(self, words: str) -> np.ndarray:
        """The name, the id, the start of a name, all of the words, and then a part of a word."""
        plain = _words(words)
        name = _name(words)
        kinds = [self._ids == words.strip().lower()]
        if plain:
            joined = name.replace(" ", "")
            has_each = [self._whole.str.contains(f" {x} ", regex=False) for x in name.split()]
            kinds = [
                (self._whole == f" {plain} ") | (self._joined_names == joined) & bool(joined),
                *kinds,
                self._names.str.startswith(f"{name} "),
                pd.Series(np.all([*has_each, self._whole != ""], axis=0)) & bool(has_each),
                self._joined.str.contains(plain.replace(" ", ""), regex=False),
            ]
        closeness = np.select(kinds, range(len(kinds)), len(kinds))
        order = np.lexsort([self._names.str.len(), closeness])
        return order[closeness[order] < len(kinds)]


def _words(text: str) -> str:
    letters = unicodedata.normalize("NFKD", re.sub("['’]", "", text).casefold())
    return " ".join(re.findall(r"\w+", "".join(x for x in letters if not unicodedata.combining(x))))


def _name(title: str) -> str:
    """Without what stands in brackets, and without an article, which catalogues move to the end."""
    bare = re.sub(r"\(.*?\)", "", title).strip()
    return _words(re.sub(rf"(?i)^({_ARTICLES}) |, ({_ARTICLES})$", "", bare))
