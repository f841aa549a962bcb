"""Progress bars, which show only on a terminal, and only where the package's log does."""

import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(steps: Iterable[Any] | None = None, /, **options: Any) -> tqdm:
    is_wanted = logging.getLogger("pipeline").isEnabledFor(logging.INFO)
    return tqdm(steps, disable=None if is_wanted else True, leave=False, **options)
