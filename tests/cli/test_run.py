"""`workbench run` and `workbench validate`, through the installed command."""

import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, calls, collection, logged, scripted, scripted_line, workbench, write

from mcp_workbench.reports import history

PASSING = "steps: [{id: one, tool: echo, args: {n: 1}, expect: {path: $.n, equals: 1}}]"
FAILING = "steps: [{tool: echo, expect: {contains: nope}}]"
DYING = json.dumps({"command": sys.executable, "args": ["-c", "raise SystemExit('need ' + 'KEY')"]})


def junit_counts(text):
    root = ElementTree.fromstring(text)
    return {name: int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")}


def test_the_examples_pass():
    result = workbench("run", "--headless", ROOT / "collections")
    assert (result.returncode, result.stderr) == (0, ""), result.all
    assert workbench("validate", "--strict", ROOT / "collections").returncode == 0


def test_a_failure_shows_its_place_the_arguments_both_values_and_stderr():
    collection("""
        steps:
          - {tool: echo, args: {stderr: earlier noise}}
          - tool: echo
            args: {title: Milk, stderr: something is off}
            expect:
              - {path: $.title, equals: Eggs}
    """)
    output = workbench("run", "test.yaml").stdout
    for part in (
        "test.yaml:6: expected $.title",
        'expected: "Eggs"',
        'actual:   "Milk"',
        'sent: echo {"title": "Milk"',
        "│ something is off",
    ):
        assert part in output
    assert "earlier noise" not in output
    assert "\x1b" not in output


def test_large_values_are_shown_as_a_diff():
    rows = [{"id": number, "name": f"row {number}"} for number in range(30)]
    collection(
        "steps: "
        f"[{{tool: echo, args: {{rows: {json.dumps(rows)}}}, expect: {{path: $.rows, equals: {json.dumps(rows).replace('row 17', 'other')}}}}}]"
    )
    output = workbench("run", "test.yaml").stdout
    assert '- $.rows[17].name: "other"' in output
    assert '+ $.rows[17].name: "row 17"' in output


def test_the_json_report_has_its_promised_shape_and_is_what_history_keeps():
    result = workbench("run", collection(f"name: Notes\n{PASSING}"), "-o", "json", "-R", "out")
    report = json.loads(result.stdout)
    (run,) = report["runs"]
    assert (report["format"], report["status"], report["totals"]) == (
        1,
        "passed",
        {"passed": 1, "failed": 0, "error": 0, "skipped": 0},
    )
    assert {"collection_name": "Notes", "file": "test.yaml", "status": "passed"}.items() <= run.items()
    assert run["started_at"] <= run["completed_at"]
    assert {"key": "default", "name": "scripted", "version": "1.0", "protocol": "2025-11-25"}.items() <= run["servers"][
        0
    ].items()
    expected = {
        "id": "one",
        "type": "tool",
        "line": 2,
        "message": None,
        "tool": "echo",
        "args": {"n": 1},
        "output": {"n": 1},
    }
    assert expected.items() <= run["steps"][0].items()
    assert json.loads(Path("out", f"{run['run_id']}.json").read_text()) == report
    assert json.loads(history.history_files()[0].read_text())["runs"] == report["runs"]
    assert junit_counts(Path("out/junit.xml").read_text()) == {"tests": 1, "failures": 0, "errors": 0, "skipped": 0}


@pytest.mark.parametrize(
    ("text", "flags", "code", "message"),
    [
        ("", [], 2, "the file is empty"),
        ("steps: [", [], 2, "invalid YAML"),
        ("- a list", [], 2, "not a collection"),
        ("server: demo", [], 2, "has no steps"),
        ("steps: [{tool: a}]", [], 2, "needs a server"),
        ("server: demo\nsteps: [{resource: '{{nope}}'}]", [], 2, "t.yaml:2:20: error: the variable 'nope' is not set"),
        ("server: demo\nsteps: [{tool: a}]", ["--tags", "none"], 2, "no step is selected"),
        ("server: demo\nsteps: [{tool: a}]", ["--env-file", "absent.env"], 2, "absent.env does not exist"),
        (f"server: {DYING}\nsteps: [{{tool: a}}]", [], 3, "need KEY"),
    ],
)
def test_what_cannot_run_gives_a_clear_error_its_exit_code_and_red_junit(text, flags, code, message):
    result = workbench("run", write("t.yaml", text), "-R", "out", *flags)
    assert result.returncode == code
    assert message in result.all
    assert junit_counts(Path("out/junit.xml").read_text())["errors"] == 1


def test_folders_are_searched_the_highest_code_wins_and_a_bad_file_stops_nothing():
    write("suite/a-broken.yaml", "server: demo\nsteps: [")
    collection(FAILING, name="suite/b.yml")
    collection(PASSING, name="suite/deep/er/c.yaml")
    write("suite/compose.yaml", "services: {web: {image: x}}")
    write("suite/openapi.yaml", "openapi: 3.1.0\nservers: [{url: /}]\npaths: {}")
    result = workbench("run", "suite", "-o", "json")
    assert result.returncode == 2
    assert [run["status"] for run in json.loads(result.stdout)["runs"]] == ["error", "failed", "passed"]


def test_a_collection_with_misspelt_keys_does_not_drop_out_of_a_folder():
    collection(PASSING, name="suite/good.yaml")
    write("suite/typo.yaml", "sever: demo\nstep:\n  - tool: x")
    assert workbench("run", "suite").returncode == 2


def test_a_misspelt_tag_to_skip_stops_the_run():
    collection("steps: [{tool: count, tags: destructive}]", scripted("--log", "log.jsonl"))
    result = workbench("run", "test.yaml", "--skip-tags", "destructve")
    assert (result.returncode, "Did you mean 'destructive'?" in result.stderr, logged()) == (2, True, [])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("server: no-such-name\nsteps: [{tool: a}]", "no server has this name"),
        ("server: {command: x, cwd: nope}\nsteps: [{tool: a}]", "does not exist"),
        ("server: demo\nsteps: [{tool: a, expect: {schema: {requried: [a]}}}]", "Did you mean 'required'?"),
    ],
)
def test_validate_warns_of_what_is_likely_wrong(text, warning):
    result = workbench("validate", write("t.yaml", text))
    assert (result.returncode, warning in result.stdout) == (0, True)


def test_an_empty_folder_and_a_missing_file_are_errors():
    assert (workbench("run", ".").returncode, workbench("run", "absent.yaml").returncode) == (2, 2)
    assert "For a server, 'workbench learn TARGET' writes one." in workbench("run", "demo").stderr


def test_junit_is_valid_xml_whatever_the_server_says():
    collection(r"""
        steps:
          - {tool: reply, args: {text: "]]> \e[31m \0 <b>"}, expect: {equals: x}}
          - {tool: echo, expect: {contains: nope}, ignore_errors: true}
          - {tool: echo, tags: slow}
    """)
    result = workbench("run", "test.yaml", "-o", "junit", "--skip-tags", "slow")
    assert junit_counts(result.stdout) == {"tests": 3, "failures": 1, "errors": 0, "skipped": 1}


def test_quiet_verbose_responses_and_trace():
    collection("steps: [{name: fine, tool: reply, args: {text: the answer}, expect: {contains: answer}}]")
    assert workbench("run", "test.yaml", "-q").stdout.startswith("PASSED  1 passed")
    assert 'expected text to contain "answer"' in workbench("run", "test.yaml", "-v").stdout
    assert 'response: "the answer"' in workbench("run", "test.yaml", "-r").stdout
    traced = workbench("run", "test.yaml", "--trace", "-o", "json")
    assert json.loads(traced.stdout)["status"] == "passed"
    assert [line[0] for line in traced.stderr.splitlines() if "the answer" in line] == ["→", "←"]


def test_variables_environments_env_files_and_another_server():
    collection(
        """
        environments: {ci: {where: ci}}
        steps: [{tool: typed, args: {count: "{{count}}", where: "{{where}}", o: "{{o}}", from_file: "{{env.FROM_FILE}}"}}]
        """,
        {"url": "{{env.NEVER_SET}}"},
    )
    Path("my.env").write_bytes(b'\xef\xbb\xbf# note\r\nexport FROM_FILE="a b"\r\n')
    flags = [
        "-e",
        "count=5",
        "-e",
        "o:=[1]",
        "-E",
        "ci",
        "--env-file",
        "my.env",
        "--server",
        scripted_line("--log", "log.jsonl"),
    ]
    assert workbench("run", "test.yaml", *flags).returncode == 0
    assert calls()[0]["arguments"] == {"count": 5, "where": "ci", "o": [1], "from_file": "a b"}


def test_a_dry_run_prints_the_plan_and_starts_nothing():
    collection("vars: {n: 4}\nsteps: [{id: one, tool: echo, args: {n: '{{n}}'}}]", scripted("--log", "log.jsonl"))
    result = workbench("run", "test.yaml", "--dry-run")
    assert (result.returncode, logged(), history.history_files()) == (0, [], [])
    assert 'one: tool echo {"n": 4}' in result.stdout


def test_history_is_bounded_optional_and_never_fails_a_run(monkeypatch):
    collection(PASSING)
    assert (workbench("run", "test.yaml", "--no-report").returncode, history.history_files()) == (0, [])
    for number in range(history.MAX_ENTRIES + 5):
        history.remember({"runs": [{"run_id": f"{number:04}"}]})
    assert [path.stem for path in history.history_files()][:: history.MAX_ENTRIES - 1] == ["0104", "0005"]
    monkeypatch.setenv("WORKBENCH_HOME", os.path.abspath("test.yaml"))
    result = workbench("run", "test.yaml")
    assert (result.returncode, "not in the history" in result.stderr) == (0, True)


def test_reports_cut_large_values_and_checks_see_them_whole():
    collection("steps: [{tool: big, args: {rows: 9000}, expect: {path: '$.rows[8999].id', equals: 8999}}]")
    (step,) = json.loads(workbench("run", "test.yaml", "-o", "json").stdout)["runs"][0]["steps"]
    assert (step["status"], step["cut"]) == ("passed", ["output", "result"])
    assert "more items cut" in step["output"]["rows"][-1]


def test_validate_reports_every_problem_with_its_line_and_starts_nothing():
    collection(
        "steps:\n  - tool: echo\n    timout: 1s\n    args: {a: '{{nope}}'}\n    expect: {matches: '('}",
        scripted("--log", "log.jsonl"),
    )
    result = workbench("validate", "test.yaml")
    assert (result.returncode, logged()) == (2, [])
    assert [line.split(": ")[0] for line in result.stdout.splitlines() if ": error: " in line] == [
        "test.yaml:3:5",
        "test.yaml:4:15",
        "test.yaml:5:23",
    ]
    assert "    3 │     timout: 1s\n      │     ^\n  hint: Did you mean 'timeout'?" in result.stdout


def test_strict_fails_on_warnings():
    collection("steps: [{tool: echo, args: {a: '{{env.NEVER_SET}}'}}]")
    assert [workbench("validate", "test.yaml", *flags).returncode for flags in ([], ["--strict"])] == [0, 2]


def test_validate_live_checks_tools_and_arguments_and_calls_nothing():
    text = """
        vars: {word: many}
        steps:
          - {tool: ecko}
          - {tool: typed, args: {count: "{{word}}"}, capture: {later: $.count}}
          - {tool: typed, args: {count: "{{later}}"}}
          - {tool: typed, expect: {is_error: true}}
          - {prompt: p9}
    """
    result = workbench("validate", "--live", collection(text, scripted("--log", "log.jsonl")), "-o", "json")
    found = [(problem["line"], problem["message"]) for problem in json.loads(result.stdout)["problems"]]
    assert found == [
        (3, "the server has no tool 'ecko'"),
        (4, "for 'typed', args.count must be of type integer, but is text"),
        (7, "the server has no prompt 'p9'"),
    ]
    assert (result.returncode, calls()) == (2, [])
    assert workbench("validate", "--live", collection(text, {"command": "false"})).returncode == 3
