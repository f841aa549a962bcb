"""Make only what the cache lacks, shard by shard, and nothing twice."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pipeline.cluster.pool import Pending, Pool
from pipeline.store.cache import Cache, Entry

# A failure is remembered for this run alone.
Results = dict[str, Entry | Exception]


class Finished(NamedTuple):
    label: Any
    results: dict[str, Any]
    """For each of the shard's keys."""
    made: int
    """How many of them were worked out for this shard."""


def through_cache(
    pool: Pool,
    cache: Cache,
    function: Callable[..., Mapping[str, Entry | Exception]],
    shards: Iterable[tuple[Any, Mapping[str, Any]]],
) -> Iterator[Finished]:
    """A shard is a label and inputs by key. `function(state, inputs)` gives results by key.

    Only this process writes to the cache, so a task that is run again leaves no second result.
    """
    under_way: set[str] = set()
    failures: Results = {}

    def start(label: Any, inputs: Mapping[str, Any]) -> tuple[Any, set[str], Results, Pending]:
        found: Results = {key: failures[key] for key in inputs if key in failures}
        found |= cache.get(inputs)
        new = {key: x for key, x in inputs.items() if key not in found and key not in under_way}
        under_way.update(new)
        return label, set(inputs), found, pool.submit(function, new) if new else dict

    for label, keys, found, pending in pool.ahead(start(*shard) for shard in shards):
        made = pending()
        cache.put({key: x for key, x in made.items() if isinstance(x, Entry)})
        failures |= {key: x for key, x in made.items() if isinstance(x, Exception)}
        under_way.difference_update(made)
        from_earlier_shards = keys - found.keys() - made.keys()
        found |= {key: failures[key] for key in from_earlier_shards if key in failures}
        yield Finished(label, found | cache.get(from_earlier_shards) | made, len(made))
