"""Max-margin structured prediction, with a certificate of optimality."""

import lazy_loader

import structsvm.persistence.upgrades as _upgrades  # noqa: F401  (old pickles need its import hook)

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without numba or scikit-learn.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# The subpackages are left out of `import *`, as some need optional libraries.
_FUNCTIONS = ("check_structure", "choose", "choose_C", "heaviest_weights", "load", "spans")
__all__ = [name for name in _names if name[0].isupper() or name in _FUNCTIONS]
