"""Print the lowest version that pyproject.toml allows of each dependency, and of those of some extras."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    print(requirement.replace(">=", "=="))
