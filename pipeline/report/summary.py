"""Everything that is known about one run, and its table of results."""

import statistics
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel
from tabulate import tabulate

from pipeline.datasets.masking import masked_message, masked_role, masked_step
from pipeline.evaluation.options import AnswerOptions, discovery_key

BLIND = "cannot score unseen items"

# Customers' ids are masked on the way in, so no page or table can show one, whoever stored it.
_Note = Annotated[str, AfterValidator(masked_message)]
_Role = Annotated[dict[str, str], AfterValidator(masked_role)]
_Step = Annotated[dict[str, Any], AfterValidator(masked_step)]


def dataset_label(name: str) -> str:
    return "demo (synthetic data)" if name == "demo" else name


class Customer(BaseModel):
    """It holds no id, because reports are passed around."""

    rows: int
    history: list[str]
    """The last few items."""
    lists: dict[str, list[str]]
    """By model."""
    taken: list[str]
    """The items of those lists that are among the user's test rows."""


class Gallery(BaseModel):
    neighbours: dict[str, dict[str, list[str]]] = {}
    """By modality, then by sample item."""
    raced: dict[str, dict[str, list[str]]] = {}
    """The same by encoder, within the first sample of a race."""
    customers: list[Customer] = []
    titles: dict[str, str] = {}
    thumbnails: dict[str, str] = {}
    """JPEG files in base 64."""

    def card(self, item: str) -> dict[str, str | None]:
        return {"title": self.titles[item], "picture": self.thumbnails.get(item)}


class Summary(BaseModel):
    format_version: int = 1
    dataset: str
    split: str
    sizes: list[dict[str, Any]]
    removed: list[_Step]
    seeds: list[int]
    extractors: dict[str, dict[str, Any]]
    runs: dict[str, dict[str, Any]]
    metrics: dict[str, dict[str, float]]
    metric: str = "ndcg@20"
    """The one that validation maximised, and that the report leads with."""
    spreads: dict[str, dict[str, float]] = {}
    """Standard deviations over seeds."""
    by_seed: dict[str, dict[str, list[float]]] = {}
    """By model, then by metric."""
    source: str = ""
    """For local data, the name of its table."""
    protocol: str = ""
    departures: dict[str, str] = {}
    """The settings that differ from the protocol's."""
    masked: str = ""
    """What no list holds, in words."""
    item_changes: list[dict[str, Any]] = []
    """From the items table's rows to the catalogue. Earlier releases kept none."""
    notes: list[_Note] = []
    roles: list[_Role] = []
    decisions: list[dict[str, str]] = []
    """What `protocol: auto` settled."""
    shuffled: list[str] = []
    probe: dict[str, Any] | None = None
    """Empty without features or with too few items."""
    smaller: dict[str, dict[str, Any]] = {}
    """Like `runs`, with their `metrics`: the models that were fitted with fewer modalities."""
    races: dict[str, dict[str, dict[str, Any]]] = {}
    """By modality, then by encoder."""
    rivals: dict[str, list[str]] = {}
    """By modality that did not race, the encoders that could."""
    choice: str | None = None
    tolerance: float = AnswerOptions().tolerance
    new_item_share: float | None = None
    """Of the validation rows, those whose item has no training row."""
    to_hold_out_items: dict[str, str] = {}
    """The settings that would make this run's split `cold_items`."""
    slices: list[dict[str, Any]] = []
    curves: dict[str, list[tuple[int, float]]] = {}
    gallery: Gallery = Gallery()
    versions: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Summary":
        return cls.model_validate_json(path.read_bytes())

    @property
    def dataset_label(self) -> str:
        return dataset_label(self.dataset)

    @property
    def follows_a_paper(self) -> bool:
        return self.protocol in ("paper", "mmrec")

    @property
    def is_benchmark(self) -> bool:
        """Whether it is for a table, and not for a shop."""
        return self.follows_a_paper or self.dataset not in ("local", "demo")

    def doubts(self, option: str) -> list[str]:
        """The signs that its fit is broken."""
        record = self.options[option]
        if option in self.blind:
            return [BLIND]
        found = [f"no better than {x}"] if (x := record.get("no_better_than")) else []
        if record.get("best_epoch_was_last"):
            found.append("its best epoch was its last")
        return found

    def extractor(self, modality: str) -> str:
        name = self.extractors[modality]["extractor"]
        return f"shuffled {name}" if modality in self.shuffled else name

    @property
    def modalities(self) -> list[str]:
        """Those that had an extractor."""
        return [m for m, record in self.extractors.items() if record["extractor"] != "none"]

    @property
    def findings(self) -> dict[str, dict[str, Any]]:
        """The probe's, by modality and question."""
        return (self.probe or {}).get("modalities", {})

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        """By name, all that was fitted."""
        found = {}
        for name, run in self.runs.items():
            modalities = self.modalities if run["uses_content"] else []
            about = {"model": name, "modalities": modalities, "metrics": self.metrics[name]}
            found[name] = run | about
        return found | self.smaller

    @property
    def has_repeats(self) -> bool:
        return discovery_key(self.metric) in self.further_metrics

    @property
    def further_metrics(self) -> list[str]:
        return [key for key in next(iter(self.metrics.values())) if key != self.metric]

    @property
    def default_option(self) -> str:
        """Earlier releases stored no choice."""
        return self.choice or max(self.runs, key=self.validation)

    @property
    def pair(self) -> str:
        return ", ".join(f"{modality} {self.extractor(modality)}" for modality in self.extractors)

    @property
    def blind(self) -> list[str]:
        """The options whose scores under this split are chance."""
        if self.split != "cold_items":
            return []
        return [name for name, run in self.options.items() if not run["scores_unseen_items"]]

    @property
    def heading(self) -> str:
        return f"Dataset {self.dataset_label}; {self.pair}. Test metrics in percent."

    @property
    def costs(self) -> dict[str, Any]:
        fields = ("extractor", "items", "seconds")
        extractors = {
            modality: {field: record[field] for field in fields if field in record}
            for modality, record in self.extractors.items()
        }
        return {
            "extractors": extractors,
            "models": {n: run["cost"] for n, run in self.runs.items()},
            "races": {
                modality: {name: x.get("seconds_for_all") for name, x in field.items()}
                for modality, field in self.races.items()
            },
            "smaller_options": {n: run["cost"] for n, run in self.smaller.items()},
        }

    def validation(self, model: str) -> float:
        return statistics.fmean(self.runs[model]["validation"])

    def as_text(self) -> str:
        rows = []
        for name, values in self.metrics.items():
            row: dict[str, Any] = {"model": name, **values}
            row["seconds"] = self.runs[name]["cost"]["seconds"]
            if (spread := self.spreads.get(name, {}).get(self.metric)) is not None:
                row["seeds"] = f"mean of {len(self.seeds)}; {self.metric} deviates by {spread:.2f}"
            elif self.runs[name].get("stopped_early"):
                row["seeds"] = "stopped after one, far behind a baseline"
            if doubts := self.doubts(name):
                row["note"] = "; ".join(doubts)
            rows.append(row)
        return f"{self.heading}\n\n{tabulate(rows, 'keys', 'pipe', floatfmt='.2f')}"
