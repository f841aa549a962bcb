"""The explorer's page, and the routes that only it calls."""

import sqlite3
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from pydantic import Field

from pipeline.datasets.options import DownloadOptions, is_url
from pipeline.datasets.preparing.markup import without_html
from pipeline.datasets.preparing.splitting import as_date
from pipeline.messages.errors import BadFileError, UnknownIdError, UserError
from pipeline.saved.answering import Reply
from pipeline.saved.question import Id, Ids, Question
from pipeline.saved.recommender import Recommender
from pipeline.serving.routes import MOST_CHARACTERS, MOST_HISTORY, Asked, Models, describe, pick
from pipeline.serving.titles import Titles
from pipeline.store.cache import Cache
from pipeline.store.thumbnails import thumbnail

PAGE = Path(__file__).parent / "page"
MOST_CARDS = 48
MOST_CHOICES = 40
SUGGESTIONS = 12
PIXELS = 256
# Where the example customers stand among all, by their numbers of orders.
EXAMPLES = (0.2, 0.5, 0.8, 0.97)
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
}
_titles: WeakKeyDictionary[Recommender, Titles] = WeakKeyDictionary()


class View(Asked):
    k: int = Field(12, ge=1, le=MOST_CARDS)
    user: Id | None = None
    history: Ids | None = Field(None, max_length=MOST_HISTORY)
    item: Id | None = None
    words: str | None = Field(None, max_length=MOST_CHARACTERS)


class Context(Asked):
    user: Id | None = None
    history: Ids = Field(default_factory=list, max_length=MOST_HISTORY)
    item: Id | None = None
    shows_all: bool = False


def explorer(models: Models) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in PAGE.iterdir():
        router.add_api_route("/" if file.suffix == ".html" else f"/{file.name}", _sender(file))

    @router.get("/explorer/about")
    def about() -> dict[str, Any]:
        model = pick(models, None).model
        columns = {x: model.finder.column(x) for x in model.shelf.filter_columns if x != "image"}
        few = {name: x for name, x in columns.items() if x.distinct <= 100 * MOST_CHOICES}
        filters = {name: x.tags for name, x in few.items() if 1 < len(x.tags) <= MOST_CHOICES}
        return {
            "models": list(models),
            "filters": filters,
            "ranges": [name for name, x in columns.items() if x.has_numbers and x.distinct > 2],
            "groups": [name for name, x in columns.items() if 1 < x.distinct < x.groups.shape[0]],
            "customers": _examples(model),
        }

    @router.get("/explorer/users")
    def users(start: str = "", model: str | None = None) -> list[str]:
        everyone = pick(models, model).model.ids["user"]
        return [*islice((x for x in everyone if start in x), SUGGESTIONS)]

    @router.post("/explorer/context")
    def context(asked: Context) -> dict[str, Any]:
        """The basket, the history and the opened item, as the live model knows them."""
        model = pick(models, None).model
        found: dict[str, Any] = {"basket": _cards(model, asked.history)}
        if asked.item is not None and model.places("item", [asked.item], "skip")[0] >= 0:
            found["item"] = _cards(model, [asked.item])[0] | _cells(model, asked.item)
        if asked.user is not None:
            rows = _rows_of(model, asked.user)
            shown = rows[: None if asked.shows_all else MOST_CARDS]
            cards = _cards(model, shown["item_id"].tolist())
            for card, time in zip(cards, shown["timestamp"], strict=True):
                card["date"] = "" if np.isnan(time) else as_date(time)[:10]
            is_known = bool(model.places("user", [asked.user], "skip")[0] >= 0)
            found["user"] = {"is_known": is_known, "count": len(rows), "items": cards}
        return found

    @router.post("/explorer/view")
    def view(asked: View) -> dict[str, Any]:
        watched = pick(models, asked.model)
        model = watched.model
        question = asked.question()
        about = describe(watched) | {
            "is_live": watched is pick(models, None),
            "is_saved": watched.is_saved,
            "encoders": {
                m: _encoder(model, m) for m in (model.content.maps if model.content else [])
            },
            "settings": {
                k: x for k, x in model.settings.items() if isinstance(x, int | float | str)
            },
        }
        if asked.words:
            return {"about": about, "source": "search", **_matches(model, question)}
        reply = model.ask(question)
        unknown = [x for x in question.cart or [] if x not in model.finder.places]
        return {
            "about": about,
            "source": reply.source,
            "items": _listed(model, reply),
            "unknown": len(unknown),
        }

    @router.get("/picture")
    def picture(item: str, model: str | None = None) -> Response:
        """Decoded and encoded again, so that nothing but a picture can leave."""
        try:
            small = thumbnail(_content(pick(models, model).model.pictures.get(item, "")), PIXELS)
        except (BadFileError, OSError, ValueError, sqlite3.Error):
            raise UnknownIdError("That item has no picture here.") from None
        return Response(
            small, headers={"Cache-Control": "private, max-age=600"}, media_type="image/jpeg"
        )

    return router


def _encoder(model: Recommender, modality: str) -> str:
    encoder = model.required_content().encoders.get(modality)
    return encoder.request["name"] if encoder else "given vectors"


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


def _examples(model: Recommender) -> list[dict[str, Any]]:
    """Rows of one moment are one order."""
    goals = model.events.goals.table
    by_user = goals.groupby("user")
    orders = (
        by_user["timestamp"].nunique().clip(lower=1) if "timestamp" in goals else by_user.size()
    )
    orders = orders.sort_values(kind="stable")
    chosen = (
        orders.iloc[sorted({int(place * len(orders)) for place in EXAMPLES})]
        if len(orders)
        else orders
    )
    return [{"user": model.ids["user"][row], "orders": int(chosen[row])} for row in chosen.index]


def _rows_of(model: Recommender, user: str) -> pd.DataFrame:
    """`item_id, timestamp` for each of a user's items, the latest first."""
    row = model.places("user", [user], "skip")[0]
    rows = model.events.where(model.events["user"] == row).rows()
    return rows.reindex(columns=["item_id", "timestamp"])[::-1].drop_duplicates("item_id")


def _cards(model: Recommender, ids: list[str]) -> list[dict[str, Any]]:
    """An unknown id has no picture, no page and no place in any list."""
    return [
        {
            "item_id": item,
            "title": model.titles.get(item, ""),
            "is_known": item in model.finder.places,
            "is_withdrawn": item in model.shelf.withdrawn,
            "has_picture": item in model.pictures,
            "is_new": model.finder.places.get(item, -1) >= model.fitted_items,
        }
        for item in ids
    ]


def _cells(model: Recommender, item: str) -> dict[str, Any]:
    table = model.shelf.table
    rows = table[table["item_id"] == item].to_dict("records")
    cells = rows[0] if rows else {}
    shown = [name for name in model.shelf.filter_columns if name != "image" and cells.get(name)]
    return {
        "description": without_html(cells.get("description", "")),
        "columns": {name: cells[name] for name in shown},
    }


def _listed(model: Recommender, reply: Reply) -> list[dict[str, Any]]:
    items = reply.lists.items[0][reply.lists.items[0] >= 0]
    cards = _cards(model, model.ids["item"][items].tolist())
    if reply.source == "personal":
        for card, item in zip(cards, items, strict=True):
            reasons = model.reasons(reply.history, item, reply.row)
            helpful = reasons[reasons["score"] > 0]
            # Items that speak against it would lift a share above the whole.
            best = helpful.assign(share=helpful["score"] / helpful["score"].sum()).head(1)
            card["reason"] = next(iter(best.to_dict("records")), None)
    return cards


def _matches(model: Recommender, question: Question) -> dict[str, Any]:
    """Titles that hold the words, and apart from them what the encoder finds."""
    if model not in _titles:
        _titles[model] = Titles(model.ids["item"], model.titles)
    found = _titles[model].matches(question.words or "")
    excluded = model.excluded(question)
    shown = found if excluded is None else found[~excluded[found]]
    ids = model.ids["item"][shown[question.offset :][: question.k]].tolist()
    withdrawn = int(model.catalogue.items[found].isin(model.shelf.withdrawn).sum())
    hidden = len(found) - len(shown) - withdrawn
    answer = {"items": _cards(model, ids), "hidden": hidden, "withdrawn": withdrawn}
    if not model.content or not model.content.searched:
        return answer
    try:
        return answer | {"by_meaning": _listed(model, model.ask(question))}
    except UserError as error:
        return answer | {"fault": str(error)}
