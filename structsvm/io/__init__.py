"""File formats."""

import lazy_loader

# Names load on first use, as NLTK is slow to import and most formats do not need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
