"""Makes pytest tests of `*.mcp.yaml` files. The engine is imported only when there is one."""

from __future__ import annotations  # Before version 7, pytest did not export these types.

import sys
import warnings
from pathlib import Path
from typing import Any

import pytest

_SUFFIXES = (".mcp.yaml", ".mcp.yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("workbench", "MCP Workbench collections (*.mcp.yaml)").addoption
    add("--workbench-server", metavar="TARGET", help="Replace the default server.")
    add("--workbench-var", action="append", default=[], metavar="NAME=VALUE", help="Set a variable; may be repeated.")
    add("--workbench-environment", metavar="NAME", help="Pick one of the collection's environments.")
    add("--workbench-env-file", metavar="FILE", help="Read environment variables from a file.")
    add(
        "--workbench-host",
        action="append",
        default=[],
        metavar="NAME|FILE",
        help="Warn of results that this host, or 'all', cuts, hides or refuses; may be repeated.",
    )
    add("--workbench-strict", action="store_true", help="Fail on warnings, such as a check that cannot fail.")
    add("--workbench-update-snapshots", action="store_true", help="Write the baselines instead of comparing with them.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "workbench: an MCP Workbench collection")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """They are not raised as Python's warnings, which `-W error` would turn into failures."""
    from mcp_workbench.pytest_plugin.sections import WARNINGS_SECTION

    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    sections = (section for report in reports for section in getattr(report, "sections", ()))
    titles = {f"Captured {WARNINGS_SECTION} {when}" for when in ("call", "teardown")}
    if texts := dict.fromkeys(text for title, text in sections if title in titles):
        terminalreporter.section(WARNINGS_SECTION, yellow=True)
        terminalreporter.line("\n".join(texts))


def _collect(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(_SUFFIXES):
        return None
    from mcp_workbench.pytest_plugin.items import CollectionFile

    return CollectionFile.from_parent(parent, path=file_path)


def _leave_out(path: object) -> None:
    if str(path).endswith(_SUFFIXES):
        warnings.warn(f"{path} is not run: MCP Workbench needs pytest 7 or later", stacklevel=1)


# The plugin is loaded wherever it is installed, and pytest refuses to start if a hook has an argument unknown to it.
pytest_collect_file = _collect if hasattr(pytest, "version_tuple") else _leave_out


@pytest.hookimpl(tryfirst=True)  # Before -k has taken out the files that extend it.
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if module := sys.modules.get("mcp_workbench.pytest_plugin.items"):
        items[:] = module.without_extended(items)
