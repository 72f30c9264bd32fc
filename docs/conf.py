"""The site's settings. The reference's pages are made here, from the docstrings and from the command's own help."""

import argparse
import importlib
import inspect
import os
import shutil
import textwrap
from pathlib import Path

import structsvm
from structsvm.cli.arguments import argument_parser

project = html_title = "structsvm"
release = structsvm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
autosummary_generate = False
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

GENERATED = Path(__file__).parent / "reference" / "generated"
MODULES = ["", *(f".{name}" for name in ("structures", "io", "metrics", "plot", "datasets", "adapters", "grammar"))]
MODULES += [".encoders", ".torch", ".distributed", ".testing", ".core"]
CONTRACT = (structsvm.Structure, structsvm.PartStructure, structsvm.DynamicProgram)
# These serve saving and training, and a user has no need to call them.
INNER = {"state", "from_state", "check_loaded", "fit_data", "for_prediction", "solver_settings", "reconnect"}


def write_page(name, title, body):
    (GENERATED / f"{name}.rst").write_text(f"{title}\n{'=' * len(title)}\n\n{body}\n", encoding="utf-8")


def members_of(kind):
    """The contract's methods are listed once, and not again for each built-in structure."""
    if kind in (structsvm.Chart, structsvm.Checkpoint):
        return []
    if issubclass(kind, CONTRACT):
        names = vars(kind) if kind in CONTRACT else ["tables", "upper_bound"]
    else:
        names = [name for name in dir(kind) if name not in INNER]
    found = {name: getattr(kind, name, None) for name in names if not name.startswith(("_", "test_"))}
    return [name for name, each in found.items() if is_ours(each) and inspect.getdoc(each)]


def is_ours(member):
    if isinstance(member, property):
        member = None if member.fget.__name__.endswith("_") else member.fget  # the class lists its fitted attributes
    return inspect.isroutine(member) and (getattr(member, "__module__", None) or "").startswith("structsvm")


def class_page(path, kind):
    is_property = {name: isinstance(getattr(kind, name), property) for name in members_of(kind)}
    members = [f"   .. auto{'property' if is_property[name] else 'method'}:: {name}" for name in is_property]
    return "\n\n".join([f".. autoclass:: {path}", *members])


def write_module(number, module):
    own = {name: getattr(module, name) for name in module.__all__ if name not in ("torch", "distributed", "testing")}
    paths = []
    for name, thing in sorted(own.items()):
        if callable(thing):
            paths.append(path := f"{module.__name__}.{name}")
            write_page(path, name, class_page(path, thing) if inspect.isclass(thing) else f".. autofunction:: {path}")
    table = "".join(f"   ~{path}\n" for path in paths)
    pages = "".join(f"   {path}\n" for path in paths)
    body = f".. autosummary::\n   :signatures: none\n\n{table}\n.. toctree::\n   :hidden:\n\n{pages}"
    write_page(f"module-{number:02}", module.__name__, f"{inspect.getdoc(module).splitlines()[0]}\n\n{body}")


def write_commands(parser):
    choices = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]  # noqa: SLF001
    for command in choices[0].values() if choices else ():
        write_commands(command)
    if not choices:
        body = f".. code-block:: text\n\n{textwrap.indent(parser.format_help(), '   ')}"
        write_page("command-" + "-".join(parser.prog.split()[1:]), parser.prog, body)


os.environ["COLUMNS"] = "90"
shutil.rmtree(GENERATED, ignore_errors=True)
GENERATED.mkdir()
for number, suffix in enumerate(MODULES):
    write_module(number, importlib.import_module(f"structsvm{suffix}"))
write_commands(argument_parser())
