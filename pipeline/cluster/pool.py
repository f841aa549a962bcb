"""The one interface through which stages hand out work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

State = TypeVar("State", covariant=True)
T = TypeVar("T")

# Call it, once, for the result.
Pending = Callable[[], T]


class Pool(Generic[State]):
    """Runs functions beside a state that is costly to build, such as an encoder.

    This one builds it at most once, and runs each function here when its result is asked for.
    """

    is_remote = False

    def __init__(self, build: Callable[[], State]) -> None:
        self._build = build

    @cached_property
    def state(self) -> State:
        """This process's own."""
        return self._build()

    @property
    def width(self) -> int:
        """How many submissions keep every worker busy."""
        return 1

    def submit(self, function: Callable[..., T], *arguments: Any) -> Pending[T]:
        """`function(state, *arguments)`."""
        return partial(function, self.state, *arguments)

    def ahead(self, submissions: Iterable[T]) -> Iterator[T]:
        """The same in the same order, but drawn early, so that the later ones are under way."""
        waiting: deque[T] = deque()
        for submission in submissions:
            waiting.append(submission)
            while len(waiting) >= self.width:
                yield waiting.popleft()
        yield from waiting
