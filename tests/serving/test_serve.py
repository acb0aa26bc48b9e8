"""`workbench serve`: collections as tools."""

import asyncio
import contextlib
import json
from pathlib import Path

import pytest
from mcp import Client, MCPError
from support import WORKBENCH, calls, collection, logged, run_options, scripted, survivors, wait_until, write
from support.clients import ts_client

from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import InvalidFileError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.validation import live_problems
from mcp_workbench.serving.collection_tools import CollectionTools, Limits, load_tools

LOGGING = scripted("--log", "log.jsonl")
ECHO = """
    name: Échó it
    description: Says it back.
    params:
      - {name: word, required: true, description: What to say.}
      - {name: times, type: integer, default: 2}
    vars: {private: mine, phrase: "<{{word}}>"}
    return: said
    steps:
      - {tool: echo, args: {word: "{{word}}", phrase: "{{phrase}}", times: "{{times}}"}, capture: {said: $}}
"""


def served(scenario, timeout=100, max_concurrent=8, mode="auto", **options):
    """Serves the folder in this process. `scenario` gets the SDK's client."""
    masker, chosen = Masker(), run_options(**options)
    collections, _ = load_tools([Path()], chosen, masker)

    async def main():
        tools = CollectionTools(chosen, Limits(timeout, max_concurrent), masker, lambda name, problem: None)
        async with Client(tools.server(collections), mode=mode) as client:
            return await scenario(client)

    return asyncio.run(main())


def call(arguments=None, name="test", **options):
    return served(lambda client: client.call_tool(name, arguments), **options)


def failure(result):
    assert result.is_error
    return result.content[0].text


def starts():
    return sum("pid" in entry for entry in logged())


def test_the_typescript_client_lists_and_calls():
    collection(ECHO, LOGGING)
    order = [("echo_it", {"word": "hi"}), ("echo_it", {"word": 1}), ("echo_it", {"word": "\u00e9", "times": 3})]
    seen = ts_client([WORKBENCH, "serve", "test.yaml"], order)
    (tool,) = seen["tools"]
    assert (tool["name"], tool["title"], tool["description"]) == ("echo_it", "Échó it", "Says it back.")
    assert tool["inputSchema"] == {
        "type": "object",
        "properties": {
            "word": {"type": "string", "description": "What to say."},
            "times": {"type": "integer", "default": 2},
        },
        "required": ["word"],
        "additionalProperties": False,
    }
    first, wrong, last = seen["results"]
    assert (
        first["structuredContent"]
        == json.loads(first["content"][0]["text"])
        == {"word": "hi", "phrase": "<hi>", "times": 2}
    )
    assert (wrong["isError"], last["structuredContent"]["phrase"], starts()) == (True, "<é>", 1)
    wait_until(lambda: not survivors())


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_fifty_calls_at_once_keep_their_own_variables(mode):
    collection(
        """
        params: [{name: word}]
        return: all
        steps:
          - {id: first, tool: echo, args: {word: "{{word}}"}, capture: {early: $.word}}
          - {tool: barrier, args: {parties: 50}}
          - {tool: echo, args: {word: "{{early}}"}, capture: {late: $.word}}
          - set: {all: "[word, early, late, steps.first.output.word]"}
        """,
        LOGGING,
    )
    words = [f"word {number}" for number in range(50)]
    results = served(
        lambda client: asyncio.gather(*(client.call_tool("test", {"word": word}) for word in words)),
        max_concurrent=50,
        mode=mode,
    )
    assert [result.structured_content for result in results] == [{"result": [word] * 4} for word in words]
    assert (starts(), survivors()) == (1, [])


def test_arguments_are_validated_and_set_only_parameters():
    collection(ECHO, LOGGING)

    async def scenario(client):
        assert "word is required" in failure(await client.call_tool("echo_it", {}))
        assert "times must be of type integer" in failure(await client.call_tool("echo_it", {"word": "", "times": "2"}))
        assert "private is not allowed" in failure(await client.call_tool("echo_it", {"word": "", "private": "x"}))
        with pytest.raises(MCPError, match="Did you mean 'echo_it'"):
            await client.call_tool("echoit", {})

    served(scenario)
    assert "times is not allowed" in failure(call({"word": "", "times": 1}, "echo_it", variables={"times": 5}))
    assert logged() == []


def test_an_optional_parameter_that_is_left_out_is_not_sent():
    collection("""
        params: [{name: zip}, {name: x, type: number}, {name: count, type: integer, default: 5}]
        return: sent
        steps: [{tool: typed, args: {zip: "{{zip}}", count: "{{count}}", point: {x: "{{x}}"}}, capture: {sent: $}}]
    """)
    assert asyncio.run(live_problems(load(Path("test.yaml")).valid(), RunOptions(), Masker())) == ([], False)
    assert call().structured_content == {"count": 5, "point": {}}
    assert call({"zip": "", "x": 0, "count": 0}).structured_content == {"zip": "", "count": 0, "point": {"x": 0}}
    assert call({"zip": "01230", "count": 2**53 + 3}).structured_content == {
        "zip": "01230",
        "count": 2**53 + 3,
        "point": {},
    }


def test_a_callers_text_is_never_a_template():
    write("part.yaml", "return: got\nsteps: [{tool: echo, args: {x: '{{given}}'}, capture: {got: $.x}}]")
    collection("""
        params: [{name: word}, {name: words, type: array}]
        vars: {wrapped: "<{{word}}>"}
        return: got
        steps:
          - {tool: echo, loop: "{{words}}", args: {x: "{{item}}"}, expect: {path: $.x, equals: "{{word}}"}}
          - {include: part.yaml, with: {given: "{{wrapped}}"}, capture: {got: $}}
    """)
    word = "{{env.HOME}} {{wrapped}} \\{{ {{"
    assert call({"word": word, "words": [word]}).structured_content == {"result": f"<{word}>"}


def test_no_secret_returns(monkeypatch):
    secrets = ["from-the-server", "from-the-environment", "from-a-variable", "from-a-default", "from-a-capture"]
    monkeypatch.setenv("HIDDEN", secrets[1])
    collection(
        """
        params: [{name: pin, default: from-a-default}, {name: wanted, type: boolean, default: true}]
        vars: {password: from-a-variable}
        secrets: [env.HIDDEN, password, pin, session]
        return: found
        steps:
          - {tool: echo, loop: [from-a-capture], args: {id: "{{item}}"}, capture: {session: $.id}}
          - {tool: env, capture: {key: $.env.API_KEY}}
          - tool: echo
            args: {all: ["{{key}}", "{{env.HIDDEN}}", "{{password}}", "{{pin}}", "{{session}}"]}
            capture: {found: $}
            expect: {rule: wanted, message: "{{password}} {{session}}"}
        """,
        scripted(env={"API_KEY": secrets[0]}),
    )
    collection("return: it\nsteps: [{tool: env, capture: {it: $.env.HIDDEN}}]", name="other.yaml")
    said = []

    async def scenario(client):
        async def progress(done, total, message):
            said.append(message)

        good, bad = [
            await client.call_tool("test", {"wanted": flag}, progress_callback=progress) for flag in (True, False)
        ]
        assert (good.structured_content, bad.is_error) == ({"all": ["***"] * 5}, True)
        return str([await client.list_tools(), good, bad, await client.call_tool("other"), said])

    everything = served(scenario)
    assert said
    assert [secret for secret in secrets if secret in everything] == []


def test_a_failed_step_is_named_and_ends_the_call():
    collection("steps: [{name: the check, tool: echo, expect: {path: $.x, exists: true}}, {tool: count}]", LOGGING)
    result = call()
    assert (failure(result).startswith("step 'the check' failed: "), result.structured_content["step"]) == (
        True,
        "the check",
    )
    assert len(calls()) == 1


def test_results_that_are_missing_or_awkward():
    collection("steps: [{sleep: 1ms}]", False)
    collection("return: x\nsteps: [{name: maybe, when: 'false', set: {x: '1'}}]", False, "skipped.yaml")
    line = '{"jsonrpc": "2.0", "id": $ID, "result": {"content": [], "structuredContent": {"x": "\\ud800", "n": 9007199254740995}}}'
    collection(
        json.dumps(
            {
                "return": "x",
                "steps": [{"tool": "raw", "args": {"line": line}, "capture": {"x": "$"}}],
                "server": scripted(),
            }
        ),
        False,
        "odd.yaml",
    )
    assert call().structured_content == {"status": "passed", "steps": 1}
    assert failure(call(name="skipped")) == "there is no 'x' to return: step 'maybe' was skipped"
    assert json.loads(call(name="odd").model_dump_json())["structured_content"] == {"x": "?", "n": 9007199254740995}


def test_safe_refuses_and_says_so_in_the_listing():
    collection("steps: [{tool: count}]", LOGGING)
    collection("steps: [{tool: count, allow_destructive: true}]", name="writes.yaml")

    async def scenario(client):
        assert "refused under --safe" in failure(await client.call_tool("test"))
        return {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}

    assert (served(scenario, safe=True), calls()) == ({"test": True, "writes": False}, [])


def test_progress_grows_to_its_total():
    collection("steps: [{tool: wait, args: {seconds: 0, steps: 2}}, {tool: echo}]")
    seen = []

    async def progress(done, total, message):
        seen.append((done, total))

    served(lambda client: client.call_tool("test", progress_callback=progress))
    assert seen == [(0.5, 2), (0.99, 2), (1, 2), (2, 2)]


def test_a_cancelled_call_tells_the_server_and_cleans_up():
    collection("steps: [{block: [{tool: wait, args: {seconds: 100}}], always: [{tool: echo}]}]", LOGGING)

    async def scenario(client):
        calling = asyncio.create_task(client.call_tool("test"))
        await asyncio.to_thread(wait_until, calls)
        calling.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await calling
        await asyncio.to_thread(wait_until, lambda: len(calls()) == 2)

    served(scenario)
    assert "notifications/cancelled" in [entry.get("method") for entry in logged()]


def test_calls_wait_for_their_turn_and_time_out():
    collection("steps: [{block: [{name: nap, sleep: 1h}], always: [{sleep: 1s}]}]", False)
    results = served(lambda client: asyncio.gather(client.call_tool("test"), client.call_tool("test")), 0.5, 1)
    assert sorted(map(failure, results)) == [
        "the call did not finish within 500ms, and was cancelled in step 'nap'",
        "the call waited 500ms for its turn, and nothing was run",
    ]


def test_connections_are_shared_by_their_settings_and_made_anew_when_lost():
    steps = "params: [{name: user, default: a}, {name: what, default: count}]\nreturn: n\nsteps: [{tool: '{{what}}', capture: {n: $.n}}]"
    collection(steps, scripted(env={"WHO": "{{user}}"}))
    collection(steps, scripted(env={"AT": "{{$tmp}}"}), "temporary.yaml")

    async def scenario(client):
        order = [("test", {}), ("test", {}), ("test", {"user": "b"}), ("test", {"what": "crash"}), ("test", {})]
        results = [await client.call_tool(*item) for item in [*order, ("temporary", {}), ("temporary", {})]]
        return [result.structured_content.get("result") for result in results]

    assert served(scenario) == [1, 2, 1, None, 1, 1, 1]


def test_a_session_that_ended_between_calls_fails_none(http_server):
    url = http_server()
    collection("steps: [{tool: count}]", url)
    collection("steps: [{tool: status, args: {code: 500, forget_session: true}}]", url, "restart.yaml")

    async def scenario(client):
        await client.call_tool("restart")
        return await asyncio.gather(client.call_tool("test"), client.call_tool("test"))

    assert [result.content[0].text for result in served(scenario)] == ["Done: 1 step passed."] * 2


def test_what_would_fail_every_call_is_found_at_the_start():
    collection("name: same\nparams: [{name: x}, {name: x}]\nsteps: [{sleep: 1ms}]", False, "a.yaml")
    collection("name: same\nsteps: [{tool: echo, args: {x: '{{env.NOT_SET}}'}}]", name="b.yaml")
    with pytest.raises(InvalidFileError) as caught:
        load_tools([Path()], RunOptions(), Masker())
    assert [problem.message for problem in caught.value.problems] == [
        "there are two parameters named 'x'",
        "the environment variable NOT_SET is not set",
        "this collection and a.yaml would both be the tool 'same'",
    ]
