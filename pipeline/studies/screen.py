"""Rank extractors by what each alone adds to Blend, on validation. Nothing is trained."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from pipeline.config import Params, load_params
from pipeline.errors import UserError
from pipeline.evaluation import significance
from pipeline.evaluation.significance import Scores
from pipeline.experiment import Experiment
from pipeline.models.blend import NEIGHBOUR_COUNTS
from pipeline.project import dvc_command, environment
from pipeline.report.summary import dataset_label
from pipeline.stages.extract import extract
from pipeline.stages.inputs import read_dataset
from pipeline.stages.planning import extract_plan
from pipeline.store.features import FeatureStore
from pipeline.training.stopwatch import stopwatch


def screen(candidates: dict[str, list[str]]) -> dict[str, Any]:
    """Brings the workspace's split up to date first."""
    base = load_params()
    settings = {
        (modality, name): load_params(changes={"extractor": {modality: name}})
        for modality, given in candidates.items()
        for name in (["noise", *given] if given else [])
    }
    if subprocess.run(
        dvc_command("repro", "split"), stdout=2, env=environment(), check=False
    ).returncode:
        raise UserError("The data could not be prepared; the lines above say why.")
    results, failures = {}, {}
    for (modality, name), params in settings.items():
        try:
            results[modality, name] = _blend_with(params, modality)
        except UserError as error:
            if name == "noise":
                raise
            failures[f"{modality} {name}"] = str(error)
    pairs = [
        (results[modality, "noise"][0], scores) for (modality, _), (scores, _) in results.items()
    ]
    rows = [
        {
            "modality": modality,
            "extractor": name,
            "validation": scores.values.mean(),
            "over noise": gain.value,
            "low": gain.low,
            "high": gain.high,
            "verdict": "the control" if name == "noise" else gain.verdict,
            **costs,
        }
        for ((modality, name), (scores, costs)), gain in zip(
            results.items(), significance.differences(pairs), strict=True
        )
    ]
    return {
        "dataset": dataset_label(base.dataset.name),
        "split": base.split.method,
        "metric": base.training.metric,
        "extractors": sorted(rows, key=lambda x: (x["modality"], x["validation"]), reverse=True),
        "failures": failures,
    }


def _blend_with(params: Params, modality: str) -> tuple[Scores, dict[str, float]]:
    dataset = read_dataset(("train", "validation"))
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(Path(folder) / "features.parquet")
        record = extract(extract_plan(params, modality), store.path)
        if record["extractor"] != "none":
            dataset = replace(dataset, features={modality: store.vectors(dataset.catalogue.items)})
    with stopwatch() as elapsed:
        job = Experiment(dataset, params.fitting("blend")).job("blend")
        scorer = job.fit({"neighbours": NEIGHBOUR_COUNTS[0]}, params.seed).scorer
    scores = Scores(100 * job.validation.per_user(scorer)[None], uses_seed=False)
    return scores, {"extraction s": record["seconds"], "blend s": elapsed.seconds}


def as_text(result: dict[str, Any]) -> str:
    heading = (
        f"Blend with one extractor at a time on {result['dataset']}, {result['split']} split. "
        f"Validation {result['metric']} in percent; low and high bound the gain at 95%.\n"
    )
    table = tabulate(result["extractors"], "keys", floatfmt=".2f")
    return "\n".join([heading, table, *(f"{k} failed: {v}" for k, v in result["failures"].items())])
