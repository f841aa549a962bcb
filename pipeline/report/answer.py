"""A study's result: a headline, a small table, how sure it is, and one command."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from more_itertools import map_reduce
from tabulate import tabulate

from pipeline.evaluation.choice import Option
from pipeline.evaluation.gains import is_control
from pipeline.report import advice
from pipeline.report.names import content_name, duration, full_name, listed, proper
from pipeline.report.study import Run, Study
from pipeline.report.summary import BLIND

_NOTHING_CAN = "No listed model can score unseen items. Add one that uses content, such as blend."
_TERMINAL_WIDTH = 100
_ON_TEST = {
    "worse": "is clearly ahead of",
    "no detectable difference": "is within noise of",
    "better": "is clearly behind",
    "needs more seeds": "needs more seeds to be told from",
}
_COLUMNS = ("content", "encoder", "adds for known items", "for new items", "cost", "verdict")
_WORDS = {"better": "a real gain", "worse": "a real loss", "needs more seeds": "too few seeds"}


class Answer(NamedTuple):
    study: str
    headline: str
    rows: list[dict[str, str]]
    """One for each modality."""
    sureness: str = ""
    command: str = ""

    def as_text(self) -> str:
        parts = [
            textwrap.fill(f"On {self.study}: {self.headline}", _TERMINAL_WIDTH),
            tabulate(self.rows, "keys", disable_numparse=True),
            textwrap.fill(self.sureness, _TERMINAL_WIDTH),
            self.command,
        ]
        return "\n\n".join(filter(None, parts))


def answer(study: Study) -> Answer:
    choice = study.choice
    if choice.is_blind:
        return Answer(study.title, _NOTHING_CAN, rows=[])
    score = f"{choice.test.value:.2f} {proper(study.summary.metric)}"
    return Answer(
        study=study.title,
        headline=f"Use {full_name(choice)}. It scores {score} on test.",
        rows=list(_rows(study)),
        sureness=_sureness(study),
        command="" if study.summary.is_benchmark else advice.to_use(choice, study.run_of[choice]),
    )


def _rows(study: Study) -> Iterator[dict[str, str]]:
    """Each modality stands with the choice's encoder, or else with its best for new items."""

    def preference(setup: tuple[str, Run]) -> tuple[bool, bool, bool, float]:
        modality, run = setup
        extractor = run.summary.extractor(modality)
        gain = run.summary.findings.get(modality, {}).get("new_items", {}).get("difference", 0)
        is_chosen = study.choice.extractors.get(modality) == extractor
        is_own = is_chosen and run is study.run_of[study.choice]
        return is_own, is_chosen, not is_control(extractor), gain

    setups = [(m, run) for run in study.runs for m in run.summary.modalities]
    for modality, own in map_reduce(setups, lambda setup: setup[0]).items():
        summary = max(own, key=preference)[1].summary
        findings = summary.findings.get(modality, {})
        record = summary.extractors[modality]
        tokens = f", {record['tokens']:,} tokens" if record.get("tokens") else ""
        cells = [
            content_name(modality),
            summary.extractor(modality),
            *(_gain(findings.get(question)) for question in ("known_items", "new_items")),
            (duration(record["seconds"]) if record["seconds"] else "none") + tokens,
            "keep" if modality in study.choice.extractors else "drop",
        ]
        yield dict(zip(_COLUMNS, cells, strict=True))
    for modality in sorted(study.summary.races.keys() - {modality for modality, _ in setups}):
        cells = [content_name(modality), "none won", "", "", "none", "drop"]
        yield dict(zip(_COLUMNS, cells, strict=True))


def _gain(finding: Mapping[str, Any] | None) -> str:
    if finding is None:
        return "unmeasured"
    is_real = finding["verdict"] in ("better", "worse")
    return f"{finding['difference']:+.2f}" if is_real else "within noise"


def _sureness(study: Study) -> str:
    choice = study.choice
    test = choice.on_test
    interval = f"Its 95% interval is {test.low:.2f} to {test.high:.2f}"
    if doubts := study.summary.doubts(choice.name):
        return f"{interval}, but it is in doubt: {listed(doubts)}."
    rivals = [x for x in study.ranked if x.model != choice.model and not x.is_blind]
    rivals = [x for x in rivals if not study.stopped_early(x)] or rivals
    if not rivals:
        return f"{interval}."
    verdict = _ON_TEST[study.against_choice[rivals[0]].verdict]
    return f"{interval}, and it {verdict} the best other model, {rivals[0].model}."


def change(finding: Mapping[str, Any]) -> str:
    return f"{finding['difference']:+.2f} ({_WORDS.get(finding['verdict'], 'within noise')})"


def as_json(study: Study) -> dict[str, Any]:
    """Of one run. It holds no timings, so the same seed gives the same file."""

    def against_choice(option: Option) -> dict[str, Any]:
        finding = study.against_choice[option].finding
        return finding | {"verdict": BLIND} if option.is_blind else finding

    def measured(option: Option) -> dict[str, Any]:
        return {
            "name": option.name,
            "model": option.model,
            "modalities": list(option.extractors),
            "extractors": dict(option.extractors),
            "validation": round(option.validation.value, 5),
            "test": round(option.test.value, 5),
        }

    decision = study.decision
    return {
        "modalities": study.summary.findings,
        "models": {x.model: against_choice(x) for x in study.options if x.name == x.model},
        "choice": {
            **measured(study.choice),
            "best_on_validation": decision.best.model,
            "against_best": decision.against_best.finding,
            "too_small_to_tell": decision.undecided is not None,
        },
        "options": [measured(x) | {"against_choice": against_choice(x)} for x in study.options],
        "races": {
            modality: {name: _untimed(runner) for name, runner in field.items()}
            for modality, field in study.summary.races.items()
        },
        "dataset": study.summary.dataset_label,
        "metric": study.summary.metric,
    }


def _untimed(runner: Mapping[str, Any]) -> dict[str, Any]:
    return {key: x for key, x in runner.items() if key not in ("seconds_for_all", "neighbours")}
