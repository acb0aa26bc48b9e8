"""A token is planted by each route that it can take, and every output, file and log is searched for pieces of it."""

import json
import logging
import os
import random
import string
from pathlib import Path

import pytest
from support import collection, scripted, workbench, write

import mcp_workbench.api
from mcp_workbench.core.secrets import Masker, is_credential_name
from mcp_workbench.core.text import clip

PIECE = 8


def some_token(chance):
    letters = string.ascii_letters + string.digits + chance.choice(["", "-_.", "+/="])
    return "t7" + "".join(chance.choices(letters, k=chance.randint(20, 70))) + "9z"


def pieces_in(text, token):
    return [token[at : at + PIECE] for at in range(len(token) - PIECE + 1) if token[at : at + PIECE] in text]


def echo(value, more=""):
    """The server shows it in every way that it can, and a snapshot and a failed check show it again."""
    arguments = f'{{v: "{value}", stderr: "saw {value}", log: "{"so " * 60}{value}"}}'
    return f"{{tool: echo, args: {arguments}, snapshot: true{more}}}, {{tool: echo, args: {arguments}, {FAILS}}}"


FAILS = "expect: {equals: nope}"
LOGIN = "{id: login, tool: echo, args: {v: '{{env.A}}'}, snapshot: true}"
GIVEN = "{tool: reply, args: {text: '{{env.A}}'}, snapshot: true"

ROUTES = {
    "variable": (f"steps: [{echo('{{tok}}')}]", ["-e", "tok=<A>"]),
    "environment": (f"steps: [{echo('{{env.SECRETKEY}}')}]", []),
    "capture": (f"steps: [{echo('{{env.A}}')}, {GIVEN}, capture: {{tok: $}}}}]", []),
    "url": (f"steps: [{echo('{{env.A}}')}]", []),
    "header": (f"steps: [{{tool: env, {FAILS}}}]", ["-H", "X-Api-Key: <A>"]),
    "loop item": (
        f"steps: [{{tool: count, loop: [{{user: somebody, t: '{{{{env.A}}}}'}}], snapshot: true}}, {GIVEN}, capture: {{tok: $}}}}]",
        [],
    ),
    "data row": (f"steps: [{echo('{{tok}}')}]", ["--data", "rows.csv"]),
    "lost answer": (f"steps: [{GIVEN}, capture: {{tok: $}}, fault: lose_response}}]", []),
    "lost answer, sent again": (
        "steps: [{id: login, ISSUE, fault: lose_response, retry: {retries: 1, delay: 0}}, "
        "{set: {tok: steps.login.output.token}}]",
        [],
    ),
    "attempt that is repeated": (
        "steps: [{ISSUE, retry: {retries: 1, delay: 0, until: output.left == 0}, capture: {tok: $.token}}]",
        [],
    ),
    "answer that comes too late": (
        "steps: [{tool: count, args: {tokens: tokens.txt, after: 0.3}, timeout: 50ms, capture: {tok: $.token}}, {sleep: 600ms}]",
        [],
    ),
    "set left out": (
        f"steps: [{LOGIN}, {{set: {{all: steps.login.output}}}}, {{set: {{tok: all.v}}}}]",
        ["-k", "login"],
    ),
    "from left out": (f"steps: [{LOGIN}, {{from: login, capture: {{tok: $.v}}}}]", ["-k", "login"]),
    "set skipped in a loop": (
        "steps: [{loop: [1, 2], block: [{id: login, ISSUE}, {set: {tok: steps.login.output.token}, when: 'false'}]}]",
        [],
    ),
    "fixture": (f"before_all: [{GIVEN}, capture: {{tok: $}}}}]\ntests: [{{name: t, steps: [{echo('{{tok}}')}]}}]", []),
    "test left out": (
        f"before_all: [{LOGIN}]\ntests: [{{name: one, steps: [{{tool: count}}]}}, "
        "{name: two, steps: [{set: {tok: steps.login.output.v}}]}]",
        ["-k", "one"],
    ),
    "every test's own": (
        "before_each: [{id: login, ISSUE}, {set: {tok: steps.login.output.token}}]\n"
        f"tests: [{{name: 't {{{{item}}}}', loop: [1, 2], steps: [{echo('{{tok}}')}]}}]",
        [],
    ),
    "test that is tried again": (
        f"tests: [{{name: t, steps: [{{id: login, ISSUE}}, {{set: {{tok: steps.login.output.token}}}}, {echo('{{tok}}')}]}}]",
        ["--retries", "1"],
    ),
    "test's variable": (f"tests: [{{name: t, vars: {{tok: '{{{{env.A}}}}'}}, steps: [{echo('{{tok}}')}]}}]", []),
    "test's loop item": (
        "tests: [{name: 'as {{item}}', loop: ['{{env.A}}'], steps: [{tool: count, snapshot: true}, {set: {tok: item}}]}]",
        [],
    ),
}


def plant(route, http_server, monkeypatch):
    chance = random.Random(route)
    tokens = first, second = some_token(chance), some_token(chance)
    text, flags = ROUTES[route]
    text = text.replace("ISSUE", "tool: count, args: {tokens: tokens.txt}")
    monkeypatch.setenv("SECRETKEY" if route == "environment" else "A", first)
    write("rows.csv", f"tok\n{first}\n{second}\n")
    write("tokens.txt", f"{first}\n{second}\n")
    server = scripted()
    if route in ("url", "header"):
        server = {"url": http_server() + ("?api_key={{env.A}}" if route == "url" else "")}
    collection(f"secrets: [tok]\n{text}" if "tok" in text.replace("token", "") else text, server)
    return tokens, [flag.replace("<A>", first) for flag in flags]


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_no_output_or_file_holds_a_piece_of_the_token(route, http_server, monkeypatch):
    tokens, flags = plant(route, http_server, monkeypatch)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    result = workbench("run", "test.yaml", "-v", "-r", "-u", "--trace", "-R", "out", *flags)
    assert result.returncode in (0, 1), result.all
    assert "***" in result.all
    files = [*Path("out").iterdir(), *Path(os.environ["WORKBENCH_HOME"]).rglob("*.json"), *Path().glob("*.snap.json")]
    outputs = {"console": result.all, **{str(file): file.read_text() for file in [*files, Path("summary.md")]}}
    assert [name for name, text in outputs.items() for token in tokens if pieces_in(text, token)] == []


@pytest.mark.parametrize("route", ["url", "header", "capture", "lost answer"])
def test_no_library_logs_a_piece_of_it(route, http_server, monkeypatch, caplog):
    (token, _), _ = plant(route, http_server, monkeypatch)
    if route == "header":
        collection("steps: [{tool: env}]", {"url": http_server(), "headers": {"X-Api-Key": "{{env.A}}"}})
    elif route != "url":
        collection(f"secrets: [tok]\n{ROUTES[route][0]}", {"url": http_server(style="stream")})
    with caplog.at_level(logging.DEBUG):
        mcp_workbench.api.run("test.yaml")
    assert "HTTP Request: POST" in caplog.text
    assert pieces_in(caplog.text, token) == []


@pytest.mark.parametrize(
    "name", ["SECRETKEY", "PRIVATEKEY", "ACCESSKEY", "AWS_SECRETACCESSKEY", "signingkey", "DBPASS"]
)
def test_a_name_without_separators_is_a_credentials_too(name):
    assert is_credential_name(name)


@pytest.mark.parametrize("name", ["MONKEY", "HOTKEY", "PUBLICKEY", "BYPASS", "PRIVATEKEY_FILE"])
def test_but_not_any_that_ends_alike(name):
    assert not is_credential_name(name)


def test_each_of_very_many_secrets_is_masked_in_any_spelling_and_however_it_is_cut():
    chance, masker = random.Random(5), Masker()
    tokens = [chance.choice(["", "ghp_", 'é"']) + some_token(chance) for _ in range(300)]
    masker.add([*tokens, "日本語の秘密", 4321, "ab"])
    for token in tokens:
        for shown in (token, json.dumps(token), clip(f"it is {token}", chance.randint(16, 30))):
            assert pieces_in(masker.text(f"<{shown}>"), token) == []
    assert masker.text("日本語の秘密 4321 ab about 432 t7…") == "*** *** *** about 432 t7…"


def test_secrets_that_overlap_leave_no_piece_of_either():
    masker = Masker()
    masker.add(["first-and-shared", "shared-and-second"])
    assert masker.text("<first-and-shared-and-second>") == "<***>"
