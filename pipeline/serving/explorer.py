"""The explorer's page, and the routes that only it calls."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from pydantic import Field
from scipy import sparse

from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.errors import BadFileError, UnknownIdError
from pipeline.saved.recommender import Recommender
from pipeline.serving.routes import MOST_CHARACTERS, Filters, Id, Models, pick, rank
from pipeline.store.cache import Cache
from pipeline.store.thumbnails import thumbnail

PAGE = Path(__file__).parent / "page"
MOST_CARDS, MOST_CHOICES, SUGGESTIONS, PIXELS = 48, 40, 12, 256
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
}


class View(Filters):
    k: int = Field(12, ge=1, le=MOST_CARDS)
    item: Id | None = None
    words: str | None = Field(None, max_length=MOST_CHARACTERS)


def explorer(models: Models) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in PAGE.iterdir():
        router.add_api_route("/" if file.suffix == ".html" else f"/{file.name}", _sender(file))

    @router.get("/explorer/about")
    def about(model: str | None = None) -> dict[str, Any]:
        return {
            "models": list(models),
            "filters": pick(models, model).shelves.choices(MOST_CHOICES),
        }

    @router.get("/explorer/users")
    def users(start: str = "", model: str | None = None) -> list[str]:
        return [*islice((x for x in pick(models, model).ids["user"] if start in x), SUGGESTIONS)]

    @router.post("/explorer/view")
    def view(asked: View) -> dict[str, Any]:
        model = pick(models, asked.model)
        if asked.item is not None:
            found = model.similar(asked.item, asked.k, where=asked.where)["item_id"]
            return {"context": _cards(model, [asked.item]), "items": _cards(model, found)}
        if asked.words:
            return {"context": [], "items": _cards(model, _matches(model, asked))}
        ranked, ids = rank(model, asked), model.ids["item"]
        items, history = ranked.lists.items[0], ranked.history
        cards = _cards(model, ids[items[items >= 0]])
        for card, item in zip(cards, items, strict=False):
            card["reason"] = _reason(model, history, item)
        latest = history.indices[np.argsort(history.data, kind="stable")][:MOST_CARDS]
        context = _cards(model, ids[latest])
        return {"context": context, "count": history.nnz, "items": cards, "source": ranked.source}

    @router.get("/picture")
    def picture(item: str, model: str | None = None) -> Response:
        """Decoded and encoded again, so that nothing but a picture can leave."""
        try:
            content = _content(pick(models, model).pictures.get(item, ""))
            small = thumbnail(content, PIXELS)
        except (BadFileError, OSError, ValueError):
            raise UnknownIdError("That item has no picture here.") from None
        return Response(
            small, headers={"Cache-Control": "private, max-age=600"}, media_type="image/jpeg"
        )

    return router


def _sender(file: Path) -> Any:
    return lambda: FileResponse(file, headers=_POLICY)


def _content(location: str) -> bytes:
    """The server fetches nothing: an address is looked up among the pictures that a run fetched."""
    if is_url(location):
        with Cache("pictures") as cache:
            return b"".join(entry.value for entry in cache.get([location]).values())
    file = Path(location)
    is_usable = (
        file.is_file() and file.stat().st_size <= DownloadOptions().max_image_megabytes * 1e6
    )
    return file.read_bytes() if is_usable else b""


def _cards(model: Recommender, ids: Any) -> list[dict[str, Any]]:
    ids, pictures = list(ids), model.pictures
    places = model.places("item", ids).tolist() if ids else []
    return [
        {
            "item_id": item,
            "title": model.titles.get(item, ""),
            "has_picture": item in pictures,
            "is_new": place >= model.fitted_items,
        }
        for item, place in zip(ids, places, strict=True)
    ]


def _matches(model: Recommender, asked: View) -> list[str]:
    """Ids and titles that hold the words come first, and then what the encoder finds."""
    words, excluded = (asked.words or "").casefold(), model.excluded(where=asked.where)
    ids = model.ids["item"] if excluded is None else model.ids["item"][~excluded.numpy()]
    found = [x for x in ids if words == x.casefold() or words in model.titles.get(x, "").casefold()]
    if model.content and model.content.searched and words.strip():
        found += model.search(asked.words or "", asked.k, where=asked.where)["item_id"].tolist()
    return list(dict.fromkeys(found))[: asked.k]


def _reason(model: Recommender, history: sparse.csr_array, item: int) -> dict[str, Any] | None:
    best = model.reasons(history, item).query("score > 0 and share > 0").head(1)
    return {str(key): x for key, x in best.to_dict("records")[0].items()} if len(best) else None
