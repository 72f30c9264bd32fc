from .chain import Chain as Chain
from .dependency_tree import DependencyTree as DependencyTree
from .graph import Graph as Graph
from .graph_inputs import grid as grid
from .labels import LabelSet as LabelSet
from .multi_label import MultiLabel as MultiLabel
from .multiclass import Multiclass as Multiclass
from .output_code import OutputCode as OutputCode
from .parse import Parse as Parse
from .parse import SpanTree as SpanTree
from .segments import Segments as Segments
from .subset import Subset as Subset
from .vector_chain import VectorChain as VectorChain

__all__ = [
    "Chain",
    "DependencyTree",
    "Graph",
    "LabelSet",
    "MultiLabel",
    "Multiclass",
    "OutputCode",
    "Parse",
    "Segments",
    "SpanTree",
    "Subset",
    "VectorChain",
    "grid",
]
