"""Collections against servers that others wrote: passing, and failing when they should."""

import sys

import pytest
from support import (
    SERVERS,
    WORKBENCH,
    assert_passed,
    collection,
    node_server,
    run,
    serving,
    statuses,
    stdio,
    warned,
    workbench,
)

pytestmark = pytest.mark.slow

EVERYTHING = """
    steps:
      - {tool: echo, args: {message: héllo}, expect: {equals: "Echo: héllo"}}
      - {tool: get-sum, args: {a: 2, b: 3}, expect: {contains: "5"}}
      - {tool: get-structured-content, args: {location: Chicago}, expect: {path: $.temperature, type: number}}
      - {tool: get-tiny-image, expect: {path: "result.content[*].type", contains: image}}
      - {tool: trigger-long-running-operation, args: {duration: 0.2, steps: 2}, expect: {path: progress, length: {gte: 1}}}
      - {tool: trigger-sampling-request, args: {prompt: hi}, answers: {sampling: Scripted.}, expect: {contains: Scripted.}}
      - {tool: trigger-elicitation-request, answers: {elicitation: {content: {name: Ada}}}, expect: {contains: Ada}}
      - {tool: get-roots-list, expect: {contains: "file://"}}
      - {list: resources, capture: {uri: "$[0].uri"}}
      - {resource: "{{uri}}", expect: {path: text, length: {gt: 0}}}
      - {prompt: args-prompt, args: {city: Oslo}, expect: {contains: Oslo}}
      - request: completion/complete
        params: {ref: {type: ref/prompt, name: completable-prompt}, argument: {name: department, value: E}}
        expect: {path: $.completion.values, contains: Engineering}
      - {tool: get-sum, args: {a: x}, expect: {is_error: true}}
      - {tool: echo, args: {message: one}, expect: {contains: two}}
"""


def assert_only_the_last_step_fails(result):
    assert [(step.name, step.message) for step in result.steps[:-1] if step.status != "passed"] == []
    assert (statuses(result)[-1], result.exit_code) == ("failed", 1)
    assert [warning for step in result.steps for warning in warned(step) if "violation" in warning] == []


def test_everything_over_stdio():
    assert_only_the_last_step_fails(run(EVERYTHING, stdio(node_server("everything"), roots=["."])))


@pytest.mark.parametrize(("mode", "path", "transport"), [("streamableHttp", "/mcp", "http"), ("sse", "/sse", "sse")])
def test_everything_over_http(mode, path, transport):
    node, *arguments = node_server("everything", mode)
    with serving([node, "--require", SERVERS / "node" / "loopback.cjs", *arguments]) as url:
        result = run(EVERYTHING, {"url": url + path, "roots": ["."]})
    assert_only_the_last_step_fails(result)
    assert result.servers[0].transport == transport


def test_everything_runs_a_required_task_to_its_result():
    text = "steps: [{tool: simulate-research-query, args: {topic: tides}, expect: {contains: tides}}]"
    assert_passed(run(text, stdio(node_server("everything")), strict=True))


@pytest.mark.parametrize("revision", ["2025-06-18", "2025-03-26", "2024-11-05"])
def test_everything_in_older_revisions(revision):
    server = stdio(node_server("everything"), protocol=revision)
    result = run("steps: [{tool: echo, args: {message: x}}]", server, strict=True)
    assert_passed(result)
    assert result.servers[0].protocol == revision


def test_memory():
    text = """
        steps:
          - tool: create_entities
            args: {entities: [{name: Ada, entityType: person, observations: [wrote programs]}]}
            capture: {who: "$.entities[0].name"}
          - {tool: search_nodes, args: {query: "{{who}}"}, expect: {path: "$.entities[0].observations", contains: wrote programs}}
          - {tool: delete_entities, args: {entityNames: ["{{who}}"]}}
          - {tool: read_graph, expect: {path: $.entities, length: 1}}
    """
    assert_only_the_last_step_fails(
        run(text, stdio(node_server("memory"), env={"MEMORY_FILE_PATH": "{{$tmp}}/memory.jsonl"}))
    )


def test_filesystem():
    text = """
        steps:
          - {tool: write_file, args: {path: "{{$tmp}}/a b.txt", content: hello}}
          - {tool: read_text_file, args: {path: "{{$tmp}}/a b.txt"}, expect: {equals: hello}}
          - {tool: read_text_file, args: {path: "{{$dir}}/test.yaml"}, expect: [{is_error: true}, {contains: Access denied}]}
          - {tool: read_text_file, args: {path: "{{$tmp}}/missing.txt"}}
    """
    assert_only_the_last_step_fails(run(text, stdio(node_server("filesystem", "{{$tmp}}"))))


def test_time_through_the_command():
    text = """
        steps:
          - tool: convert_time
            args: {source_timezone: UTC, time: 12:30, target_timezone: Asia/Tokyo}
            expect: {path: $.target.datetime, contains: "%s"}
    """
    server = stdio([sys.executable, "-m", "mcp_server_time"])
    passed = workbench("run", "--headless", "--strict", collection(text % "T21:30", server))
    assert (passed.returncode, "2026-07-28" in passed.stdout) == (0, True)
    assert workbench("run", "--headless", collection(text % "T20:30", server)).returncode == 1


@pytest.mark.parametrize("protocol", ["2026-07-28", "2025-03-26"])
def test_the_demo_over_http(protocol):
    text = """
        steps:
          - {tool: count_words, args: {seconds: 0}, expect: {path: progress, length: 5}}
          - {resource: "notes://note/1", expect: {contains: Welcome}}
          - {resource: "notes://note/9", expect: {is_error: true}}
          - {prompt: review_note, args: {id: 2}, expect: {contains: First steps}}
          - {tool: count_words, args: {seconds: 60}, timeout: 200ms, ignore_errors: true}
          - {tool: clear_notes, answers: {elicitation: {content: {confirm: true}}}, expect: {equals: {deleted: 2}}}
    """
    with serving([WORKBENCH, "demo", "--http", "0"]) as url:
        assert statuses(run(text, url, protocol=protocol, strict=True)) == ["passed"] * 4 + ["error", "passed"]
