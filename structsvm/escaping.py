"""Showing users' text on a terminal or in a picture."""

import re

# Control characters, the marks that change the direction of the text after them, and what XML cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(value: object, newlines: bool = False) -> str:
    """Return a value as text that a terminal or a picture will show, and not obey."""
    lines = str(value).split("\n") if newlines else [str(value)]
    return "\n".join(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], line) for line in lines)
