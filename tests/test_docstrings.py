"""`help()` describes every public name and parameter, and its examples run."""

import doctest
import importlib
import inspect
import re

import pytest
from sklearn.base import BaseEstimator

import structsvm
from structsvm.cli.arguments import argument_parser
from structsvm.core import Axis

MODULES = [
    "structsvm",
    *(
        f"structsvm.{name}"
        for name in structsvm.__all__
        if name.islower() and inspect.ismodule(getattr(structsvm, name, None))
    ),
]
PUBLIC = {
    f"{module}.{name}": each
    for module in map(str, MODULES)
    for name in getattr(importlib.import_module(module), "__all__", ())
    if callable(each := getattr(importlib.import_module(module), name))
}
ESTIMATORS = {
    name: each
    for name, each in PUBLIC.items()
    if inspect.isclass(each) and issubclass(each, BaseEstimator) and each.__name__ != "Encoder"
}


def undescribed(thing):
    """Return the parameters that lack a line of their own with their default, and a description under it."""
    text = (inspect.getdoc(thing) or "").partition("Parameters\n----------\n")[2].partition("\n---")[0]
    missing = []
    for name, parameter in inspect.signature(thing).parameters.items():
        default = "" if parameter.default is parameter.empty else ".*default=.+"
        if name not in ("self", "cls") and not re.search(rf"^\**{name}\b{default}.*\n    \S", text, re.MULTILINE):
            missing.append(name)
    return missing


def methods_of(kind):
    """A built-in structure's own helpers are not for users, but the methods of the contract are."""
    for name, method in inspect.getmembers(kind, lambda each: inspect.isfunction(each) or inspect.ismethod(each)):
        is_ours = method.__module__.startswith("structsvm") and not name.startswith(("_", "test_"))
        is_helper = (
            issubclass(kind, structsvm.Structure) and name != "tables" and not hasattr(structsvm.DynamicProgram, name)
        )
        if is_ours and not is_helper:
            yield name, method


def test_the_check_notices_what_is_missing():
    def function(a, b=1, c=2):
        """Do it.

        Parameters
        ----------
        a : int
        b : int
            It lacks its default.
        c : int, default=2
            It is whole.
        """

    assert undescribed(function) == ["a", "b"]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    thing = PUBLIC[name]
    assert thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")
    if name.startswith("structsvm.core.") or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    missing = {
        "": [] if thing.__name__ in ("Grammar", "StructureContract") else undescribed(thing)
    }  # no user calls those
    if inspect.isclass(thing) and thing is not structsvm.Chart and not issubclass(thing, Axis):
        missing |= {own: undescribed(each) if inspect.getdoc(each) else "all" for own, each in methods_of(thing)}
    assert {own: names for own, names in missing.items() if names} == {}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_lists_its_attributes_and_has_an_example(name):
    kind = ESTIMATORS[name]
    test = doctest.DocTestParser().get_doctest(kind.__doc__, {}, name, None, None)
    assert test.examples and not doctest.DocTestRunner().run(test).failed
    listed = re.findall(r"^(\w+_) :", kind.__doc__.partition("Attributes\n")[2], re.MULTILINE)
    own = {each for each, value in vars(kind).items() if isinstance(value, property) and each.endswith("_")}
    assert listed and own <= set(listed)


def test_every_option_of_every_command_has_help():
    def without_help(parser):
        for action in parser._actions:
            if isinstance(action.choices, dict):
                yield from (name for command in action.choices.values() for name in without_help(command))
            elif not action.help:
                yield f"{parser.prog} {action.dest}"

    assert list(without_help(argument_parser())) == []
