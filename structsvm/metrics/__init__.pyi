from .brackets import evalb as evalb
from .tagging import tagging_scores as tagging_scores
