"""What stands behind an answer, and what to try next. The report has it below the answer."""

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.evaluation.options import discovery_key, owned_key
from pipeline.evaluation.slices import NEW_USERS
from pipeline.report import advice
from pipeline.report.names import content_name, full_name, listed
from pipeline.report.study import Study

# With a smaller share of rows on new items, a split says next to nothing about them.
_FEW_NEW_ROWS = 0.05
_MANY_ITEMS = 0.2


class Paragraph(NamedTuple):
    text: str
    command: str = ""


def gaps(study: Study) -> Iterator[str]:
    """Where many items lack content, every figure on it means less."""
    for modality in study.summary.modalities:
        record = study.summary.extractors[modality]
        lacking = record.get("imputed", 0)
        if lacking and (share := lacking / (lacking + record["items"])) >= _MANY_ITEMS:
            yield f"{share:.0%} of the items have no {content_name(modality)}."


def reasons(study: Study) -> list[Paragraph]:
    if study.choice.is_blind:
        return []
    said = [_rule(study), _score(study), _stopped(study)]
    found = [Paragraph(text) for sentences in said if (text := " ".join(sentences))]
    return found if study.summary.is_benchmark else found + list(_further_runs(study))


def _rule(study: Study) -> Iterator[str]:
    decision = study.decision
    tolerance = f"{100 * study.tolerance:g}%"
    if decision.chosen is decision.best:
        yield "Of the options that stand, the choice is the best on validation."
    else:
        yield (
            f"The best on validation is {full_name(decision.best)}. The choice costs less, and its "
            f"loss is shown to be within {tolerance}."
        )
    if decision.undecided:
        yield (
            f"Validation could not tell whether {full_name(decision.undecided)}, which costs less, "
            f"is within {tolerance} of the best."
        )
    if not any(run.summary.modalities or run.summary.races for run in study.runs):
        yield "No encoder was tried, so this run does not say what pictures or text would add."


def _score(study: Study) -> Iterator[str]:
    summary = study.summary
    if summary.has_repeats:
        own = summary.options[study.choice.name]["metrics"]
        yield (
            f"Customers already own {own[owned_key(summary.metric)]:.2f}% of what it lists. With "
            f"repeats: false, it scores {own[discovery_key(summary.metric)]:.2f} on what is new to "
            "them."
        )
    users = {row["slice"]: row["users"] for row in summary.slices}
    new, old = (users.get(key, 0) for key in (NEW_USERS, "returning users"))
    if new > old:
        yield (
            f"Its score rests mostly on new users: {new:,} of {new + old:,} have no history, and "
            "get the same popular items from every model."
        )
    if summary.split == "leave_one_out":
        yield "Under this split, a model learns from other users' later rows, which flatters it."


def _stopped(study: Study) -> Iterator[str]:
    if names := list(dict.fromkeys(x.model for x in study.options if study.stopped_early(x))):
        yield (
            f"A simple baseline was clearly ahead of {listed(names)} on validation, so each got "
            "one seed and no search. To run them in full, set seeds to 3."
        )


def _further_runs(study: Study) -> Iterator[Paragraph]:
    run = study.run_of[study.choice]
    summary = run.summary
    if summary.rivals and len(study.runs) == 1:
        yield Paragraph("To let other encoders race against these, run:", advice.to_race(run))
    share = summary.new_item_share
    if share is not None and share < _FEW_NEW_ROWS and summary.modalities:
        said = f"This split holds {'hardly any' if share else 'no'} new items."
        yield Paragraph(
            f"{said} To score the models on such items, run:", advice.to_hold_out_items(run)
        )


def race_verdicts(study: Study) -> Iterator[str]:
    for modality, field in study.summary.races.items():
        for name, runner in field.items():
            if why := runner.get("why"):
                yield f"For {content_name(modality)}, {name} won. {why}"
