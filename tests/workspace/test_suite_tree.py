"""The tree of collections, the verdicts on it, and the edits that rearrange it."""

from pathlib import Path

import pytest
from support import collection, write
from support.editing import opened, part_at, ran

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.results import Status
from mcp_workbench.workspace import outline
from mcp_workbench.workspace.editing import additions, clipboard
from mcp_workbench.workspace.editing.tree import SuiteTree
from mcp_workbench.yamlio.editor import data_of

SUITE = """
    name: Notes
    before_each: [{tool: count}]
    tests:
      - name: kept
        steps:
          # Why it is here.
          - {id: make, tool: echo, args: {n: 1}, capture: {note: $.n}}
          - {name: read back, tool: echo, loop: [1, 2], args: {n: "{{item}}"}, expect: {path: $.n, equals: 2}}
      - name: found
        steps:
          - {name: search, tool: echo}
"""


def tree_of(workspace, query=""):
    tree = SuiteTree(workspace)
    tree.query = query
    tree.refresh()
    return tree


def labels(tree):
    return ["  " * node.depth + node.part.label for node in tree.nodes]


def two_folders():
    collection(SUITE, name="notes/editing.yaml")
    collection("steps: [{name: read the bill, tool: echo}]", name="billing/bill.yaml")
    return opened()


def test_folders_are_folded_at_first_and_unfold_around_a_step():
    workspace = two_folders()
    tree = tree_of(workspace)
    assert labels(tree) == ["billing/", "notes/"]
    row = tree.reveal(workspace.document(Path("notes/editing.yaml")), ("tests", 0, "steps", 1))
    assert labels(tree)[1:5] == ["notes/", "  Notes", "    before each", "      count"]
    assert tree.nodes[row].part.label == "read back"
    assert [node.part.badge for node in tree.nodes if node.part.badge] == ["→note", "↻"]


def test_the_filter_keeps_what_holds_a_match_and_knows_the_best():
    workspace = two_folders()
    tree = tree_of(workspace, "READ")
    assert labels(tree) == [
        "billing/",
        "  bill.yaml",
        "    read the bill",
        "notes/",
        "  Notes",
        "    kept",
        "      read back",
    ]
    assert tree.nodes[tree.best].part.label == "read back"
    assert tree.matches == 2
    assert labels(tree_of(workspace, "billing read"))[-1] == "    read the bill"
    assert labels(tree_of(workspace, "nowhere")) == []


def test_a_folded_tree_reads_no_files_steps():
    for number in range(30):
        write(f"area/file{number}.yaml", "steps: [{tool: echo}]")
    workspace = opened()
    assert len(tree_of(workspace).nodes) == 31
    assert not any("data" in vars(document) for document in workspace.documents.values())


def test_verdicts_reach_up_and_follow_their_steps_through_edits():
    workspace = ran(opened(SUITE))
    document = workspace.document(Path("test.yaml"))
    status = lambda *address: workspace.results.of(document).status(address)  # noqa: E731
    assert status() is Status.FAILED
    assert status("tests", 1) is Status.PASSED
    assert status("tests", 0, "steps", 1) is Status.FAILED  # Its first turn failed.
    document.edit(outline.reorder(document.text, ("tests", 0), 1)[0])
    document.edit(additions.insert_step(document.text, ("tests", 1, "steps", 0), {"tool": "echo"}))
    assert [status("tests", 1, "steps", at) for at in range(3)] == [None, Status.PASSED, Status.FAILED]
    assert status("tests", 0) is Status.PASSED


def test_running_one_test_keeps_the_verdicts_of_the_others():
    workspace = ran(ran(opened(SUITE)), {("tests", 1)})
    assert workspace.results.of(workspace.document(Path("test.yaml"))).status(("tests", 0)) is Status.FAILED


def test_an_inherited_set_up_that_fails_marks_both_files():
    collection("before_each: [{tool: echo, expect: {is_error: true}}]", name="base.yaml")
    write("test.yaml", "extends: base.yaml\ntests: [{name: t, steps: [{tool: echo}]}]")
    workspace = ran(opened())
    assert workspace.results.of(workspace.document(Path("base.yaml"))).status(("before_each", 0)) is Status.FAILED
    assert workspace.results.of(workspace.document(Path("test.yaml"))).status(("tests", 0)) is Status.FAILED


def test_a_step_of_a_test_runs_after_the_earlier_ones_of_that_test_alone():
    document, _ = part_at(opened(SUITE))
    assert outline.addresses_for(document, {("tests", 0, "steps", 1)}) == {("tests", 0, "steps", at) for at in (0, 1)}
    assert outline.addresses_for(document, {("tests", 1, "steps", 0)}) == {("tests", 1, "steps", 0)}


@pytest.mark.parametrize(
    ("words", "title"),
    [("loop", "Repeat this step"), ("clean up", "Add clean-up"), ("wait", "sleep"), ("check", "Add a check")],
)
def test_the_picker_knows_what_people_call_things(words, title):
    offers = additions.step_offers(None, additions.intent_offers(outline.Part("step", ("steps", 0), 1)))
    ranked = [(rank, at) for at, offer in enumerate(offers) if (rank := additions.rank(offer, words))]
    assert offers[min(ranked)[1]].title == title


def test_a_files_steps_become_its_first_test_with_their_comments():
    text = "name: N\nsteps:\n  # first\n  - tool: echo  # why\n    args:\n      poem: |\n        a\n\n        b\nvars: {}\n"
    changed, address = additions.add_test(text, "next", outline.Part("file", (), 0), "N")
    assert data_of(changed)["tests"] == [{"name": "N", "steps": data_of(text)["steps"]}, {"name": "next", "steps": []}]
    assert "      # first\n      - tool: echo  # why\n" in changed
    assert address == ("tests", 1)


def test_a_new_suite_is_written_in_lines_with_its_fixtures_first():
    text, address = additions.add_test("server: demo\n", "one", outline.Part("file", (), 0), "")
    text = additions.insert_step(text, (*address, "steps", 0), {"tool": "a"})
    text = additions.insert_step(text, ("before_each", 0), {"tool": "b"})
    assert text == "server: demo\nbefore_each:\n  - tool: b\ntests:\n  - name: one\n    steps:\n      - tool: a\n"


def test_clean_up_of_a_lone_step_wraps_it_in_a_block():
    text, address = additions.clean_up_place("steps:\n  - tool: a\n", outline.Part("step", ("steps", 0), 1))
    assert data_of(additions.insert_step(text, address, {"tool": "b"}))["steps"] == [
        {"block": [{"tool": "a"}], "always": [{"tool": "b"}]}
    ]


def test_a_step_is_pasted_into_always_with_its_comment_and_a_taken_id_changes():
    collection("steps:\n  - block:\n      - tool: echo", name="other.yaml")
    workspace = opened(SUITE)
    clipping = clipboard.copy(*part_at(workspace, "tests", 0, "steps", 0))
    other, always = part_at(workspace, "steps", 0, "always", name="other.yaml")
    other.edit(clipboard.paste(clipping, other, always)[0])
    assert "    always:\n      # Why it is here.\n      - {id: make," in other.text
    other.edit(clipboard.paste(clipping, other, always)[0])
    assert [step["id"] for step in other.data["steps"][0]["always"]] == ["make", "make_2"]


def test_a_step_moves_to_another_test_in_one_change():
    workspace = opened(SUITE)
    document, step = part_at(workspace, "tests", 0, "steps", 0)
    assert clipboard.move(document, step, *part_at(workspace, "tests", 1)) == ("tests", 1, "steps", 1)
    assert [len(test["steps"]) for test in document.data["tests"]] == [1, 2]
    assert document.undo().what == "moving make"
    assert not document.is_dirty


def test_a_test_is_not_pasted_among_steps():
    collection("steps: [{tool: echo}]", name="other.yaml")
    workspace = opened(SUITE)
    with pytest.raises(WorkbenchError, match="has steps, not tests"):
        clipboard.paste(clipboard.copy(*part_at(workspace, "tests", 0)), *part_at(workspace, name="other.yaml"))


def test_files_are_in_natural_order_and_inherited_fixtures_where_they_run():
    write("base.yaml", "after_each: [{tool: echo}]\nbefore_each: [{tool: echo}]")
    for number in (10, 9):
        write(f"file{number}.yaml", "extends: base.yaml\ntests: [{name: t, steps: []}]")
    workspace = opened()
    tree = tree_of(workspace)
    assert labels(tree) == ["base.yaml", "file9.yaml", "file10.yaml"]
    assert [part.label for part in tree.parts(tree.nodes[1].document)[1:]] == ["before each", "t", "after each"]


def test_an_edit_dates_the_verdicts_of_all_that_holds_the_step():
    workspace = ran(opened(SUITE))
    document = workspace.document(Path("test.yaml"))
    document.edit(document.text.replace("equals: 2", "equals: 1"))
    results = workspace.results.of(document)
    edited = [part.label for part in SuiteTree(workspace).parts(document) if results.is_edited(part.address)]
    assert edited == ["Notes", "kept", "read back"]


def test_clean_up_runs_after_the_test_that_captures_what_it_needs():
    text = SUITE + "    after_each: [{tool: echo, args: {n: '{{note}}'}}]"
    workspace = opened(text)
    document, _ = part_at(workspace)
    ran(workspace, outline.addresses_for(document, {("after_each", 0)}))
    results = workspace.results.of(document)
    assert results.outcomes["after_each", 0].result.request.args == {"n": 1}
    assert results.status(("tests", 1)) is None


def test_the_last_step_of_a_test_takes_its_comments_along():
    text = "tests:\n  - name: t\n    steps:  # stays\n      # goes\n      - tool: echo  # goes too\nname: n\n"
    assert outline.remove(text, ("tests", 0, "steps", 0))[0] == "tests:\n  - name: t\n    steps: []  # stays\nname: n\n"
