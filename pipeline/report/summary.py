"""Everything that is known about one run, and its table of results."""

from typing import Any

from pydantic import BaseModel
from tabulate import tabulate


class Summary(BaseModel):
    format_version: int = 1
    dataset: str
    split: str
    sizes: list[dict[str, Any]]
    removed: list[dict[str, Any]]
    seeds: list[int]
    extractors: dict[str, dict[str, Any]]
    runs: dict[str, dict[str, Any]]
    metrics: dict[str, dict[str, float]]

    @property
    def dataset_label(self) -> str:
        return "demo (synthetic data)" if self.dataset == "demo" else self.dataset

    @property
    def heading(self) -> str:
        names = ", ".join(f"{m} {record['extractor']}" for m, record in self.extractors.items())
        seeds = "one seed" if len(self.seeds) == 1 else f"mean of {len(self.seeds)} seeds"
        return f"Dataset {self.dataset_label}; {names}. Test metrics in percent, {seeds}."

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
        }

    @property
    def best_on_validation(self) -> str:
        return max(self.runs, key=lambda name: sum(self.runs[name]["validation"]))

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"model": name, **values, "seconds": self.runs[name]["cost"]["seconds"]}
            for name, values in self.metrics.items()
        ]

    def as_text(self) -> str:
        return f"{self.heading}\n\n{tabulate(self.rows(), 'keys', 'pipe', floatfmt='.2f')}"
