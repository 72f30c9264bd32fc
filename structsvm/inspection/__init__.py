"""A fitted model's weights, by name."""

from structsvm.inspection.heaviest import heaviest_weights
from structsvm.inspection.tables import Weight

__all__ = ["Weight", "heaviest_weights"]
