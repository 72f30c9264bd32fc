"""Scores for predicted structures."""

import lazy_loader

# Names load on first use, as NLTK is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
