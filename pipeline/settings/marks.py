"""What a field of params.yaml says about itself, as in `seed: Annotated[int, OPEN, FIT]`."""

from enum import Enum, auto


class Mark(Enum):
    FIRST = auto()
    """A newcomer needs it, so it stands at the top."""
    OPEN = auto()
    """A new project has null here, which leaves the value to the protocol."""
    ENCODE = auto()
    """`api.encode` takes it. On a section, this holds for all of its keys."""
    FIT = auto()
    """`api.fit` takes it. On a section, this holds for all of its keys."""


FIRST = Mark.FIRST
OPEN = Mark.OPEN
ENCODE = Mark.ENCODE
FIT = Mark.FIT
