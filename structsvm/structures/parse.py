"""`Parse` under its public name. It is written in `structsvm.parsing`, with the rest of the parser."""

from structsvm.parsing.structure import Parse

__all__ = ["Parse"]
