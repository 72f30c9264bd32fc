from . import core as core
from . import datasets as datasets
from . import distributed as distributed
from . import grammar as grammar
from . import io as io
from . import metrics as metrics
from . import plot as plot
from . import structures as structures
from . import testing as testing
from .core.checker import check_structure as check_structure
from .core.dynamic_program import DynamicProgram as DynamicProgram
from .core.parts import PartStructure as PartStructure
from .core.structure import Structure as Structure
from .core.structure import StructureError as StructureError
from .estimators.multiclass import MulticlassSVM as MulticlassSVM
from .estimators.one_class import EnclosingBall as EnclosingBall
from .estimators.one_class import OneClassSVM as OneClassSVM
from .estimators.output_code import OutputCodeSVM as OutputCodeSVM
from .estimators.parser import MaxMarginParser as MaxMarginParser
from .estimators.structured import StructuredSVM as StructuredSVM
from .features.encoder import Features as Features
from .inference.recurrence import Chart as Chart
from .inference.recurrence import choose as choose
from .persistence.checkpoint import Checkpoint as Checkpoint
from .persistence.loading import load as load
from .weights.space import Block as Block

__version__: str
