"""HTML as plain text. What only looks like markup, as in "sizes <S> & <M>", stays."""

import html
import re
from html.entities import html5

_TAG = r"<(?P<end>/)?(?P<name>[A-Za-z][\w:-]*)(?P<rest>\s[^<>]*|/)?>"
_PIECES = re.compile(rf"{_TAG}|<!--|&(?P<entity>#?\w+;)|[<&]")
_MAY_STAY_OPEN = {"br", "hr", "p", "li", "ul", "ol", "div", "span", "td", "tr", "img", "strong"}


def without_html(text: str) -> str:
    if "<" not in text and "&" not in text:
        return text
    closed = {name.lower() for name in re.findall(r"</([\w:-]+)\s*>", text)}

    def is_markup(piece: re.Match[str]) -> bool:
        if name := piece["name"]:
            rest = (piece["rest"] or "").strip()
            if rest.strip("/") and not re.match(r"[\w:-]+\s*=", rest):
                return name.lower() in closed and "=" in rest
            is_usual = name.lower() in _MAY_STAY_OPEN and name != "P"  # That may be a size.
            return bool(rest) or is_usual or name.lower() in closed
        if entity := piece["entity"]:
            return entity in html5 or bool(re.fullmatch(r"#(\d+|[Xx][\dA-Fa-f]+);", entity))
        return piece[0] == "<!--" and "-->" in text

    if not any(map(is_markup, _PIECES.finditer(text))):
        return text
    from bs4 import BeautifulSoup  # Slow to import, and most text is plain.

    safe = _PIECES.sub(lambda x: x[0] if is_markup(x) else html.escape(x[0], quote=False), text)
    # The leading tag spares short texts a warning that they look like file names.
    return " ".join(BeautifulSoup(f"<p>{safe}", "lxml").get_text(" ").split())
