"""Makes each `*.mcp.yaml` file a pytest test. The engine is imported only when one runs."""

from __future__ import annotations  # Before version 7, pytest did not export these types.

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import mcp_workbench

_SUFFIXES = (".mcp.yaml", ".mcp.yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("workbench", "MCP Workbench collections (*.mcp.yaml)").addoption
    add("--workbench-server", metavar="TARGET", help="Replace the default server.")
    add("--workbench-var", action="append", default=[], metavar="NAME=VALUE", help="Set a variable; may be repeated.")
    add("--workbench-environment", metavar="NAME", help="Pick one of the collection's environments.")
    add("--workbench-env-file", metavar="FILE", help="Read environment variables from a file.")
    add("--workbench-update-snapshots", action="store_true", help="Write the baselines instead of comparing with them.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "workbench: an MCP Workbench collection")


def _collect(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return CollectionFile.from_parent(parent, path=file_path) if file_path.name.endswith(_SUFFIXES) else None


def _leave_out(path: object) -> None:
    if str(path).endswith(_SUFFIXES):
        warnings.warn(f"{path} is not run: MCP Workbench needs pytest 7 or later", stacklevel=1)


# The plugin is loaded wherever it is installed, and pytest refuses to start if a hook has an argument unknown to it.
pytest_collect_file = _collect if hasattr(pytest, "version_tuple") else _leave_out


class CollectionFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        """One test, because later steps use what earlier ones did."""
        item = CollectionItem.from_parent(self, name=self.path.name.rpartition(".mcp.")[0])
        item.add_marker("workbench")
        yield item


class CollectionItem(pytest.Item):
    def runtest(self) -> None:
        from mcp_workbench.collection.assignments import parse_variables
        from mcp_workbench.core.errors import WorkbenchError

        flags = self.config.option
        try:
            variables = parse_variables(flags.workbench_var)
        except WorkbenchError as error:
            pytest.exit(f"--workbench-var: {error.message}. {error.hint}", pytest.ExitCode.USAGE_ERROR)
        report = mcp_workbench.run(
            self.path,
            server=flags.workbench_server,
            variables=variables,
            environment=flags.workbench_environment,
            env_file=flags.workbench_env_file,
            update_snapshots=flags.workbench_update_snapshots,
        )
        if not report.passed:
            pytest.fail(report.text, pytrace=False)
        self.add_report_section("call", "workbench", report.text)
        if all(step.status == "skipped" for step in report.steps):
            pytest.skip("every step was skipped")

    def reportinfo(self) -> tuple[os.PathLike[str], int, str]:
        return self.path, 0, self.path.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        """Never with a traceback, which `--showlocals` would fill with secrets."""
        return str(excinfo.value) if excinfo.type is pytest.fail.Exception else excinfo.exconly()
