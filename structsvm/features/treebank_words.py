"""The features of the parser's tagger. Saved parsers depend on their names."""

from collections.abc import Sequence
from functools import lru_cache

from structsvm.features.word_shapes import penn_spelling, shape


def word_features(words: Sequence[str]) -> list[list[str]]:
    """Return each word's spelling, and the words, endings and shapes around it."""
    seen = [_EDGES[0], _EDGES[0], *map(_word, words), _EDGES[1], _EDGES[1]]
    return [
        [
            *own.spelling,
            *before.from_the_right,
            *after.from_the_left,
            earlier.from_afar[0],
            later.from_afar[1],
            f"-1,0={before.lower} {own.lower}",
            f"0,+1={own.lower} {after.lower}",
            f"-1,+1={before.lower} {after.lower}",
            f"-1,ends={before.lower} {own.ending}",
            f"+1,ends={after.lower} {own.ending}",
            f"-1,0 shapes={before.shape} {own.shape}",
            f"0,+1 shapes={own.shape} {after.shape}",
        ]
        for earlier, before, own, after, later in zip(seen, seen[1:], seen[2:], seen[3:], seen[4:])
    ]


class _Word:
    """What a word gives to its own features and to its neighbours'."""

    __slots__ = ("ending", "from_afar", "from_the_left", "from_the_right", "lower", "shape", "spelling")

    def __init__(self, word: str, outline: str) -> None:
        lower = self.lower = word.lower()
        self.shape, self.ending, self.from_afar = outline, lower[-2:], (f"-2={lower}", f"+2={lower}")
        self.from_the_right, self.from_the_left = (
            (f"{at}={lower}", f"{at} ends={lower[-2:]}", f"{at} ends 3={lower[-3:]}") for at in ("-1", "+1")
        )
        self.spelling = (
            f"word={word}",
            f"lower={lower}",
            f"after hyphen={lower.rpartition('-')[2]}",
            f"shape={outline}",
            f"shape,ends={outline} {lower[-2:]}",
            *[f"ends={lower[-size:]}" for size in range(1, min(len(lower), 6))],
            *[f"begins={lower[:size]}" for size in range(1, min(len(lower), 6))],
            *(["hyphen"] if "-" in word else []),
        )


_EDGES = _Word("<s>", "<s>"), _Word("</s>", "</s>")


@lru_cache(maxsize=1 << 16)
def _word(word: str) -> _Word:
    return _Word(penn_spelling(word), shape(penn_spelling(word)))
