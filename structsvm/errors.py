"""A fault in one example of a data set, which a caller that knows the example's file can locate."""


class ExampleError(ValueError):
    """`position` is the example's token or row. `cause` follows a colon, unless it starts with a space."""

    def __init__(self, example: int, position: int | None, cause: str) -> None:
        super().__init__(example, position, cause)
        self.example, self.position, self.cause = int(example), position, cause

    def __str__(self) -> str:
        within = "" if self.position is None else f", position {self.position}"
        return f"example {self.example}{within}{'' if self.cause.startswith(' ') else ': '}{self.cause}"
