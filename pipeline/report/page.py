"""The report: one page that works offline, and its tables as files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from pipeline.report import charts
from pipeline.report.answer import answer
from pipeline.report.formats import write_formats
from pipeline.report.latex import study_table
from pipeline.report.names import features, full_name, proper
from pipeline.report.reasons import gaps, race_verdicts, reasons
from pipeline.report.study import Run, Study, studies
from pipeline.report.summary import Gallery
from pipeline.report.tables import Rows, as_cell, tables
from pipeline.store.files import write_text

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "cell": as_cell,
    "proper": proper,
    "features": features,
    "only": lambda rows, keys: [{key: row.get(key) for key in keys} for row in rows],
    "without": lambda rows, keys: [{k: x for k, x in row.items() if k not in keys} for row in rows],
    "full_name": full_name,
}


def write_report(
    folder: Path,
    runs: Iterable[Run],
    failures: Mapping[str, str],
    label: str = "",
    paper: Mapping[str, Any] | None = None,
) -> list[str]:
    """Gives the answers.

    A sweep gives the cause for each cell that failed, a `label` for LaTeX, and its own tables.
    """
    sections = [_section(study) for study in studies(runs)]
    joined: dict[str, Rows] = {}
    for section in sections:
        about = {"study": section["study"].title, "metric": section["study"].summary.metric}
        for name, rows in section["tables"].items():
            joined.setdefault(name, []).extend(about | row for row in rows)
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    for name, rows in joined.items():
        latex = [
            study_table(x["study"], name, x["tables"][name], f"{label} {name} {number}".strip())
            for number, x in enumerate(sections, 1)
            if x["tables"][name]
        ]
        write_formats(folder / "tables" / name, rows, "\n".join(latex))
    page = TEMPLATES.get_template("index.html").render(
        sections=sections,
        failures=failures,
        paper=paper,
        files=[name for name, rows in joined.items() if rows],
    )
    write_text(folder / "index.html", page)
    return [section["answer"].as_text() for section in sections]


def _section(study: Study) -> dict[str, Any]:
    return {
        "study": study,
        "answer": answer(study),
        "gaps": list(gaps(study)),
        "reasons": reasons(study),
        "race_verdicts": list(race_verdicts(study)),
        "tables": tables(study),
        "costs": charts.cost_chart(study),
        "encoders": charts.encoder_chart(study),
        "curves": charts.learning_curves(study),
        "samples": _samples(study),
        "raced": _raced(study.summary.gallery),
    }


def _samples(study: Study) -> list[dict[str, Any]]:
    """Each sample item, with a strip of neighbours for each extractor."""
    samples: dict[str, dict[str, Any]] = {}
    for run in study.runs:
        gallery = run.summary.gallery
        for modality, lists in gallery.neighbours.items():
            for item, near in lists.items():
                strips = samples.setdefault(item, {"card": gallery.card(item), "strips": {}})[
                    "strips"
                ]
                strips[f"{modality}: {run.summary.extractor(modality)}"] = [
                    *map(gallery.card, near)
                ]
    return list(samples.values())


def _raced(gallery: Gallery) -> list[dict[str, Any]]:
    samples: dict[str, dict[str, Any]] = {}
    for name, lists in gallery.raced.items():
        for item, near in lists.items():
            sample = samples.setdefault(item, {"card": gallery.card(item), "strips": {}})
            sample["strips"][name] = [*map(gallery.card, near)]
    return list(samples.values())
