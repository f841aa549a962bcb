"""A study's result, as a decision in plain words and as data."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from more_itertools import map_reduce

from pipeline.evaluation.choice import Option, choose
from pipeline.evaluation.gains import NO_ENCODER, is_control, matches
from pipeline.evaluation.options import discovery_key, owned_key
from pipeline.evaluation.significance import difference
from pipeline.evaluation.slices import NEW_USERS
from pipeline.report import advice
from pipeline.report.names import content_name, duration, full_name, listed, proper
from pipeline.report.study import Probed, Study
from pipeline.report.summary import BLIND

_NOTHING_CAN = "No listed model can score unseen items. Add one that uses content, such as blend."
_NONE_TRIED = "No encoder was tried, so this run does not say what pictures or text would add."
_TERMINAL_WIDTH = 100
_INDENT = " " * 12
# With a smaller share of rows on new items, a split says next to nothing about them.
_FEW_NEW_ROWS = 0.05
_MOST_NAMED = 3
_ON_TEST = {
    "worse": "beats",
    "no detectable difference": "is level with",
    "better": "loses to",
    "needs more seeds": "needs more seeds to be compared with",
}


class Paragraph(NamedTuple):
    text: str
    command: str = ""


class Answer(NamedTuple):
    study: str
    decision: str
    reasons: dict[str, list[Paragraph]]

    def as_text(self) -> str:
        lines = [f"On {self.study}: {self.decision}"]
        for label, paragraphs in self.reasons.items():
            start = f"  {label}".ljust(len(_INDENT))
            for text, command in paragraphs:
                lines += textwrap.wrap(
                    text, _TERMINAL_WIDTH, initial_indent=start, subsequent_indent=_INDENT
                )
                if command:
                    lines.append(_INDENT + command)
                start = _INDENT
        return "\n".join(lines)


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


def answer(study: Study) -> Answer:
    if study.choice.is_blind:
        return Answer(study.title, _NOTHING_CAN, {})
    reasons = {
        "Score": [Paragraph(" ".join(_score(study)))],
        "Content": list(_content(study)),
        "Race": list(_race(study)),
        "Cost": [Paragraph(_cost(study))],
        "How sure": list(_sureness(study)),
    }
    if not study.summary.is_benchmark:
        reasons |= {"Growth": list(_growth(study)), "Next": [_next_step(study)]}
    said = {label: paragraphs for label, paragraphs in reasons.items() if paragraphs}
    return Answer(study.title, f"Use {full_name(study.choice)}.", said)


def change(finding: Mapping[str, Any]) -> str:
    return f"{finding['difference']:+.2f} ({_judged(finding)})"


def _judged(finding: Mapping[str, Any]) -> str:
    words = {"better": "a real gain", "worse": "a real loss"}
    words["no detectable difference"] = "within noise" if finding["detectable"] else "no change"
    return words.get(finding["verdict"], "too few seeds to tell")


def _points(value: float, metric: str) -> str:
    return f"{value:+.2f} points of {proper(metric)}"


def _score(study: Study) -> Iterator[str]:
    test = study.choice.on_test
    covered = "95% interval" if test.covers_seeds else "one seed; 95% interval over users and items"
    yield (
        f"It scores {test.value:.2f} {proper(study.summary.metric)} on test "
        f"({covered} {test.low:.2f} to {test.high:.2f})."
    )
    if doubts := study.summary.doubts(study.choice.name):
        yield f"It is in doubt: {'; '.join(doubts)}."
    if study.summary.has_repeats:
        metric = study.summary.metric
        own = study.summary.options[study.choice.name]["metrics"]
        yield (
            f"Customers already own {own[owned_key(metric)]:.0f}% of what it lists. With "
            f"repeats: false, it scores {own[discovery_key(metric)]:.2f} on what is new to them."
        )
    rows = {row["slice"]: row for row in study.summary.slices}
    new, old = (rows.get(key, {"users": 0}) for key in (NEW_USERS, "returning users"))
    if new["users"] > old["users"]:
        yield (
            f"That rests mostly on new users: {new['users']:,} of {new['users'] + old['users']:,} "
            "have no history, and get the same popular items from every model."
        )
        if old["users"]:
            yield f"For returning users it scores {old[study.choice.name]:.2f}."
    if study.summary.split == "leave_one_out":
        yield "Leave-one-out trains on other users' futures, so decide by temporal windows."


def _content(study: Study) -> Iterator[Paragraph]:
    tried = _tried(study)
    if not tried and not study.summary.races:
        yield Paragraph(_NONE_TRIED)
    for modality, (extractor, seconds) in tried.items():
        said = [f"{content_name(modality).capitalize()} ({extractor}):"]
        if probed := _probed(study, modality, extractor):
            new = probed.new_items
            known = probed.known_items
            said.append(
                f"{_over_noise(study, probed)} for new items ({_judged(new)}), and "
                f"{known['difference']:+.2f} for known ones ({_judged(known)})."
            )
        said += _over_no_encoder(study, modality, extractor)
        if seconds >= 1:
            said.append(f"Encoding takes {duration(seconds)}.")
        yield Paragraph(" ".join(said))


def _race(study: Study) -> Iterator[Paragraph]:
    for modality, field in study.summary.races.items():
        said = [f"For {content_name(modality)}, in points over noise:"]
        for name, runner in sorted(field.items(), key=lambda x: x[1]["outcome"] != "won"):
            if gain := runner.get("gain"):
                said.append(
                    f"{name} {gain['difference']:+.2f} ({gain['low']:+.2f} to {gain['high']:+.2f}; "
                    f"{duration(runner['seconds_for_all'])} for all items), {runner['outcome']}."
                )
            else:
                said.append(f"{name} {runner['outcome']}.")
        yield Paragraph(" ".join(said))
    if study.summary.rivals and len(study.runs) == 1:
        offer = "To let other encoders race against those that ran alone:"
        yield Paragraph(offer, advice.to_race(study.runs[0]))


def _tried(study: Study) -> dict[str, tuple[str, float]]:
    """By modality, with its seconds: the choice's extractor, or else the best for new items."""

    def preference(setup: tuple[str, str, float]) -> tuple[bool, float]:
        modality, extractor, _ = setup
        probed = _probed(study, modality, extractor)
        gain = probed.new_items["difference"] if probed else 0
        return study.choice.extractors.get(modality) == extractor, gain

    setups = [
        (m, run.summary.extractor(m), run.summary.extractors[m]["seconds"])
        for run in study.runs
        for m in run.summary.modalities
        if not is_control(run.summary.extractor(m))
    ]
    by_modality = map_reduce(setups, lambda setup: setup[0])
    return {m: max(own, key=preference)[1:] for m, own in by_modality.items()}


def _probed(study: Study, modality: str, extractor: str) -> Probed | None:
    return next((x for x in study.probed if x[:2] == (modality, extractor)), None)


def _over_noise(study: Study, probed: Probed) -> str:
    cutoff = study.summary.metric.split("@")[1]
    return f"{_points(probed.new_items['difference'], f'ndcg@{cutoff}')} over noise"


def _over_no_encoder(study: Study, modality: str, extractor: str) -> Iterator[str]:
    """From the pair of options that holds the choice, or else from the best on validation."""
    pairs = [
        x
        for x in matches(study.measured)
        if (x.modality, x.control) == (modality, NO_ENCODER)
        and x.real.extractors[modality] == extractor
    ]
    if not pairs:
        if study.summary.split != "cold_items":
            yield "No model ran both with and without it; blend would."
        return
    pair = max(pairs, key=lambda x: (study.choice in (x.without, x.real), x.real.validation.value))
    gain = difference(pair.without.test, pair.real.test)
    others = listed([*map(content_name, pair.without.extractors)])
    model = f"{pair.real.model} with {others}" if others else pair.real.model
    yield (
        f"Over no encoder for {content_name(modality)}, it gives {model} "
        f"{_points(gain.value, study.summary.metric)} on test ({_judged(gain.finding)})."
    )


def _cost(study: Study) -> str:
    choice = study.choice
    if choice.encoding_seconds:
        encoding = f"encoding the catalogue takes {duration(choice.encoding_seconds)}, once"
    else:
        encoding = "nothing is encoded"
    return (
        f"Training takes {duration(choice.training_seconds)}, and {encoding}. "
        "On a CPU, times add up the work of all cores."
    )


def _sureness(study: Study) -> Iterator[Paragraph]:
    yield Paragraph(" ".join([*_on_validation(study), *_on_test(study)]))
    if barred := study.decision.barred:
        said = f"On validation, {full_name(barred)} scores higher, but {_unproven(barred)}."
        yield _without_unproven(study, barred, said)
    elif study.choice.unproven:
        said = f"Nothing else could be chosen, although {_unproven(study.choice)}."
        yield _without_unproven(study, study.choice, said)


def _unproven(option: Option) -> str:
    return f"its {listed([*map(content_name, option.unproven)])} did not beat noise in the probe"


def _without_unproven(study: Study, option: Option, said: str) -> Paragraph:
    proven = {m: x for m, x in option.extractors.items() if m not in option.unproven}
    is_measured = any(x.model == option.model and x.extractors == proven for x in study.options)
    if is_measured or not proven:
        return Paragraph(said)
    command = advice.to_run_with(list(proven), study.run_of[option])
    return Paragraph(f"{said} To measure it with the rest:", command)


def _on_validation(study: Study) -> Iterator[str]:
    decision = study.decision
    tolerance = f"{100 * study.tolerance:g}%"
    best = "the best on validation"
    if decision.barred:
        best += " of those whose content beat noise"
    if decision.unfit:
        best = "the best on validation of those that can serve this shop"
    if decision.chosen is decision.best:
        yield f"It is {best}."
    else:
        gap = decision.against_best
        yield (
            f"It costs less than {full_name(decision.best)}, {best}, and its loss is shown to be "
            f"within {tolerance}: {_points(gap.value, study.summary.metric)} (95% interval "
            f"{gap.low:+.2f} to {gap.high:+.2f})."
        )
    if unfit := decision.unfit:
        lack = "has no list for a product's page or a cart"
        if not unfit.lacks_lists:
            share = study.summary.new_item_share or 0
            lack = (
                f"only within noise, and cannot list new items, which are {share:.0%} of the rows"
            )
        yield f"There, {full_name(unfit)} scores higher, but {lack}."
    if decision.undecided and decision.undecided is not decision.unfit:
        yield (
            f"The data could not tell whether {full_name(decision.undecided)}, which costs less, "
            f"is within {tolerance} of the best."
        )


def _on_test(study: Study) -> Iterator[str]:
    rivals = [x for x in study.ranked if x is not study.choice and not x.is_blind]
    if not rivals:
        return
    by_verdict = map_reduce(rivals, lambda x: study.against_choice[x].verdict)
    counts = [f"{words} {len(by_verdict[x])}" for x, words in _ON_TEST.items() if x in by_verdict]
    yield f"On test it {listed(counts)} of the {len(rivals)} other options."
    for rival in by_verdict.get("better", rivals[:1])[:_MOST_NAMED]:
        gap = study.against_choice[rival]
        if gap.value > 0:
            yield (
                f"There, {full_name(rival)} is ahead of it by "
                f"{_points(gap.value, study.summary.metric)} ({_judged(gap.finding)})."
            )


def _growth(study: Study) -> Iterator[Paragraph]:
    """For a split that cannot show what the choice does for new items."""
    share = study.summary.new_item_share
    if share is None or share >= _FEW_NEW_ROWS:
        return
    said = [f"This split holds {'hardly any' if share else 'no'} new items."]
    found = (_probed(study, *setup) for setup in study.choice.extractors.items())
    worths = [f"{_over_noise(study, x)} from its {content_name(x.modality)}" for x in found if x]
    if not _places_new_items(study, study.choice):
        said.append("For a catalogue that grows, the choice has no content to rank them by.")
    elif worths:
        said.append(f"For a catalogue that grows, the probe credits it with {listed(worths)}.")
    growing = _for_growth(study)
    if growing and growing is not study.choice:
        said.append(
            f"If yours grows, use {full_name(growing)}, which scores {growing.test.value:.2f} here:"
        )
        yield Paragraph(" ".join(said), advice.to_use(growing, study.run_of[growing]))
        said = []
    if not growing:
        yield Paragraph(" ".join(said))
        return
    said.append("To measure the options on new items:")
    yield Paragraph(" ".join(said), advice.to_hold_out_items(study.run_of[growing]))


def _places_new_items(study: Study, option: Option) -> bool:
    return study.run_of[option].summary.options[option.name]["scores_unseen_items"]


def _for_growth(study: Study) -> Option | None:
    """The choice among the options that have the most modalities that help with new items."""

    def helpful(option: Option) -> int:
        found = (_probed(study, *setup) for setup in option.extractors.items())
        return sum(x.new_items["verdict"] == "better" for x in found if x)

    able = [x for x in study.options if _places_new_items(study, x) and not x.unproven]
    if not able:
        return None
    most = max(map(helpful, able))
    equipped = [x for x in able if helpful(x) == most]
    if study.choice in equipped:
        return study.choice
    return choose(equipped, study.tolerance).chosen


def _next_step(study: Study) -> Paragraph:
    run = study.run_of[study.choice]
    if run.settings:
        purpose = "Run exactly this choice:"
    else:
        purpose = "Fit the choice on all rows, and save it as one file:"
    return Paragraph(purpose, advice.to_use(study.choice, run))
