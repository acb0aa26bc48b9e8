"""Fitting text to a width."""

import pytest

from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.errors import Position, Problem
from mcp_workbench.tui.widgets.text import shortened, text, wrapped


@pytest.mark.parametrize("width", [20, 45, 78, 200])
@pytest.mark.parametrize("before", [0, 30, 95])
def test_a_caret_stays_under_its_place(width, before):
    at = Position("a.yaml", 7, before + 1, "x" * before + "@" + "y" * 40)
    *_, source, caret = (line.plain for line in wrapped(problem_lines(Problem("wrong", position=at)), width))
    assert source.startswith("    7 │ ")
    assert source.index("@") == caret.index("^")
    assert len(source) <= width


def test_a_verdicts_words_hang_beside_its_mark():
    assert [line.plain.rstrip() for line in wrapped([text("✗ one two three")], 10)] == ["✗ one two", "  three"]


def test_names_that_begin_alike_stay_apart():
    names = ["include_archived_comments_of_all", "include_archived_reviews_of_all", "include_archived"]
    assert len({shortened(name, names, 14) for name in names}) == 3
