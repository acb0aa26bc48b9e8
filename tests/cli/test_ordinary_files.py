"""Files as people's systems save them give the same result, or a message that names the cause."""

import codecs
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import problems, run, scripted, workbench, write

from mcp_workbench.collection.templates import Reference, fill, has_template, parse_template
from mcp_workbench.core.durations import parse_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import MAX_FILE_BYTES, read_env_file
from mcp_workbench.servers.host_configs import read_config

SAVED_AS = {
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_every_kind_of_file_in_a_folder_with_accents_and_spaces_in_a_c_locale(saved_as):
    folder = Path("mes données")
    folder.mkdir()
    entry = json.dumps(scripted(env={"GREETING": "${GREETING}", "PLACE": "café"}), ensure_ascii=False)
    files = {
        ".mcp.json": '{\n  // à moi\n  "mcpServers": {"mine": ' + entry + ",},\n}\n",
        "my vars.env": "# déjà\nGREETING=grüß dich\n",
        "the rows.csv": "who\nZoë\n",
        "é test.yaml": "name: Été\nserver: mine\nsteps:\n  - tool: env\n    expect: [{path: $.env.GREETING, equals: grüß dich}, {path: $.env.PLACE, equals: café}]\n"
        "  - tool: echo\n    args: {who: '{{who}}'}\n    expect: {path: $.who, equals: Zoë}\n",
    }
    for name, text in files.items():
        (folder / name).write_bytes(SAVED_AS[saved_as](text))
    flags = ("--env-file", "my vars.env", "--data", "the rows.csv", "-R", "à lire", "-o", "json")
    result = workbench("run", "é test.yaml", *flags, cwd=folder, env=os.environ | {"LC_ALL": "C", "LANG": "C"})
    assert result.returncode == 0, result.all
    assert json.loads(result.stdout)["totals"]["passed"] == 2
    assert "Été" in (folder / "à lire" / "junit.xml").read_text(encoding="utf-8")


def test_a_run_warns_of_curly_quotes_too():
    result = workbench("run", write("t.yaml", "steps: [{exec: echo error, expect: {contains: “error”, not: true}}]"))
    assert result.stderr.count("curly quotes are part of this text") == 1


def test_curly_quotes_are_named_unless_they_are_quoted():
    (problem,) = problems("steps:\n  - tool: a\n    args: {x: '“meant”'}\n    expect: {contains: “error”, not: true}")
    assert (problem.position.line, problem.severity, "curly quotes" in problem.message) == (4, "warning", True)
    assert read_env_file(write(".env", "A='“meant”'\n")) == {"A": "“meant”"}
    with pytest.raises(WorkbenchError, match="the value of B is in curly quotes"):
        read_env_file(write(".env", "A=1\nB=“x y”\n"))
    with pytest.raises(WorkbenchError) as raised:
        read_config(write(".mcp.json", "{“mcpServers”: {}}"))
    assert "curly quotes" in raised.value.problems[0].hint


def test_a_file_that_is_too_large_is_refused():
    with open("huge.env", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(WorkbenchError, match=r"huge\.env is larger than 64\.0 MB"):
        read_env_file(Path("huge.env"))


@pytest.mark.parametrize(("depth", "each", "refused"), [(19, 1, False), (21, 1, True), (12, 2, True)])
def test_includes_may_neither_go_too_deep_nor_multiply(depth, each, refused):
    for level in range(depth):
        write(f"{level}.yaml", "steps:\n" + f"  - include: {level + 1}.yaml\n" * each)
    write(f"{depth}.yaml", "steps: [{sleep: 1ms}]")
    messages = [problem.message for problem in problems("steps: [{include: 0.yaml}]")]
    assert messages == ["includes go more than 20 deep, or number more than 2,000"] * refused


def test_a_loop_that_is_too_long_is_refused_before_its_first_turn():
    (step,) = run("steps: [{sleep: 1ms, loop: '{{items}}'}]", variables={"items": [0] * 100_001}).steps
    assert step.message == "the loop has 100,001 items; the limit is 100,000"


def test_a_duration_that_no_clock_could_wait_for_is_refused():
    with pytest.raises(WorkbenchError, match="longer than a year"):
        parse_duration("999999999h")


@given(st.lists(st.sampled_from(["{{", "}}", "{", "\\", "a", ".b", "[0]", "['", "']", " ", "?", "env"])).map("".join))
def test_any_text_is_filled_once_or_named_as_no_template(text):
    try:
        references = [part for part in parse_template(text) if isinstance(part, Reference)]
    except WorkbenchError as error:
        assert has_template(text) and error.problems[0].hint
    else:
        assert has_template(text) == bool(references)
        assert fill(text, lambda reference: "{{§}}").count("{{§}}") == len(references)
