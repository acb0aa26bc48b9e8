"""The form of a step, a test and a file, driven through its cursor. No widget is involved."""

import json
from pathlib import Path

import pytest
from support import collection, scripted, write
from support.editing import keys, opened, ran, sheet_at, texts

from mcp_workbench.authoring.typed_values import spelled, spelled_list, typed_list, typed_value
from mcp_workbench.collection.format.check_keys import OPERATORS
from mcp_workbench.collection.format.file_keys import COLLECTION
from mcp_workbench.collection.format.step_keys import ACTIONS, EVERY_STEP
from mcp_workbench.collection.format.suite_keys import TEST
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.results import Status
from mcp_workbench.workspace.editing.additions import new_step
from mcp_workbench.workspace.outline import NESTED_KEYS

ORDER = {
    "type": "object",
    "required": ["item", "count"],
    "properties": {
        "note": {"type": "string"},
        "item": {"type": "string"},
        "count": {"type": "integer", "minimum": 1},
        "size": {"enum": ["small", "large"]},
        "extras": {"type": "array", "items": {"type": "string"}},
        "address": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def step_of(sheet):
    return sheet.form.document.data["steps"][sheet.form.part.address[1]]


def ordering(step="{tool: order}"):
    """The schema comes from a lock, so no server runs."""
    output = {"type": "object", "properties": {"lines": {"type": "array", "items": {"properties": {"sku": {}}}}}}
    tools = [{"name": "order", "inputSchema": ORDER, "outputSchema": output}]
    write("test.yaml.lock", json.dumps({"workbench_lock": 1, "servers": {"default": {"tools": tools}}}))
    return sheet_at(opened(f"steps: [{step}]"), "steps", 0)


@pytest.mark.parametrize(
    "value",
    [
        "",
        "a b",
        " a",
        "3",
        3,
        1.5,
        "1.10",
        "007",
        "true",
        True,
        None,
        "null",
        "[x",
        '"',
        "a\nb",
        "{{n}}",
        "a: b # c",
        [],
        ["a", "1", 1],
        ["{{n}}"],
        [["a"]],
        {"a": {"b": [None]}},
        ["a, b"],
    ],
)
def test_a_value_reads_back_as_it_is_spelled(value):
    assert json.dumps(typed_value(spelled(value))) == json.dumps(value)
    assert json.dumps(typed_list(spelled_list([value]))) == json.dumps([value])


def test_templates_need_no_quotes_in_a_list():
    assert typed_value("[{{a}}, {n: {{b.c}}}]") == ["{{a}}", {"n": "{{b.c}}"}]
    assert typed_list("{{a}}, 2") == ["{{a}}", 2]
    assert typed_list("{{all}}") == "{{all}}"


def keys_shown(sheet):
    shown = set()
    for tab in sheet.tabs:
        shown |= {row.key[0] if isinstance(row.key, tuple) else row.key for row in tab.rows() if row.stops}
        shown |= {"Checks": {"expect"}, "Captures": {"capture"}, "Variables": {"vars", "environments"}}.get(
            tab.name, set()
        )
    return shown | {{"until": "retry", "add": "args", "action": sheet.form.action}.get(key) for key in shown}


@pytest.mark.parametrize("kind", ACTIONS)
def test_every_key_of_every_action_is_offered(kind):
    workspace = opened(f"steps: [{json.dumps(new_step(kind))}]")
    sheet = sheet_at(workspace, "steps", 0)
    assert {kind, *ACTIONS[kind].companions, *EVERY_STEP} - set(NESTED_KEYS) - keys_shown(sheet) == set()
    assert not sheet.form.document.is_dirty


def test_every_key_of_a_file_and_of_a_test_is_offered():
    workspace = opened("tests: [{name: t, steps: [{tool: echo}]}]")
    assert COLLECTION.keys.keys() - set(NESTED_KEYS) - keys_shown(sheet_at(workspace)) == set()
    assert TEST.keys.keys() - set(NESTED_KEYS) - keys_shown(sheet_at(workspace, "tests", 0)) == set()


def test_a_new_step_opens_on_its_first_required_argument_and_is_typed_by_the_schema():
    sheet = ordering()
    keys(sheet, "12", "down", "12", "down", "la", "tab", "milk", "tab", "Oslo", "tab")
    expected = {"item": "12", "count": 12, "size": "large", "extras": ["milk"], "address": {"city": "Oslo"}}
    assert step_of(sheet)["args"] == expected


def test_what_the_schema_rejects_is_marked_and_written():
    sheet = ordering("{tool: order, args: {item: tea, count: 0}}")
    assert [row.key for row in sheet.rows if row.error] == [("args", "count")]


def test_a_key_writes_nothing_and_what_is_typed_and_erased_leaves_no_trace():
    sheet = ordering("{tool: order, args: {item: 'tea', count: 1}}")
    document = sheet.form.document
    keys(sheet, "x")
    assert not document.is_dirty
    sheet.pause()
    assert step_of(sheet)["args"]["note"] == "x"
    keys(sheet, "backspace")
    sheet.pause()
    assert not document.is_dirty
    assert document.undo() is None


def test_without_a_schema_what_is_typed_decides_the_type():
    sheet = sheet_at(opened("steps: [{tool: echo}]"), "steps", 0)
    keys(sheet, "down", "n", "tab", "3", "tab", "text", "tab", '"3"', "tab", "list", "tab", "[a, 1]", "tab")
    assert step_of(sheet)["args"] == {"n": 3, "text": "3", "list": ["a", 1]}


def test_a_misspelt_key_can_be_renamed():
    sheet = sheet_at(opened("steps: [{sleep: 1s, nmae: pause}]"), "steps", 0)
    sheet.show_tab("More")
    sheet.find("More", (0,), 1)
    keys(sheet, "x-name", "tab")
    assert step_of(sheet) == {"sleep": "1s", "x-name": "pause"}


def test_paths_complete_from_the_output_schema_before_any_run():
    sheet = ordering()
    sheet.show_tab("Checks")
    keys(sheet, "sku")
    assert texts(sheet.dropdown) == ["$.lines[0].sku"]


def test_tools_and_files_complete():
    sheet = ordering("{tool: ''}")
    keys(sheet, "or", "tab")
    assert ("args", "item") in [row.key for row in sheet.rows]
    write("parts/login.yaml", "steps: [{tool: echo}]")
    sheet = sheet_at(opened("steps: [{include: ''}]"), "steps", 0)
    keys(sheet, "log", "tab")
    assert step_of(sheet) == {"include": "parts/login.yaml"}


SCOPED = """
    vars: {who: Ada, token: hunter2-XYZZY}
    secrets: [token]
    before_each: [{tool: echo, args: {n: 7}, capture: {made: $.n}}]
    tests:
      - {name: other, steps: [{tool: echo, args: {n: 1}, capture: {theirs: $.n}}]}
      - name: own
        vars: {local: "{{who}}!"}
        steps:
          - {tool: echo, loop: [a, b], args: {x: "{{item}}"}}
          - {tool: echo, args: {n: 2}, capture: {later: $.n}}
"""


def test_variables_come_with_value_and_source_and_only_those_in_reach():
    workspace = ran(opened(SCOPED))
    sheet = sheet_at(workspace, "tests", 1, "steps", 0)
    keys(sheet, "{{")
    assert [tuple(item) for item in sheet.dropdown if item.source != "built in"] == [
        ("item", '"b"', "loop"),
        ("local", '"Ada!"', "the test"),
        ("made", "7", "echo"),
        ("who", '"Ada"', "vars"),
        ("token", '"***"', "vars"),
    ]


def test_a_template_shows_its_value_and_an_unknown_name_is_marked():
    around = sheet_at(opened(SCOPED), "tests", 1, "steps", 0).form.around
    assert around.preview("Hi {{who}}") == ('→ "Hi Ada"', False)
    assert around.preview("{{made}}") == ("", False)
    assert around.preview("{{woh}}") == ("unknown; who?", True)
    assert around.preview("{{theirs}}").is_wrong
    assert around.preview("{{ not a template }}").is_wrong


def test_completing_inside_a_template_replaces_its_rest():
    sheet = sheet_at(opened('vars: {who: Ada}\nsteps: [{tool: echo, args: {a: "<{{xy}}>"}}]'), "steps", 0)
    keys(sheet, "home", "right", "right", "right", "wh", "tab")
    assert sheet.line.text == "<{{who}}>"


def checking(expect, args="{title: milk, n: 3, tags: [a, b]}"):
    workspace = ran(opened(f"steps: [{{tool: echo, args: {args}, expect: {expect}}}]"))
    sheet = sheet_at(workspace, "steps", 0)
    sheet.show_tab("Checks")
    return sheet


def test_a_check_is_one_row_and_the_cursor_starts_on_the_one_that_failed():
    sheet = checking("[{path: $.n, gt: 1, lt: 5}, {path: $.title, not: true, equals: milk}]")
    assert [[cell.text for cell in row.cells[1:]] for row in sheet.rows[:-1]] == [
        ["$.n", "gt", "1"],
        ["and", "lt", "5"],
        ["$.title", "not equals", "milk", 'got "milk"'],
    ]
    assert [row.status for row in sheet.rows[:-1]] == [Status.PASSED, Status.PASSED, Status.FAILED]
    assert sheet.at == 2
    assert sheet.row.accept is None


def test_accepting_makes_each_kind_of_check_hold():
    written = [
        {"path": "$.title", "equals": "tea"},
        {"path": "$.tags", "length": 5},
        {"path": "$.n", "type": "string"},
        {"path": "$.gone", "exists": True},
        {"path": "$.n", "one_of": [1]},
        {"is_error": True},
    ]
    sheet = checking(json.dumps(written))
    for at in range(len(written)):
        assert sheet.rows[at].status is Status.FAILED
        sheet.run(sheet.rows[at].accept, "accepting")
        assert sheet.rows[at].status is Status.PASSED
    assert [list(check.values())[-1] for check in step_of(sheet)["expect"]] == [
        "milk",
        2,
        "number",
        False,
        [1, 3],
        False,
    ]


def test_a_masked_value_is_neither_accepted_nor_judged_again():
    text = "vars: {t: hunter2-XYZZY}\nsecrets: [t]\nsteps: [{tool: echo, args: {a: '{{t}}'}, expect: {path: $.a, equals: x}}]"
    sheet = sheet_at(ran(opened(text)), "steps", 0)
    assert sheet.row.status is Status.FAILED
    assert sheet.row.accept is None
    keys(sheet, "***")
    sheet.pause()
    assert sheet.row.status is None


def test_every_operator_is_offered_and_a_typed_value_survives_a_change_of_operator():
    sheet = checking("{path: $.n, equals: 2}")
    keys(sheet, "shift+tab", "enter")
    assert set(OPERATORS) <= set(texts(sheet.dropdown))
    keys(sheet, "gt", "tab")
    assert step_of(sheet)["expect"] == {"path": "$.n", "gt": 2}
    assert sheet.row.status is Status.PASSED
    keys(sheet, "shift+tab", "nonsense")
    with pytest.raises(WorkbenchError, match="not one of the choices"):
        sheet.commit()


def test_checks_on_items_are_rows_of_their_own():
    sheet = checking("[]")
    keys(sheet, "tags", "tab", "each", "tab", "tab", "tab", "type", "tab", "str", "tab")
    assert step_of(sheet)["expect"] == [{"path": "$.tags", "each": [{"type": "string"}]}]
    assert sheet.rows[0].status is Status.PASSED


def test_a_checks_options_are_added_from_its_menu_and_the_last_check_takes_the_key_with_it():
    sheet = checking("[{path: $.tags, equals: [b, a]}]")
    sheet.run(next(command.run for command in sheet.row.commands() if command.title == "unordered"), "an option")
    assert sheet.rows[0].status is Status.PASSED
    sheet.run(sheet.rows[0].remove, "removing")
    assert "expect" not in step_of(sheet)


def test_a_capture_is_named_after_its_path_and_takes_a_pattern():
    sheet = checking("[]")
    sheet.show_tab("Captures")
    keys(sheet, "title", "tab", "first", "shift+tab")
    sheet.run(next(command.run for command in sheet.row.commands() if command.title == "regex"), "an option")
    keys(sheet, "^(.)", "tab")
    assert step_of(sheet)["capture"] == {"first": {"path": "$.title", "regex": "^(.)"}}
    assert sheet.rows[0].cells[-1].text == '"m"'


def test_flow_always_shows_its_four_questions():
    sheet = sheet_at(opened("steps: [{sleep: 1s}]"), "steps", 0)
    sheet.show_tab("Flow")
    assert [row.cells[0].text for row in sheet.rows] == ["Only if", "Repeat for", "Retry until", "Timeout"]


def test_the_grid_shows_what_is_inherited_and_writes_only_its_own_file():
    collection("vars: {who: Ada}\nenvironments: {ci: {who: Bot}}", scripted(), "base.yaml")
    write("test.yaml", "extends: base.yaml\nsteps: [{tool: echo}]\n")
    sheet = sheet_at(opened())
    assert [cell.placeholder for cell in sheet.row.cells[1:]] == ["Ada", "Bot"]
    keys(sheet, "tab", "Cy", "tab", "n", "tab", "1", "tab")
    document = sheet.form.document
    assert document.data["environments"] == {"ci": {"who": "Cy"}}
    assert document.data["vars"] == {"n": 1}
    assert "Cy" not in Path("base.yaml").read_text()


def test_a_bad_name_is_refused_with_a_hint():
    sheet = sheet_at(opened("vars: {who: Ada}\nsteps: [{tool: echo}]"))
    keys(sheet, "shift+tab", "two words")
    with pytest.raises(WorkbenchError) as refusal:
        sheet.commit()
    assert "letters" in refusal.value.hint
    assert not sheet.form.document.is_dirty


def test_a_capture_added_after_the_run_has_its_value_in_later_steps():
    workspace = ran(opened("steps: [{tool: echo, args: {n: 7}}, {tool: echo, args: {a: x}}]"))
    first = sheet_at(workspace, "steps", 0)
    first.show_tab("Captures")
    keys(first, "n", "enter", "made", "enter")
    assert sheet_at(workspace, "steps", 1).form.around.preview("{{made}}").words == "→ 7"


def test_item_is_known_as_soon_as_the_step_is_a_loop():
    sheet = sheet_at(opened("steps: [{tool: echo, args: {a: '{{item}}'}}]"), "steps", 0)
    assert sheet.form.around.preview("{{item}}").is_wrong
    sheet.open_at("Flow", "loop")
    keys(sheet, "Ada, Bo", "enter")
    assert sheet.form.around.preview("{{item}}") == ('→ "Ada"', False)


def test_a_result_that_arrives_while_typing_takes_nothing_away():
    workspace = opened("steps: [{tool: echo, args: {title: milk}, expect: {path: $.title, equals: x}}]")
    sheet = sheet_at(workspace, "steps", 0)
    sheet.show_tab("Checks")
    keys(sheet, "mi")
    sheet.pause()
    ran(workspace)
    sheet.catch_up()
    assert sheet.row.status is Status.FAILED
    keys(sheet, "lk", "enter")
    assert step_of(sheet)["expect"]["equals"] == "milk"
    assert sheet.rows[0].status is Status.PASSED


def test_a_condition_completes_names_but_not_inside_quotes():
    sheet = checking("[]", "{state: done}")
    sheet.open_at("Flow", "until")
    keys(sheet, "output.st")
    assert [tuple(item)[:2] for item in sheet.dropdown] == [("output.state", '"done"')]
    keys(sheet, "tab", " == 'out")
    assert sheet.dropdown == []
    keys(sheet, "' || text")
    assert sheet.dropdown == []
    keys(sheet, "enter")
    assert step_of(sheet)["retry"] == {"until": "output.state == 'out' || text"}


def test_a_server_that_is_inherited_says_from_where():
    write("base.yaml", "server: demo")
    write("test.yaml", "extends: base.yaml\nsteps: []")
    sheet = sheet_at(opened())
    sheet.show_tab("Server")
    assert sheet.rows[0].cells[-1].placeholder == "demo, from base.yaml"


def test_a_new_check_expects_the_template_that_was_sent_under_its_name():
    text = "vars: {n: 3}\nsteps: [{tool: echo, args: {id: '{{n}}', size: 3}}]"
    sheet = sheet_at(ran(opened(text)), "steps", 0)
    sheet.show_tab("Checks")
    keys(sheet, "id", "tab", "tab", "tab", "size", "tab", "tab", "tab", "id", "tab", "type", "tab")
    assert step_of(sheet)["expect"] == [
        {"path": "$.id", "equals": "{{n}}"},
        {"path": "$.size", "equals": 3},
        {"path": "$.id", "type": "number"},
    ]


def test_a_very_long_file_is_written_when_the_cell_is_left():
    sheet = sheet_at(opened(f"description: {'long ' * 10_000}\nsteps: [{{tool: echo, args: {{a: x}}}}]"), "steps", 0)
    keys(sheet, "y")
    sheet.pause()
    assert not sheet.form.document.is_dirty
    keys(sheet, "enter")
    assert step_of(sheet)["args"] == {"a": "y"}
