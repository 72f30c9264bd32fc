"""Completing docstrings in NumPy's form, so that a parameter which many functions share is described once."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from textwrap import dedent
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])
#: The type and the description of each name.
Entries = dict[str, tuple[str, str]]

_HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\**(\w[\w, ]*?)(?: : (.*))?\n((?:    .*\n|\n(?=    ))*)", re.MULTILINE)
_STARS: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def documented(*terms: str, methods: str = "", attributes: str = "") -> Callable[[Documented], Documented]:
    """List every parameter of a function or a class in its docstring, with the default from its signature.

    A description comes from the docstring itself, or else from the first of `terms` that has one. A class's own public
    methods are completed too, from `methods`, and `attributes` are added to its own.
    """

    def complete(thing: Documented) -> Documented:
        if thing.__doc__:
            thing.__doc__ = _completed(thing, terms, attributes)
        for name, member in vars(thing).items() if inspect.isclass(thing) else ():
            function = member if inspect.isfunction(member) else getattr(member, "__wrapped__", None)  # a descriptor's
            if inspect.isfunction(function) and function.__doc__ and not name.startswith("_"):
                function.__doc__ = _completed(function, [methods], "")
        return thing

    return complete


def sections_of(docstring: str) -> dict[str, str]:
    """Return the text under each heading. The summary is under the empty one."""
    summary, *rest = _HEADING.split(inspect.cleandoc(docstring) + "\n")
    return {"": summary, **dict(zip(rest[::2], rest[1::2]))}


@cache
def entries_of(text: str) -> Entries:
    """Where a name has several entries, the first counts."""
    found = reversed(_ENTRY.findall(dedent(text).rstrip() + "\n"))
    return {name: (kind, description) for names, kind, description in found for name in names.split(", ")}


def _completed(thing: Any, terms: Any, attributes: str) -> str:
    sections = sections_of(thing.__doc__)
    known = [entries_of(text) for text in (sections.get("Parameters", ""), *terms)]
    listed = []
    for name, parameter in inspect.signature(thing).parameters.items():
        if entry := next((entries[name] for entries in known if name in entries), None):
            listed.append(_described(parameter, *entry))
    own = {"": sections.pop(""), "Parameters": "".join(listed)}
    if attributes:
        own["Attributes"] = sections.get("Attributes", "").rstrip() + "\n" + dedent(attributes).lstrip("\n")
    texts = own | {heading: text for heading, text in sections.items() if heading not in own}
    return "\n\n".join(_under(heading, text) for heading, text in texts.items() if text.strip()) + "\n"


def _described(parameter: inspect.Parameter, kind: str, description: str) -> str:
    kinds = [re.sub(r"(^|, )(optional|default=.*)$", "", kind)]
    if parameter.default is not parameter.empty:
        kinds.append(f"default={getattr(parameter.default, '__name__', None) or repr(parameter.default)}")
    head = " : ".join(filter(None, [_STARS.get(parameter.kind, "") + parameter.name, ", ".join(filter(None, kinds))]))
    return f"{head}\n{description}"


def _under(heading: str, text: str) -> str:
    return f"{heading}\n{'-' * len(heading)}\n{text.strip()}" if heading else text.strip()
