"""Imports point down the layers of docs/architecture.md, and form no cycle."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("structsvm/**/*.py"))
}
# Released import paths, which only hand on names from `parsing`.
FACADES = {"structsvm.structures.parse"}


def imports_of(module):
    """Yield the package's modules that one imports, inside functions and for type checking too."""
    for node in ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in PATHS)
        elif isinstance(node, ast.ImportFrom) and node.module in PATHS:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name if name in PATHS else node.module for name in names)


GRAPH = {module: set(imports_of(module)) - {"structsvm"} for module in PATHS if module != "structsvm"}


def layers():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## Layers")[2].partition("\n## ")[0], re.MULTILINE)
    return {name: level for level, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def test_imports_point_down():
    level = {module: layers()[module.split(".")[1]] for module in GRAPH}
    upward = [(a, b) for a in GRAPH.keys() - FACADES for b in GRAPH[a] if level[b] < level[a]]
    assert not upward


def test_imports_form_no_cycle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(GRAPH)


def test_built_in_structures_import_nothing_private():
    for module in (name for name in GRAPH if name.split(".")[1] in ("structures", "parsing")):
        for node in ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.module not in ("structsvm.core.problem", "structsvm.core.decoders"), module
                assert not [alias.name for alias in node.names if alias.name.startswith("_")], module
