"""The rules of the layout that import-linter cannot state."""

import re
from collections import Counter

import grimp
from support import ROOT

MAX_MODULES = 20


def test_no_folder_is_crowded():
    modules = [path for top in ("mcp_workbench", "tests") for path in (ROOT / top).rglob("*.py")]
    counts = Counter(path.parent.relative_to(ROOT).as_posix() for path in modules if "node_modules" not in path.parts)
    del counts["mcp_workbench/cli/commands"]
    assert {folder: count for folder, count in counts.items() if count > MAX_MODULES} == {}


def test_the_map_has_every_package_and_no_file_that_is_gone():
    page, source = (ROOT / "docs" / "architecture.md").read_text(), ROOT / "mcp_workbench"
    assert [path.parent.name for path in source.glob("*/__init__.py") if f"`{path.parent.name}`" not in page] == []
    modules = [path.as_posix() for top in (source, ROOT / "tests", ROOT / "benchmarks") for path in top.rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", page)
    assert [name for name in named if not any(module.endswith(f"/{name}") for module in modules)] == []


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("mcp_workbench", cache_dir=None)
    graph.remove_import(importer="mcp_workbench", imported="mcp_workbench.api")  # Only when a name is asked for.
    circles = [
        (module, imported)
        for module in sorted(graph.modules)
        for imported in graph.find_modules_directly_imported_by(module) & graph.find_downstream_modules(module)
    ]
    assert circles == []
