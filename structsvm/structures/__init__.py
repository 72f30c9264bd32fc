"""The built-in structures."""

import lazy_loader

# Names load on first use: parsing needs NLTK, which is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
