"""Abbreviated flags that a release accepted, and that later options would make ambiguous."""

from collections.abc import Iterator, Sequence

_OF_USE = {"--e": "--encoding", "--te": "--text-columns"}
#: For each command, the shortest abbreviation of each such flag.
_SHORTEST = {
    ("train", "tagger"): {
        "--e": "--encoding",
        "--h": "--help",
        "--l": "--label-column",
        "--no": "--no-intercept",
        "--se": "--seed",
    },
    ("train", "classifier"): {"--e": "--encoding", "--f": "--format", "--l": "--label-column"},
    ("train", "parser"): {"--d": "--dev", "--e": "--encoding", "--f": "--features"},
    ("predict",): _OF_USE,
    ("evaluate",): _OF_USE,
}


def spelled_out(words: Sequence[str]) -> Iterator[str]:
    """Yield a command line with those flags in full. `--text` is now a flag of its own."""
    flags = _SHORTEST.get(tuple(words[:2])) or _SHORTEST.get(tuple(words[:1]), {})
    for place, word in enumerate(words):
        name, equals, value = word.partition("=")
        meant = [flag for shortest, flag in flags.items() if name.startswith(shortest) and flag.startswith(name)]
        yield meant[0] + equals + value if meant and name != "--text" and "--" not in words[:place] else word
