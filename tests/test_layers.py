"""Imports go one way only."""

import ast
import sys

import pytest

from tests.support.processes import ROOT

EVERYWHERE = {"errors", "scenario", "words"}
MAY_IMPORT = {
    "errors": set(),
    "words": set(),
    "scenario": set(),
    "subject": {"model"},
    "wire": set(),
    "model": {"wire"},
    "sources": {"wire", "model", "looptop_agent"},
    "recording": {"wire", "model"},
    "monitor": {"wire", "model", "sources", "recording"},
    "testing": {"wire", "model", "sources", "outputs", "looptop_agent"},
    "control": {"subject", "model", "sources", "monitor", "looptop_agent"},
    "lab": {"subject", "model", "monitor", "control", "looptop_agent"},
    "outputs": {"model", "monitor", "recording"},
    "ui": {"subject", "wire", "model", "monitor", "outputs", "recording"},
    "cli": {"subject", "model", "sources", "recording", "monitor", "control", "lab", "outputs", "ui", "looptop_agent"},
    "__init__": set(),
    "__main__": {"cli"},
}
# No clock, no I/O and no terminal.
PURE = {"bisect", "collections", "enum", "functools", "hdrh", "heapq", "itertools", "math", "msgspec", "re"}
PURE |= {"copy", "statistics", "typing", "looptop"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules(package):
    found = sorted((ROOT / "tui" / package).rglob("*.py"))
    assert found
    return found


def test_each_layer_imports_only_those_below_it():
    for path in modules("looptop"):
        layer = path.relative_to(ROOT / "tui/looptop").parts[0].removesuffix(".py")
        names = [name.split(".") for name in imports(path) if name.startswith("looptop")]
        used = {parts[1] if parts[0] == "looptop" else parts[0] for parts in names} - {"__version__"}
        assert used <= MAY_IMPORT[layer] | EVERYWHERE | {layer}, path


@pytest.mark.parametrize("layer", ["model", "wire"])
def test_the_core_has_no_io_and_no_clock(layer):
    for path in modules(f"looptop/{layer}"):
        assert {name.split(".")[0] for name in imports(path)} <= PURE, path


def test_the_agent_uses_only_the_standard_library():
    for path in modules("looptop_agent"):
        assert {name.split(".")[0] for name in imports(path)} <= sys.stdlib_module_names | {"looptop_agent"}, path
