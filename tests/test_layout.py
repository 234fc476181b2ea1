"""The limits on what the packages may know of each other, beyond what import-linter sees."""

import ast
import re
from functools import cache

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "rl"


@cache
def trees():
    files = PACKAGE.rglob("*.py")
    return {file.relative_to(PACKAGE): ast.parse(file.read_bytes()) for file in files}


def names_in(tree):
    """Every identifier in the code, with the parts of dotted imports."""
    for node in ast.walk(tree):
        for field in "id", "attr", "name", "arg", "module":
            if isinstance(name := getattr(node, field, None), str):
                yield name


def homes_of_subclasses(base):
    """By the name of the class and of each that descends from it, the package that defines it."""
    classes = [
        (node, file.parts[0])
        for file, tree in trees().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    ]
    homes = {node.name: package for node, package in classes if node.name == base}
    while new := {
        node.name: package
        for node, package in classes
        if node.name not in homes and any(homes.keys() & names_in(each) for each in node.bases)
    }:
        homes |= new
    return homes


def classes_tested_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            yield from names_in(node.args[1])
        elif isinstance(node, ast.MatchClass):
            yield from names_in(node.cls)
        elif isinstance(node, ast.Compare) and ast.unparse(node.left).startswith("type("):
            yield from names_in(node)


@pytest.mark.parametrize(("base", "subclass"), [("Learner", "Mppo"), ("Evidence", "LogEvidence")])
def test_no_class_of_a_learner_or_of_evidence_is_tested_outside_its_package(base, subclass):
    homes = homes_of_subclasses(base)
    assert subclass in homes
    outside = [
        (str(file), name)
        for file, tree in trees().items()
        for name in classes_tested_in(tree)
        if homes.get(name, file.parts[0]) != file.parts[0]
    ]
    assert outside == []


def test_rules_are_named_in_few_files():
    named = [
        str(file)
        for file, tree in trees().items()
        if any(re.search("rule", name, re.IGNORECASE) for name in names_in(tree))
    ]
    assert "learners/rule/tuner.py" in named
    assert len(named) <= 15
