"""The plugin is loaded by whichever pytest is installed beside it."""

import inspect
import runpy

import pytest

from mcp_workbench import pytest_plugin


def test_under_pytest_6_the_plugin_uses_nothing_newer_and_says_what_it_leaves_out(monkeypatch):
    with monkeypatch.context() as older:
        for name in ("Parser", "Config", "version_tuple"):
            older.delattr(pytest, name)
        hook = runpy.run_path(pytest_plugin.__file__)["pytest_collect_file"]
    assert list(inspect.signature(hook).parameters) == ["path"]
    with pytest.warns(UserWarning, match="needs pytest 7"):
        hook("notes.mcp.yaml")
