"""A command line, once it is parsed."""

import argparse
from typing import Any


class Flags(argparse.Namespace):
    """An option that was not given is None or False.

    The defaults here are for the commands that lack an option which shared code reads. They stay out of `vars`,
    which has only the command's own options and is what a checkpoint must match.
    """

    file: str = ""
    C: list[float] | None = None
    earlier: str | None = None
    kernel: str | None = None
    features: str | None = None
    extra_features: list[str] | None = None
    grammar: str | None = None
    encoder_layers: int | None = None
    confidence: bool = False
    k_best: int | None = None

    @property
    def wants_probabilities(self) -> bool:
        return self.confidence or self.k_best is not None

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of some options that have a value."""
        return {name: vars(self)[name] for name in names if vars(self).get(name) is not None}

    def refuse(self, *names: str, because: str) -> None:
        """An option that would have no effect is a mistake."""
        unwanted = [name for name, value in self.given(*names).items() if value is not False]
        if unwanted:
            raise ValueError(f"{flag(unwanted[0])} {because}")


def flag(name: str) -> str:
    """Return an option's name as it is typed."""
    return {"C": "-C", "earlier": "--from"}.get(name, "--" + name.replace("_", "-"))
