"""The routes that programs call."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from scipy import sparse

from pipeline.datasets.reading.records import as_text
from pipeline.errors import UnknownIdError
from pipeline.models.common.scorers import Lists, rows_of
from pipeline.saved.recommender import Recommender
from pipeline.serving.watching import Watched

MOST_ITEMS, MOST_HISTORY, MOST_CHARACTERS = 1000, 1000, 1000

Id = Annotated[str, BeforeValidator(lambda x: as_text(x) if type(x) in (int, float, str) else x)]
Count = Annotated[int, Query(ge=1, le=MOST_ITEMS)]
Words = Annotated[str, Query(min_length=1, max_length=MOST_CHARACTERS)]
Value = str | bool | int | float
Models = Mapping[str, Watched]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")

    k: int = Field(20, ge=1, le=MOST_ITEMS)
    allow: list[Id] | None = None
    exclude: list[Id] | None = None
    where: dict[str, Value | list[Value]] | None = None
    model: str | None = None
    user: Id | None = None
    history: list[Id] | None = Field(None, max_length=MOST_HISTORY, description="Oldest first.")


class Question(Filters):
    @model_validator(mode="after")
    def _one_asker(self) -> Self:
        if (self.user is None) == (self.history is None):
            raise ValueError("give either user or history")
        return self


class Item(BaseModel):
    item_id: str
    title: str
    score: float


class Answer(BaseModel):
    items: list[Item]
    source: str = Field(description="personal, popular, similar or search.")


class Ranked(NamedTuple):
    lists: Lists
    history: sparse.csr_array

    @property
    def source(self) -> str:
        return "personal" if self.history.nnz else "popular"


def pick(models: Models, name: str | None) -> Recommender:
    if name and name not in models:
        raise UnknownIdError(f"There is no model {name!r}. Valid: {', '.join(models)}")
    return models[name or next(iter(models))].model


def rank(model: Recommender, asked: Filters) -> Ranked:
    """Unknown items of a history are passed over, and an unknown user gets popular items."""
    excluded = model.excluded(asked.allow, asked.exclude, asked.where)
    if asked.user is not None and (rows := model.places("user", [asked.user], "skip"))[0] >= 0:
        return Ranked(model.rank(rows, asked.k, excluded), rows_of(model.history, rows))
    items = model.places("item", asked.history, "skip") if asked.history else np.empty(0, int)
    basket = model.basket(items)
    return Ranked(model.rank_basket(basket, asked.k, excluded), basket)


def routes(models: Models) -> APIRouter:
    """A list takes a millisecond or two, less than handing it to a thread would cost."""
    router = APIRouter()

    def answer(asked: Filters) -> JSONResponse:
        model = pick(models, asked.model)
        ranked, ids = rank(model, asked), model.ids["item"]
        pairs = zip(ranked.lists.items[0].tolist(), ranked.lists.scores[0].tolist(), strict=True)
        items = [
            {"item_id": ids[item], "title": model.titles.get(ids[item], ""), "score": score}
            for item, score in pairs
            if item >= 0
        ]
        return JSONResponse({"items": items, "source": ranked.source})

    @router.get("/recommend", response_model=Answer)
    async def recommend(user: str, k: Count = 20, model: str | None = None) -> Any:
        return answer(Filters(user=user, k=k, model=model))

    @router.post("/recommend", response_model=Answer)
    async def recommend_with_filters(asked: Question) -> Any:
        return answer(asked)

    @router.get("/similar", response_model=Answer)
    def similar(item: str, k: Count = 20, model: str | None = None) -> Any:
        return _listed(pick(models, model).similar(item, k), "similar")

    @router.get("/search", response_model=Answer)
    def search(q: Words, k: Count = 20, model: str | None = None) -> Any:
        return _listed(pick(models, model).search(q, k), "search")

    @router.get("/explain")
    def explain(user: str, item: str, model: str | None = None) -> dict[str, Any]:
        return {"items": pick(models, model).explain(user, item).to_dict("records")}

    @router.get("/health")
    async def health() -> dict[str, Any]:
        watched = next(iter(models.values()))
        users, items = watched.model.history.shape
        about = {"model": watched.model.name, "users": users, "items": items}
        return {"status": "ok", **about, "rows": watched.model.history.nnz, "fault": watched.fault}

    return router


def _listed(frame: pd.DataFrame, source: str) -> dict[str, Any]:
    return {"items": frame.to_dict("records"), "source": source}
