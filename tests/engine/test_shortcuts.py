"""Each quick way gives what the thorough way would."""

import json
import random
import subprocess
import sys

import pytest

from mcp_workbench.core.jsonvalue import leaves
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.answers import parse_text
from mcp_workbench.engine.results import CheckResult, Reply, Status, StepResult
from mcp_workbench.reports.json_report import step_json
from mcp_workbench.schema.plain import surely_valid
from mcp_workbench.schema.validation import SchemaValidator
from mcp_workbench.tui.widgets.value_rows import Entry, ValueRows

TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]
SCALARS = ["", "a", "b", "abc", 0, 1, -3, 1.0, 2.5, True, False, None]
DIALECTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (3, 4, 7)]


def some_value(chance, depth=2):
    match chance.randrange(4) if depth else 0:
        case 1:
            return [some_value(chance, depth - 1) for _ in range(chance.randrange(3))]
        case 2:
            return {name: some_value(chance, depth - 1) for name in chance.sample("abc", chance.randrange(4))}
    return chance.choice(SCALARS)


def some_schema(chance, depth=2):
    if not depth:
        return chance.choice([True, False, {}, *({"type": name} for name in TYPES)])

    def inner():
        return some_schema(chance, depth - 1)

    operands = {
        "type": lambda: chance.choice([*TYPES, chance.sample(TYPES, 3)]),
        "enum": lambda: chance.sample(SCALARS[:5], 2),
        "required": lambda: chance.sample("abc", 1),
        "properties": lambda: {name: inner() for name in chance.sample("abc", 2)},
        "anyOf": lambda: [inner() for _ in range(chance.randrange(3))],
        "$schema": lambda: chance.choice([*DIALECTS, "https://json-schema.org/draft/2020-12/schema"]),
        "format": lambda: "email",
        **dict.fromkeys(("items", "additionalProperties", "not"), inner),
        **dict.fromkeys(("minimum", "maximum", "minLength", "maxLength"), lambda: chance.randrange(3)),
    }
    keywords = chance.sample(list(operands), chance.randrange(1, 4))
    return {word: some_value(chance) if chance.random() < 0.05 else operands[word]() for word in keywords}


def test_what_the_quick_test_passes_jsonschema_passes():
    chance, passed, left = random.Random(8), 0, 0
    for _ in range(2500):
        schema = some_schema(chance)
        is_valid = surely_valid(schema)
        for value in (some_value(chance) for _ in range(8)):
            if is_valid(value):
                passed += 1
                assert SchemaValidator(schema).violations(value) == [], (schema, value)
            else:
                left += 1
    assert min(passed, left) > 3000


def test_a_vast_schema_is_left_to_the_library_and_its_time_limit():
    assert surely_valid({"anyOf": [{"type": "null"}] * 50})(None)
    assert not surely_valid({"anyOf": [{"type": "null"}] * 5000})(None)


@pytest.mark.parametrize("value", [-1, 0, 2.5, "text", [1], {"a": None}, True, False, None])
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_every_kind_of_data_is_still_read_from_text(value, write):
    assert parse_text(f" \n{write(value)}") == value


def test_a_secret_is_masked_in_its_shortest_form_and_by_a_fork():
    masker = Masker()
    masker.add("a-rather-long-secret")
    assert masker.text("a\\b") == "a\\b"
    masker.add("a\\\\\\b")
    assert masker.text("a\\b") == masker.fork().text("a\\b") == "***"


@pytest.mark.parametrize("secret", ["abc", "a", -3, 2.5])
def test_looking_for_a_secret_agrees_with_masking(secret):
    chance, masker = random.Random(8), Masker()
    masker.add(secret)
    values = [some_value(chance, 3) for _ in range(1000)]
    found = [masker.would_change([value]) for value in values]
    assert found == [masker.value(value) != value for value in values]
    assert 20 < sum(found) < 980


def test_a_large_value_in_a_check_alone_is_cut():
    check = CheckResult("equals", Status.FAILED, "no", expected="x" * 200_001)
    assert step_json(StepResult("big", "tool", checks=[check]))["checks"][0]["cut"] == ["expected"]


@pytest.mark.parametrize("output", [[0] * 30_000, [[]] * 30_000, {"k" * 200_000: 1, "b": "x" * 2000}, ["x" * 200_001]])
def test_a_value_just_too_large_for_the_report_is_cut(output):
    assert step_json(StepResult("big", "tool", reply=Reply(output=output)))["cut"] == ["output"]


def test_the_python_api_leaves_the_collector_as_it_was_and_needs_no_sdk_on_stdio():
    code = """
import gc, sys, mcp_workbench
from pathlib import Path
Path("test.yaml").write_text("server: demo\\nsteps: [{tool: list_notes}]")
before = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
assert mcp_workbench.run("test.yaml").passed
assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == before
assert "mcp" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def every_row(entry, unfolded):
    children = map(entry.child, entry.keys) if entry.path in unfolded else ()
    return [entry, *(row for child in children for row in every_row(child, unfolded))]


def test_rows_that_are_made_on_demand_are_those_of_the_whole_tree():
    chance, longest = random.Random(8), 0
    for _ in range(1000):
        value = some_value(chance, 5)
        paths = {path[:depth] for path, _ in leaves(value) for depth in range(len(path) + 1)}
        unfolded = {path for path in sorted(paths, key=repr) if chance.random() < 0.8}
        rows, expected = ValueRows(value, unfolded), every_row(Entry((), value), unfolded)
        assert [rows[number] for number in range(len(rows))] == expected
        assert [rows.row_of(entry.path) for entry in expected] == list(range(len(rows)))
        longest = max(longest, len(rows))
    assert longest > 15
