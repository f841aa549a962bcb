"""Score the listed models' recommendations on test, and gather all that the report shows."""

import importlib.metadata
import platform
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from pipeline.datasets.catalogue import Catalogue
from pipeline.datasets.events import Events, without
from pipeline.datasets.preparing import tally
from pipeline.datasets.shop import successes
from pipeline.datasets.values import PARTS
from pipeline.evaluation.evidence import Evidence, Ranks
from pipeline.evaluation.floors import chance_ranks, popular_ranks, unbeaten
from pipeline.evaluation.options import discovery_key, owned_key
from pipeline.evaluation.slices import slices
from pipeline.messages.errors import UserError
from pipeline.project import paths
from pipeline.project.stages.inputs import read_catalogue, read_part
from pipeline.project.stages.plans import EvaluatePlan
from pipeline.report.answer import as_json
from pipeline.report.gallery import build_gallery, customers, sample_customers
from pipeline.report.study import Run, Study
from pipeline.report.summary import Gallery, Summary
from pipeline.store.features import FeatureStore
from pipeline.store.files import digest, read_json, write_json
from pipeline.store.pictures import read_shards
from pipeline.store.tables import read_table, write_csv
from pipeline.training.metrics import HeldOut, catalogue_metric
from pipeline.training.options import UserMetric

_PACKAGES = (
    "multimodal-rec-eval torch torchvision transformers sentence-transformers timm numba numpy dvc"
)
_FLOORS = ("pop", "random")


def run() -> None:
    plan = EvaluatePlan.read("evaluate")
    if plan.raced:
        plan = _without_skipped(plan)
    names = [x for model in plan.models for x in (model, *paths.smaller_options(model))]
    records = {name: read_json(paths.RUNS / name / "run.json") for name in names}
    test = _Test(plan)
    for name, record in records.items():
        for repeat in range(len(record["validation"])):
            test.score(name, repeat)
    seeded = [name for name, record in records.items() if record["uses_seed"]]
    ranks = Ranks.of(test.rows, test.hits, seeded)
    floors = {name: test.floors.scores(name, plan.metric) for name in test.floors.ranks}
    for name, record in records.items():
        if name not in _FLOORS:
            record["no_better_than"] = unbeaten(ranks.scores(name, plan.metric), floors)
    summary = _summary(plan, test, records)
    evidence = Evidence(
        test=ranks,
        metrics=test.user_metrics,
        split=test.identity,
        dataset=summary.dataset_label,
        extractors=summary.pair,
        metric=plan.metric,
        seeded=seeded,
        blind=summary.blind,
        smaller=list(summary.smaller),
    )
    evidence.test.write(paths.TEST_RANKS)
    evidence.write_per_user(paths.PER_USER, plan.seeds)
    validation = Ranks.joined([Ranks.read(paths.validation_ranks(name)) for name in records])
    validation.write(paths.VALIDATION_RANKS)
    study = Study([Run(summary, evidence, validation)])
    summary.choice = study.choice.name
    write_json(paths.ANSWER, as_json(study))
    _write_plots(summary, test)
    write_json(paths.SUMMARY, summary.model_dump(mode="json"))
    per_seed = pd.DataFrame([row for row in test.per_seed if row["model"] in plan.models])
    write_csv(paths.EVALUATION / "seeds.csv", per_seed.round(5))
    write_json(paths.GAINS, _gains(summary.probe or {}))
    write_json(paths.COSTS, summary.costs)
    write_json(paths.METRICS, summary.metrics)


def _gains(probe: dict[str, Any]) -> dict[str, Any]:
    return {
        modality: {
            question: {key: round(finding[key], 5) for key in ("difference", "low", "high")}
            for question, finding in worth.items()
        }
        for modality, worth in probe.get("modalities", {}).items()
    }


def _without_skipped(plan: EvaluatePlan) -> EvaluatePlan:
    """A race that nobody won leaves nothing for the models that need content."""
    models = [x for x in plan.models if (paths.RUNS / x / "run.json").exists()]
    if not models:
        raise UserError(
            "No encoder beat noise in the race, and every listed model needs item features. Add a "
            "model such as blend to models, or name one encoder."
        )
    return plan.model_copy(update={"models": models})


class _Window:
    """One test period. Most splits have no other."""

    def __init__(
        self, train: pd.DataFrame, test: pd.DataFrame, whole: Catalogue, plan: EvaluatePlan
    ) -> None:
        """`train` holds all the rows that its models have learnt from."""
        trained = Catalogue.of(train)
        self.catalogue = Catalogue(
            users=whole.users if plan.evaluation.cold_users else trained.users,
            items=whole.items if plan.evaluation.cold_items else trained.items,
        )
        matrix = self.catalogue.matrix(train)
        answers = self.catalogue.held_out(test)
        self.held_out = HeldOut(answers)
        self.popularity = matrix.sum(0)
        if not len(self.held_out.users):
            raise UserError(
                "No user with a test row has a training row. Set evaluation.cold_users."
            )
        lacking = {m: ~self.catalogue.items.isin(ids) for m, ids in _with_vectors(plan).items()}
        self.slices = slices(matrix, answers, plan.split.catches_up, lacking)
        self._owned = self.catalogue.matrix(successes(train))
        self.discovered = HeldOut(without(answers, self._owned))
        self.users = self.catalogue.users[self.held_out.users]
        self.rows = test[test["user_id"].isin(self.users)].dropna(axis=1, how="all")
        self.sampled = sample_customers(Events.of(train).rows(), self.rows)
        self._plan = plan

    def floors(self) -> dict[str, list[pd.DataFrame]]:
        """Where popularity and random lists put the test rows."""
        if self._plan.split.method == "cold_items":
            return {"chance": [*chance_ranks(self.rows, int((self.popularity == 0).sum()))]}
        hidden = sparse.csr_array(self._owned.shape) if self._plan.repeats else self._owned
        return {
            "popularity": [popular_ranks(self.rows, self.catalogue, self.popularity, hidden)],
            "chance": [*chance_ranks(self.rows, len(self.popularity))],
        }

    def owned_share(self, everyone: np.ndarray) -> float:
        """In percent, of the test users' listed items."""
        lists = everyone[self.held_out.users]
        user, place = np.nonzero(lists >= 0)
        if not len(user):
            return 0
        return 100 * float(self._owned[self.held_out.users[user], lists[user, place]].mean())

    def discovery(self, everyone: np.ndarray, key: str) -> float:
        """Of lists and test rows without the users' own items."""
        users = self.discovered.users
        return self.discovered.mean(everyone[users], key) if len(users) else 0

    def metric(self, everyone: np.ndarray, key: str) -> float:
        lists = everyone[self.held_out.users]
        if key.split("@")[0] in get_args(UserMetric):
            return self.held_out.mean(lists, key)
        return catalogue_metric(lists, key, self.popularity)


class _Test:
    """Scores one seed's lists at a time, and collects the results."""

    def __init__(self, plan: EvaluatePlan) -> None:
        self._plan = plan
        train, validation, test = map(read_part, PARTS)
        catalogue = read_catalogue()
        learnt = [train]
        if read_json(paths.SPLIT / "split.json")["catches_up"]:
            learnt.append(validation)
        self.windows = []
        for number in range(1, plan.split.windows + 1):
            own = _in_window(test, number)
            self.windows.append(_Window(pd.concat(learnt), own, catalogue, plan))
            learnt.append(own)
        self.rows = pd.concat(window.rows for window in self.windows)
        parts = [rows[["user_id", "item_id"]] for rows in (train, validation, test)]
        counted = (*parts, *(window.users for window in self.windows))
        self.identity = digest(
            [int(pd.util.hash_pandas_object(x, index=False).sum()) for x in counted]
        )
        is_known = validation["item_id"].isin(train["item_id"].unique())
        self.new_item_share = 1 - float(is_known.mean())
        self._keys = list(dict.fromkeys([*plan.evaluation.keys, plan.metric]))
        self.user_metrics = [x for x in self._keys if x.split("@")[0] in get_args(UserMetric)]
        self.hits: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self.sampled_lists: dict[str, pd.DataFrame] = {}
        self.per_seed: list[dict[str, Any]] = []
        self._per_slice: list[dict[str, Any]] = []

    @cached_property
    def floors(self) -> Ranks:
        each = [window.floors() for window in self.windows]
        lists = {
            name: [*map(pd.concat, zip(*(x[name] for x in each), strict=True))] for name in each[0]
        }
        return Ranks.of(self.rows, lists, seeded=[])

    def score(self, name: str, repeat: int) -> None:
        plan = self._plan
        frame = read_table(paths.recommendations(name, repeat))
        length = max(int(key.split("@")[1]) for key in self._keys)
        means = []
        for number, window in enumerate(self.windows, 1):
            own = _in_window(frame, number)
            everyone = window.catalogue.to_lists(own, length)
            means.append({key: window.metric(everyone, key) for key in self._keys})
            if plan.repeats:
                new = _in_window(read_table(paths.discoveries(name, repeat)), number)
                lists = window.catalogue.to_lists(new, length)
                means[-1][discovery_key(plan.metric)] = window.discovery(lists, plan.metric)
                cutoff = int(plan.metric.split("@")[1])
                means[-1][owned_key(plan.metric)] = window.owned_share(everyone[:, :cutoff])
            whole = {f"period {number}": window.held_out} if "window" in frame else {}
            self._per_slice += [
                {"slice": key, "model": name, "score": x.mean(everyone[x.users], plan.metric)}
                for key, x in (whole | window.slices).items()
            ]
        self.sampled_lists.setdefault(name, own[own["user_id"].isin(window.sampled["user_id"])])
        self.hits[name].append(frame.merge(self.rows[["user_id", "item_id"]].drop_duplicates()))
        label = {"model": name, "seed": plan.seeds[repeat]}
        self.per_seed.append(
            label | {key: statistics.fmean(x[key] for x in means) for key in means[0]}
        )

    def slices(self) -> list[dict[str, Any]]:
        """Means over seeds and windows. A user counts in each of their windows."""
        users = Counter({f"period {n}": len(x.users) for n, x in enumerate(self.windows, 1)})
        for window in self.windows:
            users.update({key: len(x.users) for key, x in window.slices.items()})
        scores = (
            pd.DataFrame(self._per_slice).groupby(["slice", "model"], sort=False)["score"].mean()
        )
        return [
            {"slice": key, "users": count, **{name: scores[key, name] for name in self.hits}}
            for key, count in users.items()
            if key in scores
        ]

    def over_seeds(self, name: str, key: str) -> list[float]:
        return [row[key] for row in self.per_seed if row["model"] == name]


def _with_vectors(plan: EvaluatePlan) -> dict[str, pd.Index]:
    """By modality that some items lack, the others. They come first in its store."""
    records = {m: read_json(paths.extraction_record(m)) for m in plan.modalities}
    return {
        modality: FeatureStore(paths.features(modality)).ids[: record["items"]]
        for modality, record in records.items()
        if record.get("imputed")
    }


def _in_window(rows: pd.DataFrame, number: int) -> pd.DataFrame:
    return rows[rows["window"] == number] if "window" in rows else rows


def _summary(plan: EvaluatePlan, test: _Test, records: dict[str, Any]) -> Summary:
    split = read_json(paths.SPLIT / "split.json")
    account = read_json(paths.PREPARED / "account.json")
    removed = account["removed"] + split["removed"]
    keys = plan.evaluation.keys
    if plan.repeats:
        keys = [*keys, discovery_key(plan.metric), owned_key(plan.metric)]
    runs = {name: records[name] for name in plan.models}

    def over_seeds(name: str, statistic: Callable[[list[float]], float]) -> dict[str, float]:
        return {key: round(statistic(test.over_seeds(name, key)), 5) for key in keys}

    extractors = {m: read_json(paths.extraction_record(m)) for m in plan.modalities}
    shuffled = [m for m in extractors if plan.content.shuffles(m) and "items" in extractors[m]]
    races = read_json(paths.RACES) if plan.raced else {}
    return Summary(
        races=races,
        rivals=plan.rivals,
        dataset=plan.dataset,
        split=split["method"],
        source=plan.source,
        protocol=plan.protocol,
        departures=plan.departures,
        masked=plan.masked,
        sizes=split["sizes"],
        removed=removed,
        item_changes=tally.item_changes(
            account["items_read"], removed, split["items_without_rows"]
        ),
        notes=account["notes"],
        roles=account["roles"],
        decisions=plan.decisions,
        seeds=plan.seeds,
        extractors=extractors,
        shuffled=shuffled,
        probe=read_json(paths.PROBE),
        runs=runs,
        metric=plan.metric,
        metrics={name: over_seeds(name, statistics.fmean) for name in runs},
        by_seed={
            name: {
                key: [round(x, 5) for x in test.over_seeds(name, key)]
                for key in [*keys, plan.metric]
            }
            for name in runs
        },
        spreads={
            name: over_seeds(name, statistics.stdev)
            for name, record in runs.items()
            if len(record["validation"]) > 1
        },
        smaller={
            name: record | {"metrics": over_seeds(name, statistics.fmean)}
            for name, record in records.items()
            if name not in runs
        },
        tolerance=plan.answer.tolerance,
        new_item_share=test.new_item_share,
        to_hold_out_items=_to_hold_out_items(plan),
        slices=test.slices(),
        curves={name: _curve(name, plan.seeds[0]) for name in runs},
        gallery=_gallery(test, extractors, shuffled, races, _with_vectors(plan)),
        versions={"python": platform.python_version()}
        | {package: importlib.metadata.version(package) for package in _PACKAGES.split()},
    )


def _to_hold_out_items(plan: EvaluatePlan) -> dict[str, str]:
    changes = {"split.method": "cold_items"}
    changes |= {f"split.{key}": "null" for key in plan.split.temporal_keys}
    if plan.repeats:
        changes["dataset.keep_repeats"] = "false"
    if not plan.evaluation.cold_items:
        changes["evaluation.cold_items"] = "true"
    return changes


def _curve(name: str, seed: int) -> list[tuple[int, float]]:
    rows = pd.read_csv(paths.RUNS / name / "curve.csv").dropna()
    rows = rows[rows["seed"] == seed]
    return list(zip(rows["epoch"].tolist(), rows["validation"].tolist(), strict=True))


def _gallery(
    test: _Test,
    extractors: dict[str, Any],
    shuffled: list[str],
    races: dict[str, Any],
    with_vectors: dict[str, pd.Index],
) -> Gallery:
    stores = {
        modality: FeatureStore(paths.features(modality))
        for modality, record in extractors.items()
        if record["extractor"] not in ("none", "noise") and modality not in shuffled
    }
    titles = read_table(paths.ITEMS).set_index("item_id")["title"]
    last = test.windows[-1]
    pictures = read_shards(paths.IMAGES)
    shown = customers(last.sampled, last.rows, test.sampled_lists)
    raced = {
        f"{modality}: {name}": runner["neighbours"]
        for modality, field in races.items()
        for name, runner in field.items()
        if "neighbours" in runner
    }
    items = last.catalogue.items
    return build_gallery(
        items, last.popularity, stores, with_vectors, titles, pictures, shown, raced
    )


def _write_plots(summary: Summary, test: _Test) -> None:
    """For `dvc plots`, which needs fixed paths and column names."""
    scores = [(n, statistics.fmean(test.over_seeds(n, summary.metric))) for n in summary.runs]
    write_csv(paths.PLOTS / "leaderboard.csv", pd.DataFrame(scores, columns=["model", "test"]))
    for name, record in summary.runs.items():
        points = summary.curves[name] or [(0, record["validation"][0])]
        frame = pd.DataFrame(points, columns=["epoch", "validation"])
        write_csv(paths.PLOTS / "curves" / f"{name}.csv", frame)
