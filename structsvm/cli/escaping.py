"""Showing users' text on a terminal."""

import re
from typing import Any

# Control characters, and the marks that change the direction of the text after them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(value: Any, newlines: bool = False) -> str:
    """Return a value as text that a terminal will show, and not obey."""
    return _UNSAFE.sub(lambda found: found[0] if newlines and found[0] == "\n" else ascii(found[0])[1:-1], str(value))
