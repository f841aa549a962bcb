"""Hide customers' ids in text that is passed around. They are often e-mail addresses."""

import re
from collections.abc import Iterable
from typing import Any

from pipeline.datasets.ids import stands_for_nobody

# An order's number leads to its customer.
_PERSONAL_ROLES = ("user_id", "order_id")
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_EXAMPLES = rf"{_QUOTED}(?:, {_QUOTED})*"
# Where our messages quote customers. Stored results hold earlier releases' words, so these stay.
_PLACES = (
    rf"(?<=no user id ever repeats, so ){_EXAMPLES}",
    rf"(?<=a few users, ){_EXAMPLES}",
    rf"(?<=: user_id ){_QUOTED}",
    rf"(?<= \(){_EXAMPLES}(?=\).* could be user_id)",
    # In a file without a header, these are the cells of its first row.
    r"(?<=its columns are ).*(?=\. (?:Name the column|Mend it) in )",
    # An address in a column that was taken for something else.
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[^\W\d][\w.-]*|\.?…)",
)


def masked(ids: str) -> str:
    """The shape stays, which is enough to tell addresses from numbers."""
    return re.sub(r"""[^\s@.,'"#+…-]""", "*", ids)


def masked_message(text: str) -> str:
    for place in _PLACES:
        text = re.sub(place, lambda found: masked(found[0]), text)
    return text


def masked_role(role: dict[str, str]) -> dict[str, str]:
    if role["role"] in _PERSONAL_ROLES:
        return role | {"examples": masked(role["examples"])}
    return role | {"examples": masked_message(role["examples"])}


def guests_step(guests: Iterable[str]) -> str:
    """The name of the step that removes them. A list in dataset.guests may hold real people."""
    shown = [x if stands_for_nobody(x) else masked(x) for x in guests]
    return f"guests ({', '.join(shown)})"


def masked_step(counts: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases named the guests in full."""
    if found := re.fullmatch(r"(?s)guests \((.*)\)", counts["step"]):
        return counts | {"step": guests_step(found[1].split(", "))}
    return counts
