"""The race on a project's prepared items, for its stage and for `receval screen`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pipeline.evaluation.probe.probe import TooSmallError
from pipeline.evaluation.race import Encoded, Race, Runner
from pipeline.extractors.imputation import imputed_matrix
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.stages.extract import features_of
from pipeline.project.stages.inputs import read_dataset
from pipeline.project.stages.plans import ExtractPlan, RacePlan
from pipeline.store.files import digest
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table

# Content that so many items share is a placeholder, and says nothing of any of them.
_PLACEHOLDER_SHARE = 0.1


def race(plan: RacePlan) -> tuple[dict[str, str], dict[str, Any]]:
    """Each modality's winner, and the record of its field."""
    runners = [runner(x, may_fail=x.request.modality in plan.built_in) for x in plan.runners]
    modalities = list(dict.fromkeys(x.modality for x in runners))
    contest = start(plan, modalities)
    try:
        winners = contest.run(runners, [*map(runner, plan.settled)], plan.items)
    except TooSmallError as error:
        raise UserError(f"{error} Name one encoder for each modality.") from None
    if failed := [m for m in modalities if m not in winners]:
        cause = next(x.failure for x in runners if x.modality == failed[0])
        raise UserError(f"No encoder for {failed[0]} could run. {cause}")
    names = {m: winner.name if winner else "none" for m, winner in winners.items()}
    record = {m: {x.name: x.as_record() for x in runners if x.modality == m} for m in modalities}
    return names, record


def start(plan: RacePlan, modalities: Iterable[str]) -> Race:
    dataset = read_dataset(("train", "validation"))
    groups = same_content(dataset.catalogue.items, modalities)
    return Race(dataset, plan.metric, plan.tolerance, groups, plan.seed)


def runner(plan: ExtractPlan, may_fail: bool = False) -> Runner:
    return Runner(plan.request.modality, plan.request.name, partial(_encode, plan), may_fail)


def _encode(plan: ExtractPlan, ids: pd.Index) -> Encoded:
    features = features_of(plan, ids)
    vectors = imputed_matrix(list(features), ids)
    items = features.record["items"]
    everything = read_table(paths.inputs(plan.request.modality))["item_id"].nunique()
    seconds = features.record["seconds"]
    return Encoded(vectors, items, seconds, seconds_for_all=seconds * everything / items)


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
