"""The survivors of a scoring: where they show, and how they are closed."""

import asyncio
from pathlib import Path

from support import collection, write
from support.editing import keys, opened, sheet_at

from mcp_workbench.mutation.model import MutateOptions
from mcp_workbench.mutation.mutator import Mutator
from mcp_workbench.workspace import outline
from mcp_workbench.workspace.editing.tree import SuiteTree

STEPS = """
    steps:
      - {tool: echo, args: {n: 1}, expect: {equals: {n: 1}}}
      # It checks too little.
      - tool: echo
        args: {title: milk, size: 3, kind: oat}
        expect:
          - {path: $.kind, equals: oat}  # this stays
"""


def scored(workspace):
    path, written = Path("test.yaml").absolute(), workspace.written()
    mutator = Mutator([path], workspace.options_in_place(path, None), MutateOptions(), workspace.masker)
    report = asyncio.run(mutator.execute())
    workspace.results.record(mutator.first_run, written)
    workspace.scores.record(report, written)
    return report


def proposed(sheet):
    return [[cell.text for cell in row.cells[1:4]] for row in sheet.rows if row.is_survivor]


def test_accepted_checks_close_survivors_and_give_the_score_that_a_new_scoring_gives():
    workspace = opened(STEPS)
    before = scored(workspace).score
    sheet = sheet_at(workspace, "steps", 1)
    document, text = sheet.form.document, sheet.form.document.text
    assert proposed(sheet) == [["$.title", "equals", "milk"], ["$.size", "equals", "3"]]
    assert "$.title is dropped" in sheet.row.about
    keys(sheet, "enter")
    assert proposed(sheet) == [["$.size", "equals", "3"]]
    assert document.text == text.replace("stays\n", "stays\n      - {path: $.title, equals: milk}\n")
    shown = workspace.scores.score(workspace.documents)
    document.undo()
    assert workspace.scores.score(workspace.documents) == before
    document.redo()
    assert before < shown == scored(workspace).score < 100


def test_survivors_follow_their_step_until_it_calls_something_else():
    workspace = opened(STEPS)
    scored(workspace)
    document, tree = workspace.document(Path("test.yaml")), SuiteTree(workspace)
    document.edit(outline.reorder(document.text, ("steps", 1), -1)[0])
    tree.refresh()
    assert [tree.survivors_in(node) for node in tree.nodes] == [4, 4, 0]
    assert tree.next_with_survivors(tree.nodes[2]) == (document, ("steps", 0))
    document.edit(document.text.replace("size: 3", "size: 4"))
    assert tree.next_with_survivors(None) is None
    assert workspace.scores.score(workspace.documents) < 100


def test_those_of_an_included_step_show_in_the_file_that_holds_it():
    write("part.yaml", "steps: [{tool: echo, args: {n: 1}}]")
    collection("steps: [{include: part.yaml}]")
    workspace = opened()
    scored(workspace)
    assert list(workspace.scores.of(workspace.document(Path("part.yaml"))).open) == [("steps", 0)]
    assert workspace.scores.of(workspace.document(Path("test.yaml"))).open == {}


def test_a_step_on_one_line_is_spread_out_for_many_checks_and_keeps_its_comments():
    workspace = opened("steps:\n  # above\n  - {tool: echo, args: {first: one, second: two, third: three}}  # beside")
    scored(workspace)
    sheet = sheet_at(workspace, "steps", 0)
    keys(sheet, "up", "enter")
    assert sheet.form.document.text.splitlines()[:8] == [
        "steps:",
        "  # above",
        "  - tool: echo  # beside",
        "    args: {first: one, second: two, third: three}",
        "    expect:",
        "      - {path: $.first, equals: one}",
        "      - {path: $.second, equals: two}",
        "      - {path: $.third, equals: three}",
    ]
