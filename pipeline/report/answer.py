"""A study's result in a sentence or two."""

from pipeline.evaluation.significance import Estimate
from pipeline.report.study import Entry, Study

_CLAUSES = {"visual": "pictures through {} give it", "textual": "text through {} gives it"}


def answer(study: Study) -> str:
    choice, test = study.choice, study.choice.test
    if choice.is_blind:
        return "No listed model can score unseen items. Add one that uses content, such as blend."
    covered = "95% interval" if test.covers_seeds else "one seed; 95% interval over users"
    first = (
        f"{_name(choice)} is best on validation, and scores {test.value:.2f} "
        f"{study.summary.metric} on test ({covered} {test.low:.2f} to {test.high:.2f})."
    )
    return f"{first} {_worth_of_content(study) or _lead(study)}".strip()


def _name(entry: Entry) -> str:
    return f"{entry.model} with {entry.features}" if entry.extractors else entry.model


def _worth_of_content(study: Study) -> str:
    choice, clauses = study.choice, {}
    for gain in study.gains:
        if (gain.model, gain.extractor) == (choice.model, choice.extractors.get(gain.modality)):
            clause = _CLAUSES.get(gain.modality, f"{gain.modality} through {{}} gives it")
            clause = clause.format(gain.extractor)
            clauses[gain.modality] = f"{clause} {_change(gain.estimate)}"
    return f"Against a control, {' and '.join(clauses.values())}." if clauses else ""


def _lead(study: Study) -> str:
    """Against the best rival on the other side of using content, or else the runner-up."""
    has_content = bool(study.choice.extractors)
    rivals = [e for e in study.against_choice if not e.is_control]
    opposite = [entry for entry in rivals if bool(entry.extractors) != has_content]
    if not rivals:
        return ""
    rival = max(opposite or rivals, key=lambda entry: entry.validation)
    kind = "without" if has_content else "with"
    role = f"the best model {kind} content" if opposite else "the runner-up"
    lead = _change(study.against_choice[rival].reversed())
    return f"Its lead over {role}, {_name(rival)}, is {lead}."


def _change(estimate: Estimate) -> str:
    words = {
        "better": "a real gain",
        "worse": "a real loss",
        "no detectable difference": f"within noise; {estimate.detectable:.2f} would have shown",
        "needs more seeds": "too few seeds for a verdict",
    }
    return f"{estimate.value:+.2f} ({words[estimate.verdict]})"
