"""All that knows how earlier releases stored things. Each upgrade takes plain state to plain state.

`import structsvm` loads this file, so it imports the rest only when an old pickle is opened.
"""

import importlib
import sys
from functools import partial

from structsvm import pickling
from structsvm.persistence.upgrades.modules import OldModules


def _upgrade(version: int, kind: type, state: pickling.State) -> pickling.State:
    return importlib.import_module(f"{__name__}.version_{version}").upgraded_pickle(kind, state)


sys.meta_path.insert(0, OldModules())
pickling.UPGRADES.update({version: partial(_upgrade, version) for version in range(1, pickling.VERSION)})
