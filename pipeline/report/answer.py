"""A study's result, as a decision in plain words and as data."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pipeline.evaluation.slices import NEW_USERS
from pipeline.report.names import content_name, duration, listed, proper
from pipeline.report.study import Entry, Study
from pipeline.report.summary import BLIND

_NOTHING_CAN = "No listed model can score unseen items. Add one that uses content, such as blend."
_UPGRADE = "To learn what each modality is worth, run: receval init --upgrade"
_TERMINAL_WIDTH = 100


class Answer(NamedTuple):
    study: str
    decision: str
    reasons: dict[str, list[str]]
    """Paragraphs, under their labels."""
    command: str = ""

    def as_text(self) -> str:
        lines = [f"On {self.study}: {self.decision}"]
        for label, paragraphs in self.reasons.items():
            for place, text in enumerate(paragraphs):
                start = f"  {'' if place else label:<10}"
                lines += textwrap.wrap(
                    text, _TERMINAL_WIDTH, initial_indent=start, subsequent_indent=" " * len(start)
                )
        return "\n".join(lines + [f"{'':12}{self.command}"] * bool(self.command))


def as_json(study: Study) -> dict[str, Any]:
    """Of one run."""
    decision, probe = study.decision, study.summary.probe or {}
    return {
        "modalities": probe.get("modalities", {}),
        "models": {
            entry.model: estimate.finding | ({"verdict": BLIND} if entry.is_blind else {})
            for entry, estimate in study.against_choice.items()
        },
        "choice": {
            "model": study.choice.model,
            "modalities": list(study.choice.kept),
            "best_on_validation": decision.best.model,
            "against_best": decision.against_best.finding,
            "too_small_to_tell": decision.is_unsure,
        },
        "dataset": study.summary.dataset_label,
        "metric": study.summary.metric,
    }


def answer(study: Study) -> Answer:
    if (choice := study.choice).is_blind:
        return Answer(study.title, _NOTHING_CAN, {})
    purpose, command = _next_step(choice)
    reasons = {
        "Score": [" ".join([_on_test(choice), *_cautions(study)])],
        "Content": list(_modalities(study)),
        "Cost": [_cost(choice)],
        "How sure": [" ".join(_sureness(study))],
        "Next": [purpose],
    }
    said = {label: x for label, x in reasons.items() if x}
    return Answer(study.title, f"Use {_name(choice, choice.kept)}.", said, command)


def change(finding: Mapping[str, Any]) -> str:
    words = {"better": "a real gain", "worse": "a real loss"}
    words["no detectable difference"] = "within noise" if finding["detectable"] else "no change"
    said = words.get(finding["verdict"], "too few seeds to tell")
    return f"{finding['difference']:+.2f} ({said})"


def _name(entry: Entry, extractors: dict[str, str]) -> str:
    used = listed([f"{content_name(m)} ({name})" for m, name in extractors.items()])
    variant = f", under {entry.run.variant}" * bool(entry.run.variant)
    return f"{entry.model} {f'with {used}' if used else 'without an encoder'}{variant}"


def _on_test(choice: Entry) -> str:
    test, metric = choice.test, proper(choice.run.summary.metric)
    subject = "It" if choice.kept == choice.extractors else f"As it ran, with {choice.features}, it"
    covered = "95% interval" if test.covers_seeds else "one seed; 95% interval over users and items"
    interval = f"{covered} {test.low:.2f} to {test.high:.2f}"
    return f"{subject} scores {test.value:.2f} {metric} on test ({interval})."


def _cautions(study: Study) -> Iterator[str]:
    rows = {row["slice"]: row for row in study.summary.slices}
    new, old = (rows.get(key, {"users": 0}) for key in (NEW_USERS, "returning users"))
    if new["users"] > old["users"]:
        yield (
            f"That rests mostly on new users: {new['users']:,} of {new['users'] + old['users']:,} "
            "have no history, and get the same popular items from every model."
        )
        if old["users"]:
            yield f"For returning users it scores {old[study.choice.model]:.2f}."
    if study.summary.split == "leave_one_out":
        yield "Leave-one-out trains on other users' futures, so decide by temporal windows."


def _modalities(study: Study) -> Iterator[str]:
    """Each modality with the choice's extractor, or else with the study's best for new items."""
    if study.summary.probe is None:
        yield _UPGRADE
    shown = {x.modality: x for x in sorted(study.worths, key=lambda x: x.new_items["difference"])}
    shown |= {
        x.modality: x for x in study.worths if study.choice.kept.get(x.modality) == x.extractor
    }
    for x in (shown[m] for m in study.summary.extractors if m in shown):
        is_dropped = x.modality not in study.choice.kept and study.summary.split != "cold_items"
        is_missed = is_dropped and x.new_items["verdict"] == "better"
        yield (
            f"{content_name(x.modality).capitalize()} ({x.extractor}): {change(x.new_items)} for "
            f"new items, and {change(x.known_items)} for known ones."
            + f" Encoding takes {duration(x.seconds)}." * (x.seconds >= 1)
            + " Keep it if you will add new items." * is_missed
        )


def _cost(choice: Entry) -> str:
    training = f"Training takes {duration(choice.training_seconds)}"
    if not (seconds := choice.option.encoding_seconds):
        return f"{training}, and nothing is encoded."
    return f"{training}, and encoding the catalogue takes {duration(seconds)}, once."


def _sureness(study: Study) -> Iterator[str]:
    choice, best, gap = study.choice, study.decision.best, study.decision.against_best
    if choice is best:
        yield "It is the best on validation."
    else:
        yield (
            f"The best on validation is {_name(best, best.extractors)}. The choice costs no more, "
            f"and differs from it by {change(gap.finding)}."
        )
        if gap.detectable:
            yield f"A true difference of {gap.detectable:.2f} would have shown."
    rivals = (
        x for entry, x in study.against_choice.items() if entry is not choice and not entry.is_blind
    )
    if counts := Counter[str](x.verdict for x in rivals):
        ways = {"worse": "beats", "no detectable difference": "is level with", "better": "loses to"}
        ways["needs more seeds"] = "needs more seeds to be compared with"
        found = [f"{words} {counts[key]}" for key, words in ways.items() if counts[key]]
        yield f"On test it {listed(found)} of the {counts.total()} other options."
    if study.decision.is_unsure:
        yield "The data is too small to tell whether something cheaper would do."


def _next_step(choice: Entry) -> tuple[str, str]:
    dropped = {f"extractor.{m}": "none" for m in choice.extractors if m not in choice.kept}
    if choice.needs_content and not choice.kept:  # Every listed model needs some content.
        dropped = {}
    if not (changes := {**choice.run.settings, **dropped}):
        command = ["receval", "refit", "--model", choice.model]
        return "Fit it on all rows, and save it as one file:", shlex.join(command)
    needy = [x for x, run in choice.run.summary.runs.items() if run["needs_content"]]
    if dropped and not choice.kept and needy:
        changes["models"] = f"[{','.join(x for x in choice.run.summary.runs if x not in needy)}]"
    options = [word for key, value in changes.items() for word in ("-S", f"{key}={value}")]
    return "Run exactly this choice:", shlex.join(["dvc", "exp", "run", *options])
