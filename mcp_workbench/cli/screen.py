"""Opening the terminal interface."""

from collections.abc import Sequence
from pathlib import Path

from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.console import Verbosity


def run_on_screen(
    paths: Sequence[Path], options: RunOptions, watch_paths: Sequence[Path] | None, verbosity: Verbosity, *, keep: bool
) -> Report:
    raise NotImplementedError
