"""The routes that programs call."""

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pipeline.datasets.preparing.splitting import as_date
from pipeline.messages.errors import UnknownIdError
from pipeline.saved.question import Id, Ids, Question, Rules
from pipeline.saved.recommender import Recommender
from pipeline.serving.observing import Observer
from pipeline.serving.watching import Watched

MOST_ITEMS = 1000
MOST_HISTORY = 1000
MOST_CHARACTERS = 1000
MOST_OFFSET = 10_000
# A plain list takes less than handing it to a thread would cost. With more ids, others would wait.
_FEW_IDS = 200
_LISTS = ("allow", "exclude", "history", "cart")
_AS_JSON = ("where", "most_per", "boost")

Models = Mapping[str, Watched]


class Asked(Rules):
    """A question as a request spells it."""

    k: int = Field(20, ge=1, le=MOST_ITEMS)
    offset: int = Field(0, ge=0, le=MOST_OFFSET)
    model: str | None = None

    names: ClassVar[dict[str, str]] = {"history": "cart", "q": "words"}

    def question(self) -> Question:
        given = {self.names.get(key, key): x for key, x in self}
        return Question.parse({key: x for key, x in given.items() if key in Question.model_fields})


class ForCustomer(Asked):
    user: Id | None = None
    history: Ids | None = Field(None, max_length=MOST_HISTORY, description="A cart, oldest first.")

    @model_validator(mode="before")
    @classmethod
    def _cart_is_history(cls, given: Any) -> Any:
        if isinstance(given, dict) and "cart" in given and "history" not in given:
            return {"history" if key == "cart" else key: x for key, x in given.items()}
        return given

    @model_validator(mode="after")
    def _has_asker(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("give either user or history, or both")
        return self


class ForItem(Asked):
    item: Id


class ForWords(Asked):
    q: str = Field(min_length=1, max_length=MOST_CHARACTERS)


class ForReasons(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str
    item: str
    model: str | None = None


class Item(BaseModel):
    item_id: str
    title: str
    score: float
    rank: int


class Listing(BaseModel):
    items: list[Item]
    source: str = Field(description="personal, popular, similar or search.")
    version: str = Field(description="Of the model's file.")
    request_id: str


def pick(models: Models, name: str | None) -> Watched:
    if name and name not in models:
        raise UnknownIdError(f"There is no model {name!r}. Valid: {', '.join(models)}")
    return models[name or next(iter(models))]


def routes(models: Models, observer: Observer) -> APIRouter:
    router = APIRouter()

    def listing(asked: Asked) -> JSONResponse:
        model, version = pick(models, asked.model).loaded
        reply = model.ask(asked.question())
        ids = model.ids["item"]
        pairs = zip(reply.lists.items[0].tolist(), reply.lists.scores[0].tolist(), strict=True)
        items = [
            {
                "item_id": ids[item],
                "title": model.titles.get(ids[item], ""),
                "score": score,
                "rank": rank,
            }
            for rank, (item, score) in enumerate(pairs, asked.offset + 1)
            if item >= 0
        ]
        answer = {"items": items, "source": reply.source, **_stamp(version)}
        observer.served(
            asked.model_dump(include={"user", "history", "item", "q", "offset"}), answer
        )
        return JSONResponse(answer)

    async def answer(asked: Asked) -> JSONResponse:
        is_plain = isinstance(asked, ForCustomer) and not (
            asked.where or asked.most_per or asked.boost
        )
        is_small = len(asked.allow or []) + len(asked.exclude) + asked.offset <= _FEW_IDS
        if is_plain and is_small and pick(models, asked.model).is_loaded:
            return listing(asked)
        return await run_in_threadpool(listing, asked)

    def add(path: str, kind: type[Asked]) -> None:
        async def by_query(request: Request) -> Any:
            return await answer(_from_query(request, kind))

        async def by_body(asked: kind) -> Any:  # type: ignore[valid-type]
            return await answer(asked)

        parameters = [_parameter(name) for name in kind.model_fields]
        extra = {"parameters": parameters}
        router.add_api_route(path, by_query, response_model=Listing, openapi_extra=extra)
        router.add_api_route(path, by_body, response_model=Listing, methods=["POST"])

    add("/recommend", ForCustomer)
    add("/similar", ForItem)
    add("/search", ForWords)

    @router.get("/explain")
    def explain(asked: Annotated[ForReasons, Query()]) -> dict[str, Any]:
        model, version = pick(models, asked.model).loaded
        return {
            "items": model.explain(asked.user, asked.item).to_dict("records"),
            **_stamp(version),
        }

    @router.get("/health")
    async def health() -> dict[str, Any]:
        watched = pick(models, None)
        latest = _latest_event(watched.model)
        return {
            "status": "ok",
            **describe(watched),
            "latest_event_age_seconds": None if latest is None else round(time.time() - latest),
            "fault": watched.fault,
        }

    @router.get("/ready")
    async def ready() -> JSONResponse:
        is_ready = pick(models, None).is_loaded
        return JSONResponse({"ready": is_ready}, 200 if is_ready else 503)

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(observer.metrics(), media_type=CONTENT_TYPE_LATEST)

    return router


def describe(watched: Watched) -> dict[str, Any]:
    model, version = watched.loaded
    users, items = model.history.shape
    latest = _latest_event(model)
    return {
        "model": model.name,
        "version": version,
        "latest_event": None if latest is None else as_date(latest),
        "users": users,
        "items": items,
        "rows": model.history.nnz,
    }


def _latest_event(model: Recommender) -> float | None:
    return model.events.now if "timestamp" in model.events and len(model.events) else None


def _stamp(version: str) -> dict[str, str]:
    return {"version": version, "request_id": uuid.uuid4().hex}


def _from_query(request: Request, kind: type[Asked]) -> Asked:
    """A list repeats its key, and the rules with several parts are JSON."""
    query = request.query_params
    given: dict[str, Any] = {
        key: query.getlist(key) if key in _LISTS else query[key] for key in query
    }
    for key in given.keys() & _AS_JSON:
        with suppress(ValueError, RecursionError):  # The text is then refused as what it is.
            given[key] = json.loads(given[key])
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _parameter(name: str) -> dict[str, Any]:
    text = {"type": "string"}
    schema = {"type": "array", "items": text} if name in _LISTS else text
    return {
        "name": name,
        "in": "query",
        "schema": schema,
        "description": "JSON." if name in _AS_JSON else "",
    }
