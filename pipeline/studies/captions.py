"""A table's caption: all that a reviewer needs to know of how its figures came about."""

from collections.abc import Iterator, Sequence
from functools import partial

from more_itertools import map_reduce

from pipeline.report.methods import departures_of, method_of, seeds_of, size_of
from pipeline.report.names import listed
from pipeline.studies.entries import Entry
from pipeline.studies.grid import MODEL, Table

_TESTS = {
    "clustered": "a paired test whose variance covers users, items and seeds",
    "t-test": "the paired t-test over users, on their means over the seeds",
}


def method(entries: Sequence[Entry], table: Table) -> str:
    """What holds for all is said once. The rest is said of the fewest labels that it holds for."""
    facts = {entry: _facts(entry) for entry in entries}
    axes = [axis for axis in entries[0].labels if axis != MODEL]
    sentences: list[str] = []
    for subject in [[], *([axis] for axis in axes), axes]:
        for labels, own in map_reduce(entries, partial(Entry.at, axes=subject)).items():
            shared = [fact for fact in facts[own[0]] if all(fact in facts[x] for x in own)]
            for entry in own:
                facts[entry] = [fact for fact in facts[entry] if fact not in shared]
            name = ", ".join(table.labels.get(x, x) for x in labels)
            sentences += _sentences(name, shared)
    return " ".join([*sentences, seeds_of([x.run.summary for x in entries])]).strip()


def _facts(entry: Entry) -> list[tuple[str, str]]:
    summary = entry.run.summary
    said = [("has", size_of(summary)), *(("uses", x) for x in method_of(summary))]
    verb = "departs" if summary.follows_a_paper else "sets"
    return said + [(verb, x) for x in departures_of(summary)]


def _sentences(name: str, facts: list[tuple[str, str]]) -> Iterator[str]:
    verbs = {
        "has": "has",
        "uses": "uses",
        "sets": "sets",
        "departs": "departs from the protocol in",
    }
    for verb, own in map_reduce(facts, lambda x: x[0], lambda x: x[1]).items():
        subject = name or ("The dataset" if verb == "has" else "Every run")
        yield f"{subject} {verbs[verb]} {listed(own)}."


def significance(table: Table, baseline: str, count: int) -> str:
    return (
        f"significantly above and below {baseline} (p < 0.05 by {_TESTS[table.test]}, with Holm's "
        f"correction for {count:,} comparisons)"
    )
