"""What a column's cells look like. Each judge takes a sample of the cells that are filled."""

import pandas as pd

MOST_KINDS = 60
_MOSTLY = 0.8
_PROSE_WORDS = 8
_PROSE_CHARACTERS = 60
_DATE = (
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|(\pL{3,9},? )?(\d\d?\.?[ -]\pL{3,9}\.?[ -]|\pL{3,9}\.? \d\d?,? )(\d{4}|\d\d))"
    r"日?([ T,]+\d\d?[:.]\d\d.{0,24})?"
    r"|(19|20)\d\d(0[1-9]|1[012])([012]\d|3[01])(\d{6})?"
)
# From 1995 to 2039, in seconds or a finer unit, or as a spreadsheet's days.
_TIME_AS_NUMBER = r"([89]\d{8}|(1\d|2[01])\d{8})(\d{3}){0,3}([.,]\d+)?|[345]\d{4}([.,]\d+)?"
_PICTURE = r"\.(?:jpe?g|png|webp|gif|avif|tiff?|bmp)(?:$|[?#,;|\s])"
YES = r"1([.,]0*)?|true|t|yes|y|ja|oui|s[ií]"
NO = r"(0|-1)([.,]0*)?|false|f|no?|nein|non"


def _mostly(is_so: pd.Series) -> bool:
    return len(is_so) > 0 and bool(is_so.mean() >= _MOSTLY)


def _mostly_match(sample: pd.Series, pattern: str) -> bool:
    return _mostly(sample.str.fullmatch(pattern, case=False))


def are_dates(sample: pd.Series) -> bool:
    return _mostly_match(sample, _DATE.replace(r"\pL", "[a-zà-ÿ]"))


def could_be_times(sample: pd.Series) -> bool:
    """Ids can look the same, so the column's name has to agree."""
    return _mostly_match(sample, _TIME_AS_NUMBER)


def are_pictures(sample: pd.Series) -> bool:
    return _mostly(sample.str.contains(_PICTURE, case=False))


def are_addresses(sample: pd.Series) -> bool:
    return _mostly(sample.str.match(r"https?://", case=False))


def are_flags(sample: pd.Series) -> bool:
    return len(sample) > 0 and bool(sample.str.fullmatch(f"{YES}|{NO}", case=False).all())


def are_numbers(sample: pd.Series) -> bool:
    return len(sample) > 0 and bool(sample.str.fullmatch(r"[-+]?\d+([.,]\d+)?").all())


def are_stars(sample: pd.Series) -> bool:
    """Whole or half steps up to ten, of which the lowest is not the commonest, as in a count."""
    if sample.nunique() < 3 or not sample.str.fullmatch(r"(\d|10)([.,][05]0*)?").all():
        return False
    numbers = sample.str.replace(",", ".").astype(float)
    return bool(numbers.mode()[0] > numbers.min())


def are_unix_times(sample: pd.Series) -> bool:
    """Unlike numbers that count orders, they lie far apart."""
    if not _mostly_match(sample, r"1\d{9}(\d{3}){0,3}(\.\d+)?"):
        return False
    seconds = pd.to_numeric(sample.str[:10], errors="coerce").dropna()
    return bool(seconds.max() - seconds.min() > max(86_400, 60 * seconds.nunique()))


def are_emails(sample: pd.Series) -> bool:
    return _mostly_match(sample, r"[^@\s]+@[^@\s]+\.[^@\s]+")


def are_codes(sample: pd.Series) -> bool:
    """As ids are: one word with a digit, but no amount, small count or date."""
    is_amount = sample.str.fullmatch(r"\D?[-+]?\d+[.,]\d{1,4}|-?\d\d?")
    return _mostly(sample.str.fullmatch(r"\S*\d\S*") & ~is_amount) and not are_dates(sample)


def are_words(sample: pd.Series) -> bool:
    """Text for people, in any script."""
    if are_addresses(sample) or are_pictures(sample) or are_dates(sample) or are_emails(sample):
        return False
    is_text = [2 * sum(map(str.isalpha, x[:200])) > len(x[:200]) for x in sample.head(300)]
    is_structured = sample.str.match(r"[\[{]|\w+=")
    return _mostly(pd.Series(is_text, dtype=bool)) and not _mostly(is_structured)


def is_prose(sample: pd.Series) -> bool:
    """Some scripts put no spaces between words."""
    is_unspaced = sample.str.contains("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
    has_many_words = sample.str.count(" ") + 1 >= _PROSE_WORDS
    is_long = has_many_words | (is_unspaced & (sample.str.len() >= _PROSE_CHARACTERS / 2))
    is_sentence = sample.str.contains(r" .* .* .*[.!]$|</p>")
    return bool((is_long | is_sentence).sum() > len(sample) / 2) and are_words(sample)


def variety(sample: pd.Series) -> float:
    """1 if all cells differ."""
    return sample.nunique() / max(1, len(sample))


def agreement(cells: pd.Series, keys: pd.Series) -> float | None:
    """How often a cell equals the one before it of the same key. None if no key repeats."""
    filled = cells[cells != ""]
    before = filled.groupby(keys.loc[filled.index]).shift().dropna()
    return float((before == filled.loc[before.index]).mean()) if len(before) else None
