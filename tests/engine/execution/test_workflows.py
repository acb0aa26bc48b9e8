"""Conditions, loops, variables, blocks, includes, programs, polling and lost answers."""

import json
import sys
from pathlib import Path

import pytest
from support import (
    assert_passed,
    calls,
    collection,
    posix,
    problems,
    run,
    scripted,
    statuses,
    step,
    warned,
    workbench,
    write,
)

from mcp_workbench.engine.selection import Selection

LOGGING = scripted("--log", "log.jsonl")
PYTHON = json.dumps(sys.executable)


def sent():
    return [call["arguments"] for call in calls()]


def outcomes(result):
    assert not result.errors, result.errors
    return {step.name: step.status.value + "+handled" * step.handled for step in result.steps}


def test_when_sees_variables_and_the_previous_answer():
    result = run("""
        vars: {size: 2}
        steps:
          - {id: first, tool: echo, args: {n: 1}}
          - {id: taken, tool: echo, when: output.n < size}
          - {id: left, tool: echo, args: {n: 1}, when: size > 2, capture: {n: $.n}}
          - {id: needy, tool: echo, args: {n: "{{n}}"}}
          - {id: vague, tool: echo, when: size}
    """)
    assert statuses(result) == ["passed", "passed", "skipped", "skipped", "error"]
    assert "from step 'left', which was skipped" in result.steps[3].message
    assert "not true or false" in result.steps[4].message


def test_loops_nest_keep_types_and_restore_the_outer_item():
    result = run(
        """
        vars: {groups: [{name: a, of: [1, null]}, {name: b, of: []}]}
        steps:
          - loop: "{{groups}}"
            block:
              - {id: inner, tool: echo, args: {v: "{{item}}"}, loop: "{{item.of}}"}
              - {tool: echo, args: {v: "{{item.name}}"}, capture: {last: $.v}}
          - {tool: echo, args: {v: "{{last}}"}}
        """,
        LOGGING,
    )
    assert [arguments["v"] for arguments in sent()] == [1, None, "a", "b", "b"]
    assert result.steps[0].name == 'inner [{"name": "a", "of": [1, null]}] [1]'
    assert (result.status, result.steps[3].message) == ("passed", "the loop has no items")


def test_a_loop_goes_on_after_a_failed_turn_except_in_a_block():
    turns = "{tool: echo, args: {n: '{{item}}'}, loop: [1, 2, 3], expect: {rule: output.n != 2}}"
    result = run(f"steps: [{turns}, {{block: [{turns}]}}]")
    assert statuses(result) == ["passed", "failed", "passed", "passed", "failed", "skipped"]


def test_a_loop_takes_a_list_as_text_and_nothing_else():
    text = "steps: [{set: {n: item}, loop: '{{items}}'}]"
    assert statuses(run(text, variables={"items": "[1, 2]"})) == ["passed", "passed"]
    (only,) = run(text, variables={"items": "a,b"}).steps
    assert (only.status, only.message) == ("error", "'loop' needs a list, but its template gives text")


def test_set_assigns_in_file_order_and_adds_up_over_a_loop():
    assert_passed(
        run("""
            vars: {sum: 0}
            steps:
              - {set: {sum: sum + item}, loop: [1, 2, 3]}
              - {set: {z: sum * 2, a: z + 1}, expect: {equals: {z: 12, a: 13}}}
        """)
    )


BLOCK = """
    steps:
      - block:
          - {id: work, tool: echo, args: {n: 1}, expect: {path: $.n, equals: "{{work}}"}}
          - {id: more, tool: echo}
        rescue:
          - {id: mend, set: {n: steps.work.output.n}, expect: {path: $.n, equals: "{{mend}}"}}
        always:
          - {id: tidy, set: {n: "1"}, expect: {path: $.n, equals: "{{tidy}}"}}
          - {id: last, tool: echo}
"""


@pytest.mark.parametrize(
    ("failing", "expected", "code"),
    [
        ([], "passed passed skipped passed passed", 0),
        (["work"], "failed+handled skipped passed passed passed", 0),
        (["work", "mend"], "failed skipped failed passed passed", 1),
        (["tidy"], "passed passed skipped failed passed", 1),
    ],
)
def test_block_rescue_and_always(failing, expected, code):
    result = run(BLOCK, variables={name: 1 + (name in failing) for name in ("work", "mend", "tidy")}, fail_fast=True)
    assert (list(outcomes(result).values()), result.exit_code) == (expected.split(), code)


def test_an_outer_rescue_takes_what_an_inner_block_leaves_and_a_skipped_rescue_clears_nothing():
    result = run("""
        steps:
          - block:
              - block: [{id: bad, set: {n: 1 / 0}}]
                rescue: [{id: unwilling, sleep: 0s, when: "false"}]
                always: [{id: inner, sleep: 0s}]
              - {id: after, sleep: 0s}
            rescue: [{id: outer, sleep: 0s}]
    """)
    assert list(outcomes(result).values()) == ["error+handled", "skipped", "passed", "skipped", "passed"]


def test_teardown_in_a_loop_does_not_act_on_the_previous_turns_capture():
    run(
        """
        steps:
          - loop: [1, 0]
            block:
              - {set: {share: 1 / item}}
              - {tool: echo, args: {made: "{{item}}"}, capture: {thing: $.made}}
            always:
              - {tool: echo, args: {removed: "{{thing}}"}}
        """,
        LOGGING,
    )
    assert sent() == [{"made": 1}, {"removed": 1}]


@pytest.mark.parametrize(
    "looped",
    [
        "loop: [1, 0], block: [{parallel: [{id: a, steps: [FAILS]}, {id: b, needs: a, steps: [MAKES]}]}], REMOVES",
        "loop: [1, 0], block: [{when: 1 / item > 0, block: [MAKES]}], REMOVES",
        "loop: [[1], [0]], block: [{loop: '{{item}}', block: [FAILS, MAKES], REMOVES}]",
    ],
    ids=["stream", "condition", "inner loop"],
)
def test_nor_does_it_when_the_capture_is_further_in(looped):
    looped = looped.replace("FAILS", "{set: {share: 1 / item}}")
    looped = looped.replace("MAKES", "{tool: echo, args: {made: '{{item}}'}, capture: {thing: $.made}}")
    looped = looped.replace("REMOVES", "always: [{tool: echo, args: {removed: '{{thing}}'}}]")
    run(f"steps: [{{{looped}}}]", LOGGING)
    assert sent() == [{"made": 1}, {"removed": 1}]


def test_an_inner_loop_keeps_what_the_outer_turn_set():
    inner = (
        "{loop: [0], block: [{set: {share: 1 / item}}, {set: {n: n + 1}}], always: [{tool: echo, args: {n: '{{n}}'}}]}"
    )
    run(f"steps: [{{loop: [5], block: [{{set: {{n: item}}}}, {inner}]}}]", LOGGING)
    assert sent() == [{"n": 5}]


def test_selecting_a_step_of_a_block_brings_its_teardown():
    text = "steps: [{block: [{id: a, sleep: 0s}, {id: b, sleep: 0s}], always: [{id: c, sleep: 0s}]}]"
    assert statuses(run(text, selection=Selection(patterns=["b"]))) == ["skipped", "passed", "passed"]


def test_quiet_output_says_that_a_failure_it_showed_was_rescued():
    path = collection("steps: [{block: [{id: bad, set: {n: 1 / 0}}], rescue: [{sleep: 0s}]}]")
    result = workbench("run", "-q", path)
    assert (result.returncode, "handled: bad" in result.stdout) == (0, True)


def test_an_include_shares_the_server_sees_only_its_own_variables_and_returns_one():
    write(
        "parts/count.yaml",
        """
        vars: {key: default, other: kept}
        return: seen
        steps:
          - {id: same, tool: count, args: {key: "{{key}}"}, capture: {n: $.n}}
          - set: {seen: "[n, key, other]"}
        """,
    )
    result = run("""
        vars: {other: outer, n: untouched}
        steps:
          - {id: same, tool: count, args: {key: k}}
          - {include: parts/count.yaml, with: {key: k}, capture: {got: $}, expect: {equals: [2, k, kept]}}
          - {set: {all: "[got[0], n, steps.same.output.n]"}, expect: {path: $.all, equals: [2, untouched, 1]}}
    """)
    assert_passed(result)
    assert [(step.file, step.line) for step in result.steps[1:4]] == [
        (str(Path("parts/count.yaml")), 4),
        (str(Path("parts/count.yaml")), 5),
        ("test.yaml", 4),
    ]


def test_an_included_file_cannot_use_the_callers_variables():
    write("part.yaml", "steps: [{tool: echo, args: {n: '{{n}}'}}]")
    (problem,) = problems("vars: {n: 1}\nsteps: [{include: part.yaml}]")
    assert (problem.position.file, "under 'with'" in problem.hint) == ("part.yaml", True)


def test_the_checks_of_an_include_that_returned_nothing_are_reported_as_skipped():
    write("part.yaml", "return: n\nsteps: [{set: {n: '1'}, when: 'false'}]")
    result = run("steps: [{id: part, include: part.yaml, expect: {equals: 2}}]")
    assert outcomes(result) == {"set n": "skipped", "part": "skipped"}
    assert "needs 'n'" in result.steps[1].message


def test_an_include_takes_as_long_as_its_steps():
    write("part.yaml", "steps: [{sleep: 50ms}]")
    result = run("steps: [{include: part.yaml, expect: [{max_duration: 10ms}, {max_duration: 1m}]}]")
    assert [check.passed for check in result.steps[1].checks] == [False, True]


def test_an_include_without_checks_is_narrowed_for_later_steps():
    write("part.yaml", "return: r\nvars: {r: {a: 1}}\nsteps: [{sleep: 0s}]")
    assert_passed(run("steps: [{id: part, include: part.yaml, select: $.a}, {from: part, expect: {equals: 1}}]"))


def test_set_keeps_every_digit_of_a_duration():
    result = step("""{set: {long: "duration('720h')", fine: "duration('1234.567s')", none: "duration('0s')"}}""")
    assert result.captures == {"long": "2592000s", "fine": "1234.567s", "none": "0s"}


def test_an_include_that_cannot_start_leaves_the_callers_ids_alone():
    write("part.yaml", "steps: [{id: same, sleep: 0s}]")
    result = run("""
        steps:
          - {id: same, set: {n: "1"}}
          - {include: part.yaml, with: {x: "{{n.missing}}"}}
          - {from: same, expect: {path: $.n, equals: 1}}
    """)
    assert statuses(result) == ["passed", "error", "passed"]


def test_an_include_cycle_is_reported_with_its_chain_even_in_a_folder():
    for name, other in ("ab", "bc", "ca"):
        write(f"{name}.yaml", f"server: demo\nsteps: [{{include: {other}.yaml}}]")
    result = workbench("run", ".")
    assert result.returncode == 2
    assert "c.yaml:2:19: error: the includes form a cycle: a.yaml → b.yaml → c.yaml → a.yaml" in result.stderr


@pytest.mark.parametrize("value", ["; rm -rf x", "$(id)", "`id` 'a b' \"c\" * > x", "{{other}}", ""])
def test_a_variable_reaches_a_program_as_one_argument(value):
    write("x", "still here")
    write("argv.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    result = run(
        f"""
        steps:
          - exec: [{PYTHON}, -S, argv.py, "{{{{value}}}}", "--as={{{{value}}}}"]
          - exec: '{PYTHON} -S argv.py {{{{ value }}}} --as={{{{value}}}}'
        """,
        variables={"value": value},
    )
    assert [step.reply.output for step in result.steps] == [[value, f"--as={value}"]] * 2
    assert Path("x").read_text() == "still here"


@posix
def test_a_programs_exit_code_and_output():
    write("sub/here.txt", "found")
    result = run("""
        steps:
          - {exec: [cat, sub/here.txt], expect: {equals: found}}
          - {exec: "sh -c 'echo out; echo err >&2; exit 3'"}
          - {exec: "sh -c 'exit 3'", expect: [{is_error: true}, {path: result.exit_code, equals: 3}]}
          - {exec: cat, expect: {equals: ""}}
    """)
    assert statuses(result) == ["passed", "failed", "passed", "passed"]
    assert result.steps[1].reply.result == {"exit_code": 3, "stdout": "out\n", "stderr": "err\n"}


@posix
def test_a_program_that_hangs_shows_what_it_last_said():
    hung = step("{exec: [sh, -c, 'echo waiting for a lock >&2; sleep 100'], deadline: 1s, expect: {is_error: true}}")
    assert (hung.status, list(hung.activity.stderr)) == ("error", ["waiting for a lock"])


def test_a_whole_command_line_in_one_variable_is_explained():
    missing = step("{exec: '{{line}}'}", variables={"line": "ls -l"})
    assert (missing.status, missing.message) == ("error", "command not found: ls -l")
    assert "one argument" in missing.hint


@pytest.mark.parametrize(
    ("command", "operator"),
    [
        ("true && false", "&&"),
        ("cat a | wc", "|"),
        ("cd a; ls", ";"),
        ("ls 2>&1", "2>"),
        ("sh -c 'a && b' \"c | d\" \\; x>=1 a|b", None),
        (["echo", "&&"], None),
    ],
)
def test_what_only_a_shell_would_understand_is_warned_of(command, operator):
    found = [problem.message.split("'")[1] for problem in problems(f"steps: [{json.dumps({'exec': command})}]")]
    assert found == ([operator] if operator else [])


def test_polling_backs_off_until_its_condition_holds():
    events = []
    result = run(
        """
        steps:
          - {tool: count, args: {key: a}, retry: {until: output.n == 4, retries: 9, delay: 1ms, backoff: 2, max_delay: 3ms}}
          - {tool: count, args: {key: b}, retry: {until: output.n == 4, retries: 1, delay: 0s}}
          - {tool: count, args: {key: c}, retry: {until: output.n == 2, delay: 0s}, expect: {path: $.n, equals: 3}}
        """,
        listener=events.append,
    )
    assert [(step.status, step.timing.attempts) for step in result.steps] == [
        ("passed", 4),
        ("failed", 2),
        ("failed", 2),
    ]
    assert result.steps[1].message == "after 2 attempts, 'output.n == 4' is still false"
    assert [event.delay for event in events if hasattr(event, "delay")][:3] == [0.001, 0.002, 0.003]


def test_a_lost_answer_was_delivered_and_never_counts_as_an_error_from_the_server():
    result = run("""
        steps:
          - {tool: count, fault: lose_response, expect: {is_error: true}}
          - {tool: count, fault: lose_response, retry: {retries: 1, delay: 0s}}
    """)
    assert (statuses(result), result.steps[1].reply.output) == (["error", "passed"], {"n": 3})


def test_a_disconnect_restarts_a_program_but_a_remote_server_remembers(http_server):
    text = "{tool: count, fault: disconnect, retry: {retries: 1, delay: 0s}}"
    local, remote = step(text), step(text, {"url": http_server()})
    assert (local.reply.output, remote.reply.output) == ({"n": 1}, {"n": 2})
    assert "started again" in warned(local)[0]
