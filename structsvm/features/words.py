"""The tagger's built-in features, which assume nothing about the language.

Saved models depend on every name here, so any change needs a new `VERSION`, with this one kept beside it.
"""

from collections.abc import Sequence
from functools import lru_cache

from structsvm.features.word_shapes import shape

VERSION = 1

_START, _END = ["<s>", "<s>"], ["</s>", "</s>"]


def token_features(sentence: Sequence[Sequence[str]]) -> list[list[str]]:
    """The first column is the word. Each of the others, such as a part of speech, is taken as a tag."""
    words, *columns = zip(*sentence)
    lower = [*_START, *(word.lower() for word in words), *_END]
    shapes = ["<s>", *map(shape, words), "</s>"]
    rows = [
        [
            *_spelling(word),
            f"lower[-2]={far_left}",
            f"lower[-1]={left}",
            f"lower[1]={right}",
            f"lower[2]={far_right}",
            f"lower[-1,0]={left} {middle}",
            f"lower[0,1]={middle} {right}",
            f"suffix[-1]={left[-3:]}",
            f"suffix[1]={right[-3:]}",
            f"shape[-1]={shapes[t]}",
            f"shape[1]={shapes[t + 2]}",
            f"shape[-1,0,1]={shapes[t]} {shapes[t + 1]} {shapes[t + 2]}",
        ]
        for t, (word, (far_left, left, middle, right, far_right)) in enumerate(zip(words, _windows(lower)))
    ]
    for number, column in enumerate(columns, 2):
        name = f"column{number}"
        for row, word, (a, b, c, d, e) in zip(rows, lower[2:], _windows([*_START, *column, *_END])):
            row += (
                f"{name}[-2]={a}",
                f"{name}[-1]={b}",
                f"{name}={c}",
                f"{name}[1]={d}",
                f"{name}[2]={e}",
                f"{name}[-2,-1]={a} {b}",
                f"{name}[-1,0]={b} {c}",
                f"{name}[0,1]={c} {d}",
                f"{name}[1,2]={d} {e}",
                f"{name}[-2,-1,0]={a} {b} {c}",
                f"{name}[-1,0,1]={b} {c} {d}",
                f"{name}[0,1,2]={c} {d} {e}",
                f"{name},lower={c} {word}",
            )
    return rows


def _windows(padded: list[str]) -> "zip[tuple[str, ...]]":
    return zip(*(padded[shift:] for shift in range(5)))


@lru_cache(maxsize=1 << 13)
def _spelling(word: str) -> tuple[str, ...]:
    lower, sizes = word.lower(), range(1, min(len(word), 5))
    return (
        f"word={word}",
        f"lower={lower}",
        f"shape={shape(word)}",
        *(f"prefix={lower[:size]}" for size in sizes),
        *(f"suffix={lower[-size:]}" for size in sizes),
    )
