"""A study's result, in a few sentences and as data."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.evaluation.slices import NEW_USERS
from pipeline.report.study import Entry, Study, is_control
from pipeline.report.summary import BLIND

_SUBJECTS = {"visual": "Pictures through {} add", "textual": "Text through {} adds"}
_UPGRADE = "To learn what each modality is worth, run: receval init --upgrade"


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


def answer(study: Study) -> str:
    if study.choice.is_blind:
        return "No listed model can score unseen items. Add one that uses content, such as blend."
    lines = " ".join(_choice(study)), " ".join([_on_test(study.choice), *_cautions(study)])
    return "\n".join([*lines, *_modalities(study)])


def change(finding: Mapping[str, Any]) -> str:
    detectable = finding["detectable"]
    unseen = f"within noise; {detectable:.2f} would have shown" if detectable else "no change"
    words = {"better": "a real gain", "worse": "a real loss", "no detectable difference": unseen}
    return (
        f"{finding['difference']:+.2f} ({words.get(finding['verdict'], 'too few seeds to tell')})"
    )


def _name(entry: Entry, extractors: dict[str, str]) -> str:
    return f"{entry.model} with {entry.describe(extractors)}"


def _choice(study: Study) -> Iterator[str]:
    choice, best = study.choice, study.decision.best
    yield f"Use {_name(choice, choice.kept)}."
    if choice is best:
        yield "It is best on validation."
    else:
        yield (
            f"The best on validation is {_name(best, best.extractors)}, but this costs no more, "
            f"and differs by {change(study.decision.against_best.finding)}."
        )
    if study.decision.is_unsure:
        yield "The data is too small to tell whether something cheaper would do."


def _on_test(choice: Entry) -> str:
    test, metric = choice.test, choice.run.summary.metric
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
    summary = study.summary
    if summary.probe is None:
        yield _UPGRADE
    for modality, worth in (summary.probe or {}).get("modalities", {}).items():
        if not is_control(name := summary.extractor(modality)):
            is_dropped = modality not in study.choice.kept and summary.split != "cold_items"
            is_missed = is_dropped and worth["new_items"]["verdict"] == "better"
            subject = _SUBJECTS.get(modality, f"{modality.capitalize()} through {{}} adds")
            yield (
                f"{subject.format(name)} {change(worth['new_items'])} for new items and "
                f"{change(worth['known_items'])} for known ones."
                + " Keep that encoder if you will add new items."
                * is_missed
            )
