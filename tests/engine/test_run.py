"""Actions, variables and the keys that shape a step."""

import json
import os
from pathlib import Path

import pytest
from support import assert_passed, calls, collection, logged, run, scripted, statuses, step, warned

from mcp_workbench.engine.selection import Selection

LOGGING = scripted("--log", "log.jsonl")


def test_every_action_and_its_values():
    result = run("""
        steps:
          - {id: first, tool: echo, args: {n: 1, log: hello}, expect: {path: "logs[0].data", equals: hello}}
          - {resource: "test://{{steps.first.output.n}}", expect: {equals: "read test://1"}}
          - {prompt: p0, args: {n: 5, s: x}, expect: {equals: {n: "5", s: x}}}
          - {list: templates, expect: {length: 3}}
          - {request: ping, expect: {equals: {}}}
          - {request: no/such, expect: [{is_error: true}, {path: error.code, equals: -32601}]}
          - {sleep: 1ms}
          - {from: first, capture: {n: $.n}, expect: {path: steps.first.output.n, equals: 1}}
          - {tool: echo, args: {n: "{{n}}"}, expect: {rule: output.n == steps.first.output.n && n == 1}}
    """)
    assert_passed(result)
    assert [step.type for step in result.steps[:5]] == ["tool", "resource", "prompt", "list", "request"]


def test_templates_keep_types_and_fill_in_one_pass(monkeypatch):
    monkeypatch.setenv("WHO", "{{n}}")
    result = run(r"""
        vars: {n: 5, o: {items: [{id: 7}], a key: true}, who: "{{env.WHO}}", both: "{{n}}-{{who}}"}
        steps:
          - tool: echo
            args:
              whole: "{{o}}"
              inner: "{{ o.items[0].id }}"
              quoted: "{{o['a key']}}"
              text: "n={{n}} o={{o.items}}"
              both: "{{both}}"
              literal: '\{{n}}'
              braces: "{{{n}}}"
              "{{n}}": key
    """)
    assert result.steps[0].reply.output == {
        "whole": {"items": [{"id": 7}], "a key": True},
        "inner": 7,
        "quoted": True,
        "text": 'n=5 o=[{"id": 7}]',
        "both": "5-{{n}}",
        "literal": "{{n}}",
        "braces": "{5}",
        "5": "key",
    }


def test_built_in_templates():
    output = step(
        "{tool: echo, args: {a: '{{$uuid}}', b: '{{$uuid}}', now: '{{$now}}', dir: '{{$dir}}', tmp: '{{$tmp}}'}}"
    ).reply.output
    assert len(output["a"]) == 36
    assert output["a"] != output["b"]
    assert output["now"].endswith("Z")
    assert output["dir"] == os.getcwd()
    assert Path(output["tmp"]).parent.is_dir()
    assert not Path(output["tmp"]).exists()


def test_the_schema_decides_what_templated_text_becomes():
    given = {"zip": "01230", "count": "5", "x": "1.5", "flag": "true"}
    args = (
        "{zip: '{{zip}}', count: '{{count}}', limit: '1{{count}}', point: {x: '{{x}}'}, "
        "flags: ['{{flag}}'], other: '{{count}}'}"
    )
    assert step(f"{{tool: typed, args: {args}}}", variables=given).reply.output == {
        "zip": "01230",
        "count": 5,
        "limit": 15,
        "point": {"x": 1.5},
        "flags": [True],
        "other": "5",
    }


def test_later_sources_of_a_variable_win_and_earlier_variables_see_them():
    text = """
        vars: {a: file, b: file, c: file, all: "{{a}} {{b}} {{c}}"}
        environments: {staging: {b: staging, c: staging}}
        steps: [{tool: echo, args: {all: "{{all}}"}}]
    """
    assert run(text, environment="staging", variables={"c": "flag"}).steps[0].reply.output == {
        "all": "file staging flag"
    }
    assert "Did you mean 'staging'?" in run(text, environment="stagin").errors[0].hint


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("tool: ecko", "the server has no tool 'ecko'"),
        ("tool: typed", "count is required"),
        ("tool: typed, args: {count: '5'}", "count must be of type integer, but is text"),
        ("tool: typed, args: {count: 1, limit: x}", "limit must be of type integer or null"),
        ("tool: typed, args: {count: 1, point: {x: a}}", "point.x must be of type number"),
    ],
)
def test_the_precheck_fails_before_sending(action, message):
    result = step(f"{{{action}}}", LOGGING)
    assert (result.status, result.request.sent, calls()) == ("failed", False, [])
    assert message in result.message


@pytest.mark.parametrize("action", ["tool: typed, precheck: false", "tool: ecko, expect: {is_error: true}"])
def test_the_precheck_can_be_off(action):
    assert step(f"{{{action}}}", LOGGING).status == "passed"
    assert len(calls()) == 1


def test_a_misspelt_optional_argument_is_a_warning():
    assert warned(step("{tool: typed, args: {count: 1, limt: 2}}")) == [
        "'typed' has no parameter 'limt'; did you mean 'limit'?"
    ]


@pytest.mark.parametrize(
    ("action", "warning"),
    [
        ("tool: ecko, expect: {is_error: true}", "may be only that the server has no tool 'ecko'"),
        ("tool: echo, answers: {sampling: unasked}", "the server asked nothing"),
    ],
)
def test_a_pass_for_a_doubtful_reason_is_a_warning(action, warning):
    result = step(f"{{{action}}}")
    assert (result.status, warning in warned(result)[0]) == ("passed", True)


def test_a_tool_that_appears_unannounced_can_be_called():
    assert_passed(run("steps: [{tool: grow, args: {name: fresh}}, {tool: fresh}]"))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("{content: [], structuredContent: {n: x}}", "$.n must be of type integer"),
        ("{content: [{type: text, text: only}]}", "returned no structuredContent"),
        ("{content: [{type: text, text: real cause}], isError: true}", "the tool reported an error: real cause"),
        ("{content: [{type: text, text: 5}]}", "its text is not text"),
        ("{}", "has no list named 'content'"),
    ],
)
def test_a_result_that_breaks_its_promise_fails_and_is_still_shown(result, message):
    outcome = step(f"{{tool: promised, args: {{result: {result}}}}}")
    assert outcome.status == "failed"
    assert message in outcome.message
    assert outcome.reply.result == outcome.request.args["result"]


def test_the_run_goes_on_but_steps_that_need_a_failed_one_are_skipped():
    result = run(
        """
        steps:
          - {id: a, tool: echo, args: {n: 1}, capture: {n: $.n}, expect: {contains: nope}}
          - {id: b, tool: echo, args: {n: "{{n}}"}, capture: {m: $.n}}
          - {tool: echo, args: {m: "{{m}}"}}
          - {tool: echo, expect: {path: $.n, equals: "{{steps.a.output.n}}"}}
          - {from: a, expect: {rule: "true"}}
          - {tool: echo, args: {last: true}}
        """,
        LOGGING,
    )
    assert statuses(result) == ["failed", "skipped", "skipped", "skipped", "skipped", "passed"]
    assert result.steps[1].message == "needs 'n' from step 'a', which failed"
    assert len(calls()) == 2
    assert result.exit_code == 1


def test_a_capture_from_a_missing_path_is_an_error():
    result = run("steps: [{tool: echo, args: {id: 1}, capture: {x: $.idd}}]")
    assert (statuses(result), result.exit_code) == (["error"], 1)
    assert "cannot capture 'x'" in result.steps[0].message


def test_fail_fast_and_ignore_errors():
    text = "steps: [{tool: echo, expect: {contains: nope}, ignore_errors: %s}, {tool: echo}]"
    assert statuses(run(text % "false", fail_fast=True)) == ["failed", "skipped"]
    ignored = run(text % "true", fail_fast=True)
    assert (statuses(ignored), ignored.steps[0].handled, ignored.exit_code) == (["failed", "passed"], True, 0)


def test_nothing_is_repeated_unasked_and_a_retry_sends_the_same_arguments():
    assert step("{tool: count, args: {fail_below: 2}}").timing.attempts == 1
    result = step("{tool: count, args: {fail_below: 3, id: '{{$uuid}}'}, retry: {retries: 5, delay: 1ms}}", LOGGING)
    assert (result.status, result.timing.attempts) == ("passed", 3)
    assert len({call["arguments"]["id"] for call in calls()}) == 1


def test_failed_checks_are_retried_and_defaults_apply():
    result = run("""
        defaults: {retry: {retries: 1, delay: 0}, delay: 1ms}
        steps:
          - {tool: count, expect: {path: $.n, equals: 2}}
          - {tool: count, expect: {path: $.n, equals: 99}}
    """)
    assert [(step.status, step.timing.attempts) for step in result.steps] == [("passed", 2), ("failed", 2)]


def test_progress_restarts_the_timeout():
    result = step("{tool: wait, args: {seconds: 0.1, steps: 25}, timeout: 2s, expect: {path: progress, length: 25}}")
    assert result.status == "passed"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("args: {seconds: 60}, timeout: 300ms", "timed out: no answer or progress for 300ms"),
        ("args: {seconds: 0.02, steps: 5000}, deadline: 400ms", "did not finish within its deadline of 400ms"),
    ],
)
def test_expiry_cancels_the_request_and_the_connection_lives_on(keys, message):
    result = run(f"steps: [{{tool: wait, {keys}}}, {{tool: echo}}]", LOGGING)
    assert (statuses(result), result.exit_code) == (["error", "passed"], 1)
    assert message in result.steps[0].message
    request = next(entry for entry in logged() if entry.get("params", {}).get("name") == "wait")
    assert [entry["params"]["requestId"] for entry in logged() if entry.get("method") == "notifications/cancelled"] == [
        request["id"]
    ]


SELECTABLE = """
    tags: [all]
    steps:
      - {id: make, tool: echo, args: {n: 1}, tags: [writes], capture: {n: $.n}}
      - {name: Reads it back, tool: echo, args: {n: "{{n}}"}, tags: smoke}
      - {tool: typed, args: {count: 1}, tags: [smoke, slow]}
"""


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(tags={"all"}), ["passed", "passed", "passed"]),
        (Selection(skip_tags={"smoke"}), ["passed", "skipped", "skipped"]),
        (Selection(tags={"writes", "smoke"}, skip_tags={"slow"}), ["passed", "passed", "skipped"]),
        (Selection(patterns=["TYP"]), ["skipped", "skipped", "passed"]),
        (Selection(patterns=["reads*back"]), ["skipped", "error", "skipped"]),
    ],
)
def test_selection(selection, expected):
    assert statuses(run(SELECTABLE, selection=selection)) == expected


def test_safe_refuses_what_is_not_read_only():
    result = run(
        """
        steps:
          - {tool: echo}
          - {tool: count}
          - {tool: count, precheck: false}
          - {request: tools/call, params: {name: count}}
          - {exec: [touch, made]}
          - {tool: count, allow_destructive: true}
        """,
        LOGGING,
        safe=True,
    )
    assert statuses(result) == ["passed", "error", "error", "error", "error", "passed"]
    assert [call["name"] for call in calls()] == ["echo", "count"]
    assert not Path("made").exists()


FORM = {
    "method": "elicitation/create",
    "params": {"message": "How many?", "requestedSchema": {"properties": {"n": {"type": "integer"}}}},
}


def test_answers_are_given_in_turn_and_declared_only_when_scripted():
    questions = json.dumps([FORM, FORM])
    answers = "{elicitation: [{content: {n: '{{n}}'}}, {action: decline}]}"
    result = step(f"{{tool: ask, args: {{questions: {questions}}}, answers: {answers}}}", LOGGING, variables={"n": "3"})
    assert result.reply.output == {"answers": [{"action": "accept", "content": {"n": 3}}, {"action": "decline"}]}
    assert [question["message"] for question in result.activity.questions] == ["How many?", "How many?"]
    step("{tool: echo}", LOGGING)
    declared = [entry["params"]["capabilities"] for entry in logged() if entry.get("method") == "initialize"]
    assert declared == [{"elicitation": {"form": {}, "url": {}}}, {}]


def test_an_unanswered_question_fails_the_step_and_is_quoted():
    result = step(
        f"{{tool: ask, args: {{questions: {json.dumps([FORM, FORM])}}}, answers: {{elicitation: [{{action: cancel}}]}}}}"
    )
    assert result.status == "failed"
    assert '"How many?"' in result.message


@pytest.mark.parametrize("protocol", ["2026-07-28", "2025-06-18"])
def test_questions_in_both_eras(protocol):
    result = run(
        """
        steps:
          - {tool: summarize_note, args: {id: 1}, answers: {sampling: Short.}, expect: {path: $.summary, equals: Short.}}
          - {tool: clear_notes, answers: {elicitation: {action: decline}}, expect: {path: $.deleted, equals: 0}}
          - {tool: clear_notes}
          - {tool: clear_notes, answers: {elicitation: {content: {confirm: true}}}, expect: {path: $.deleted, equals: 2}}
        """,
        "demo",
        protocol=protocol,
    )
    assert statuses(result) == ["passed", "passed", "failed", "passed"]
    assert "Delete every note in the notebook?" in result.steps[2].message
    assert result.servers[0].protocol == protocol


def test_a_modern_task_is_followed_through_its_question_to_its_result():
    asking = {"status": "input_required", "inputRequests": {"q": FORM}}
    states = [
        {"status": "working", "statusMessage": "half"},
        asking,
        asking,
        {"status": "completed", "result": {"content": [{"type": "text", "text": "end"}]}},
    ]
    server = scripted("--revision", "2026-07-28", "--log", "log.jsonl")
    result = step(
        f"{{tool: task, args: {{states: {json.dumps(states)}}}, answers: {{elicitation: {{content: {{n: 1}}}}}}}}",
        server,
    )
    assert (result.status, result.reply.text, result.activity.progress[0]["message"]) == ("passed", "end", "half")
    assert [entry.get("method") for entry in logged()].count("tasks/update") == 1
    assert step("{tool: task, args: {states: []}, deadline: 200ms}", server).status == "error"
    assert logged()[-1]["method"] == "tasks/cancel"


def test_servers_start_on_first_use_and_keep_their_own_state():
    servers = {"one": scripted(), "two": scripted(env={"N": "{{n}}"}), "unused": {"command": "no-such-program"}}
    result = run(
        f"""
        servers: {json.dumps(servers)}
        steps:
          - {{tool: count}}
          - {{tool: count, capture: {{n: $.n}}}}
          - {{tool: count, server: two, expect: {{path: $.n, equals: 1}}}}
          - {{tool: env, server: two, expect: {{path: $.env.N, equals: "2"}}}}
        """,
        False,
    )
    assert_passed(result)
    assert [server.key for server in result.servers] == ["one", "two"]


def test_a_missing_variable_stops_the_run_before_a_server_starts():
    result = run("steps: [{tool: echo}, {tool: echo, args: {a: '{{nope}}', b: '{{env.UNSET_THING}}'}}]", LOGGING)
    assert [problem.message for problem in result.errors] == [
        "the variable 'nope' is not set",
        "the environment variable UNSET_THING is not set",
    ]
    assert (result.exit_code, logged()) == (2, [])


def test_events_come_in_pairs():
    from support import run_file

    seen = []
    run_file(
        collection("steps: [{tool: wait, args: {seconds: 0, steps: 1}}]"),
        lambda event: seen.append(type(event).__name__),
    )
    assert seen == [
        "RunStarted",
        "StepStarted",
        "ServerStarting",
        "ServerConnected",
        "StepProgressed",
        "StepFinished",
        "RunFinished",
    ]
