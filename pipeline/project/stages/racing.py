"""The race on a project's prepared items, for its stage, for the probe and for `receval screen`."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pipeline.evaluation.probe.probe import MOST_ITEMS, QUESTIONS, TooSmallError
from pipeline.evaluation.race import Encoded, Race, Runner
from pipeline.extractors.catalogue import size_of
from pipeline.extractors.extraction import learns
from pipeline.extractors.imputation import imputed_matrix
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.stages.extract import features_of
from pipeline.project.stages.inputs import read_part
from pipeline.project.stages.plans import ExtractPlan, ProbePlan, RacePlan
from pipeline.store.features import FeatureStore
from pipeline.store.files import digest
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table
from pipeline.training.content import shuffled

log = logging.getLogger(__name__)
# Content that so many items share is a placeholder, and says nothing of any of them.
_PLACEHOLDER_SHARE = 0.1


def race(plan: RacePlan) -> tuple[Race, list[Runner], dict[str, str]]:
    """With its runners, and the winner's name for each modality in which any could run."""
    runners = [runner(x, may_fail=x.request.modality in plan.may_fail) for x in plan.runners]
    modalities = dict.fromkeys(x.modality for x in runners)
    contest = _start(modalities, plan.metric, plan.seed, plan.tolerance)
    try:
        winners = contest.run(runners, [*map(runner, plan.settled)], plan.items, plan.has_heats)
    except TooSmallError as error:
        raise UserError(f"{error} Name one encoder for each modality.") from None
    return contest, runners, {m: x.name if x else "none" for m, x in winners.items()}


def probe(plan: ProbePlan) -> dict[str, Any]:
    """One round, in which each modality's stored features run alone."""
    stores = {m: FeatureStore(paths.features(m)) for m in plan.modalities}
    runners = [
        Runner(m, name, partial(_stored, store, m if plan.content.shuffles(m) else None))
        for m, store in stores.items()
        if (name := store.metadata["extractor"]) != "none"  # Nobody may have won the race.
    ]
    if not runners:
        return {}
    contest = _start([x.modality for x in runners], plan.metric, plan.seed)
    try:
        contest.heat(runners, MOST_ITEMS)
    except TooSmallError as error:
        log.warning(error)
        return {}
    return {
        "metric": contest.probe.metric,
        "items": len(contest.probe.items),
        "control": {question: contest.probe.scores(question).value for question in QUESTIONS},
        "modalities": {x.modality: x.worth.findings for x in runners if x.worth},
    }


def _start(modalities: Iterable[str], metric: str, seed: int, tolerance: float = 0) -> Race:
    train = read_part("train")
    validation = read_part("validation")
    items = pd.Index(pd.concat([train["item_id"], validation["item_id"]]).unique()).sort_values()
    return Race(train, validation, metric, same_content(items, modalities), seed, tolerance)


def runner(plan: ExtractPlan, may_fail: bool = False) -> Runner:
    request = plan.request
    size = size_of(request.name, request.spec.checkpoint if request.spec else "")
    return Runner(request.modality, request.name, partial(_encode, plan), may_fail, size)


def _stored(store: FeatureStore, shuffled_as: str | None, ids: pd.Index) -> Encoded:
    vectors = store.vectors(ids)
    if shuffled_as:
        vectors = shuffled(vectors, shuffled_as)
    return Encoded(vectors, len(ids), seconds_for_all=0)


def _encode(plan: ExtractPlan, ids: pd.Index) -> Encoded:
    """An encoder that learns has a fixed cost, and other vectors on a sample, so it sees all."""
    everything = pd.Index(read_table(paths.inputs(plan.request.modality))["item_id"].unique())
    sees_all = plan.request.has_encoder and learns(plan.request)
    wanted = everything.union(ids) if sees_all else ids
    features = features_of(plan, wanted)
    vectors = imputed_matrix(list(features), wanted)[wanted.get_indexer(ids)]
    items = features.record["items"]
    seconds = features.record["seconds"] * len(everything) / items
    has_input = ids.isin(everything) if plan.request.has_encoder else None
    return Encoded(vectors, items, seconds, has_input)


def same_content(items: pd.Index, modalities: Iterable[str]) -> pd.Series:
    """By item, a label that it shares with each item that has its input in some modality."""
    links = [sparse.csr_array((len(items), 1))]
    for modality in modalities:
        inputs = read_table(paths.inputs(modality))
        if modality == "visual":
            pictures = [(item, digest(content)) for item, content in read_shards(paths.IMAGES)]
            inputs = pd.DataFrame(pictures, columns=["item_id", "input"])
        sharers = inputs.groupby("input")["item_id"].transform("size")
        inputs = inputs[
            inputs["item_id"].isin(items) & (sharers <= _PLACEHOLDER_SHARE * len(items))
        ]
        places = items.get_indexer(inputs["item_id"]), pd.factorize(inputs["input"])[0]
        links.append(
            sparse.csr_array((np.ones(len(inputs)), places), (len(items), len(inputs) + 1))
        )
    has = sparse.hstack(links)
    labels = connected_components(sparse.block_array([[None, has], [has.T, None]]))[1]
    return pd.Series(labels[: len(items)], items)
