"""`Parse` and `SpanTree` under their public names. They are written in `structsvm.parsing`."""

from structsvm.parsing.span_tree import SpanTree
from structsvm.parsing.structure import Parse

__all__ = ["Parse", "SpanTree"]
