"""pyproject.toml names every package that the source imports, and no other."""

import ast
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [line for extra, lines in PROJECT["optional-dependencies"].items() if extra != "dev" for line in lines]
DECLARED = {requirement.name: requirement for requirement in map(Requirement, PROJECT["dependencies"] + EXTRAS)}
NOT_DEPENDENCIES = {*sys.stdlib_module_names, "mcp_workbench", "pytest"}
"""Only pytest itself loads the plugin."""
PYWIN32 = {"pywintypes", "win32api", "win32con", "win32job"}


def modules_of(requirement):
    """By its files, since several packages share the name `opentelemetry`."""
    if requirement.marker and not requirement.marker.evaluate():
        return PYWIN32 if requirement.name == "pywin32" else {requirement.name.replace("-", "_")}
    files = (file for file in metadata.files(requirement.name) if file.suffix in (".py", ".so", ".pyd"))
    return {".".join([*file.parent.parts, file.name.partition(".")[0]]).removesuffix(".__init__") for file in files}


@pytest.fixture(scope="module")
def providers():
    """For each import of something foreign, the declared package that has it, or None."""
    owners = {module: name for name, requirement in DECLARED.items() for module in modules_of(requirement)}
    found = {}
    for path in (ROOT / "mcp_workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {alias.name: owners.get(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found |= {name: owners.get(name) or owners.get(node.module) for name in names}
    return {name: owner for name, owner in found.items() if name.partition(".")[0] not in NOT_DEPENDENCIES}


def test_every_package_that_is_imported_is_declared(providers):
    assert sorted(name for name, owner in providers.items() if owner is None) == []


def test_every_package_that_is_declared_is_imported(providers):
    assert DECLARED.keys() - providers.values() == set()


def test_the_sdk_is_held_below_its_next_minor_release():
    """Our servers use its middleware, which is provisional."""
    installed = Version(metadata.version("mcp"))
    assert installed in DECLARED["mcp"].specifier
    assert Version(f"{installed.major}.{installed.minor + 1}") not in DECLARED["mcp"].specifier
