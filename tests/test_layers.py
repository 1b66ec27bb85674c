"""Imports point one way, down the map in docs/solver.md."""

import ast
import importlib.util
import re

from problems import ROOT

MAP = re.findall(r"^\| (?:`(\S+)/`|the top level) \|", (ROOT / "docs/solver.md").read_text(), re.M)
# The solvers' folders also use the files beside them, which hold what they share.
SHARED = {"_solvers/linalg", "_solvers/standard_form"}


def layer(module):
    if module == "exceptions":
        return len(MAP)
    if module in SHARED:
        return MAP.index("_solvers/inner") + 0.5
    return MAP.index(max((f for f in MAP if f"{module}/".startswith(f"{f}/") or not f), key=len))


def test_no_folder_imports_from_one_above_it():
    package, checked = ROOT / "fastreg", 0
    for file in set(package.rglob("*.py")) - {package / "__init__.py"}:
        name = file.relative_to(package).with_suffix("")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                parent = ".".join(["fastreg", *name.parts[:-1]])
                target = importlib.util.resolve_name("." * node.level + node.module, parent)
                assert layer("/".join(target.split(".")[1:])) >= layer(name.as_posix()), file
                checked += 1
    assert checked > 200
