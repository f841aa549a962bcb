"""How a run's figures came about, in the words of a caption."""

from collections.abc import Sequence

from pipeline.report.names import proper
from pipeline.report.summary import Summary

_SPLITS = {
    "paper": "a random split of each user's interactions (72/8/20)",
    "mmrec": "a random split of each user's interactions (80/10/10)",
    "temporal": "a global split by time",
    "leave_one_out": "a leave-one-out split",
    "cold_items": "a split that holds out whole items, which are ranked among themselves",
    "given": "the dataset's own split",
}
_PROTOCOLS = {"paper": "the protocol of Ducho meets Elliot", "mmrec": "MMRec's protocol"}


def size_of(summary: Summary) -> str:
    size = "{users:,} users, {items:,} items and {rows:,} interactions".format(**summary.sizes[0])
    return f"{size}, all synthetic" if summary.dataset == "demo" else size


def method_of(summary: Summary) -> list[str]:
    said = [_PROTOCOLS[summary.protocol]] if summary.follows_a_paper else []
    said.append(_SPLITS[summary.split])
    if summary.masked and summary.split != "cold_items":
        own = summary.masked.replace("their", "the user's")
        said.append(f"lists that rank all items but {own}")
    said.append(f"validation {proper(summary.metric)} to choose epochs and settings")
    return said


def departures_of(summary: Summary) -> list[str]:
    return [f"{key} = {value}" for key, value in summary.departures.items()]


def seeds_of(summaries: Sequence[Summary]) -> str:
    counts = {len(x.seeds) for x in summaries if any(run["uses_seed"] for run in x.runs.values())}
    if not counts:
        return ""
    if counts == {1}:
        return "Models that depend on a seed ran once, so a difference may be the luck of a seed."
    number = " or ".join(map(str, sorted(counts)))
    return f"Models that depend on a seed give the mean of {number} seeds."
