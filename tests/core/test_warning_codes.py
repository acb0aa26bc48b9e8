"""The manual lists exactly the warnings that there are."""

import re

from support import ROOT

from mcp_workbench.core.codes import NEVER_FAILING, WarningCode

ROWS = re.findall(r"^\| `([a-z-]+)`( †)? \| \S", (ROOT / "docs" / "warnings.md").read_text("utf-8"), re.MULTILINE)


def test_each_code_has_one_row():
    assert sorted(code for code, _ in ROWS) == sorted(WarningCode)


def test_those_that_strict_lets_pass_are_marked():
    assert {code for code, mark in ROWS if mark} == NEVER_FAILING
