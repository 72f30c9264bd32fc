from .brackets import evalb as evalb
from .calibration import reliability as reliability
from .dependencies import dependency_scores as dependency_scores
from .tagging import tagging_scores as tagging_scores
