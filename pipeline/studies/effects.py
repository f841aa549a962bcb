"""Does the best encoder depend on the model?"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from more_itertools import map_reduce

from pipeline.evaluation.significance import Estimate, Scores, difference, holm
from pipeline.report.names import listed, proper
from pipeline.report.tables import Rows
from pipeline.studies.entries import ALPHA, Entry
from pipeline.studies.grid import MODEL, Grid


class Effects(NamedTuple):
    rows: Rows
    sentences: list[str]


def encoder_effects(grid: Grid, entries: Sequence[Entry]) -> Effects:
    """For each dataset, or whatever else the study varies."""
    found = Effects([], [])
    axes = [x for x in grid.axes_of("extractor") if x not in grid.axes_of("dataset", "split")]
    others = [axis for axis in grid.axes if axis not in axes]
    able = [x for x in entries if x.run.summary.runs[x.model]["uses_content"] and not x.is_blind]
    for labels, own in map_reduce(able, lambda x: x.at(others)).items():
        metric = own[0].run.summary.metric
        scores = {
            (x.model, ", ".join(x.at(axes))): x.run.evidence.scores(x.model, metric) for x in own
        }
        encoders = list(dict.fromkeys(encoder for _, encoder in scores))
        models = [
            x
            for x in dict.fromkeys(x.labels[MODEL] for x in own)
            if all((x, e) in scores for e in encoders)
        ]
        if len(encoders) < 2 or not models:
            continue
        means = {e: Scores.average([scores[m, e] for m in models]) for e in encoders}
        overall = Scores.average([*means.values()])
        for encoder, mean in means.items():
            effect = difference(overall, mean)
            best_for = [m for m in models if _best(scores, m, encoders) == encoder]
            found.rows.append(
                {
                    **dict(zip(others, labels, strict=True)),
                    "encoder": encoder,
                    "metric": proper(metric),
                    "mean over models": mean.value,
                    "effect": effect.value,
                    "low": effect.low,
                    "high": effect.high,
                    "best for": listed([*map(proper, best_for)]),
                }
            )
        best = max(means, key=lambda encoder: means[encoder].value)
        said = [f"{best} has the best mean over {listed([*map(proper, models)])}."]
        if len(models) > 1:
            said += [*_disagreements(scores, models, encoders)] or [
                "No two of them disagree on the order of two encoders beyond noise."
            ]
        where = f"{', '.join(labels)}: " if labels else ""
        found.sentences.append(where + " ".join(said))
    return found


def _best(scores: dict[tuple[str, str], Scores], model: str, encoders: Sequence[str]) -> str:
    return max(encoders, key=lambda encoder: scores[model, encoder].value)


def _disagreements(
    scores: dict[tuple[str, str], Scores], models: list[str], encoders: list[str]
) -> Iterator[str]:
    """Two models prefer opposite encoders, and their preferences differ beyond noise."""
    contrasts: list[tuple[str, Estimate, bool]] = []
    for (a, b), pair in product(combinations(models, 2), combinations(encoders, 2)):
        better = _best(scores, a, pair)
        worse = pair[1 - pair.index(better)]
        estimate = difference(
            Scores.average([scores[a, worse], scores[b, better]]),
            Scores.average([scores[a, better], scores[b, worse]]),
        )
        said = f"{proper(a)} prefers {better} to {worse}, and {proper(b)} the reverse"
        contrasts.append((said, estimate, scores[b, worse].value > scores[b, better].value))
    corrected = holm([estimate.p for _, estimate, _ in contrasts])
    for (said, estimate, is_reversed), p in zip(contrasts, corrected, strict=True):
        if is_reversed and estimate.covers_seeds and p < ALPHA:
            yield f"{said} (p = {p:.2g} after Holm's correction)."
