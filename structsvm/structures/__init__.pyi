from .bundles import Bundles as Bundles
from .chain import Chain as Chain
from .dependency_tree import DependencyTree as DependencyTree
from .graph import Graph as Graph
from .graph_inputs import grid as grid
from .labels import LabelSet as LabelSet
from .matching import Matching as Matching
from .multi_label import MultiLabel as MultiLabel
from .multiclass import Multiclass as Multiclass
from .nested_spans import NestedSpans as NestedSpans
from .output_code import OutputCode as OutputCode
from .parse import Parse as Parse
from .parse import SpanTree as SpanTree
from .ranking import Ranking as Ranking
from .rewriting import Rewriting as Rewriting
from .segments import Segments as Segments
from .subset import Subset as Subset
from .vector_chain import VectorChain as VectorChain

__all__ = [
    "Bundles",
    "Chain",
    "DependencyTree",
    "Graph",
    "LabelSet",
    "Matching",
    "MultiLabel",
    "Multiclass",
    "NestedSpans",
    "OutputCode",
    "Parse",
    "Ranking",
    "Rewriting",
    "Segments",
    "SpanTree",
    "Subset",
    "VectorChain",
    "grid",
]
