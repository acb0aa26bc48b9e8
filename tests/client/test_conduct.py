"""The rules that span messages, error codes and content: each broken server is reported, and its mended twin is not."""

import base64
import contextlib
import json

import pytest
from servers.bending import CACHEABLE, MODERN, Bending, bending, log, text
from support import collection, scripted, scripted_line, workbench, write

from mcp_workbench.client.protocol.questions import question_faults
from mcp_workbench.client.protocol.unhandled import reads_as_failure

LEGACY = "2025-11-25"
META = "io.modelcontextprotocol/"
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
VIOLATION = "protocol-violation"


def replying(**result):
    return {"tool": "reply", "args": {"result": {"resultType": "complete", **result}}}


def saying(words, **more):
    """The words are hidden from the request, since an echo is no fault."""
    reply = {"jsonrpc": "2.0", "id": "$ID", "result": {"resultType": "complete", **text(words), **more}}
    line = json.dumps(reply).replace('"$ID"', "$ID")
    return {"tool": "raw", "args": {"base64": base64.b64encode(line.encode()).decode()}}


def media(data, label, kind="image"):
    return replying(content=[{"type": kind, "data": base64.b64encode(data).decode(), "mimeType": label}])


def blob(data, label):
    resource = {"uri": "a://b", "blob": base64.b64encode(data).decode(), "mimeType": label}
    return replying(content=[{"type": "resource", "resource": resource}])


def link(uri):
    return replying(content=[{"type": "resource_link", "uri": uri, "name": "n"}])


def failing(code, **more):
    return {"tool": "reply", "args": {"error": {"code": code, "message": "no", **more}}, "expect": {"is_error": True}}


REPLY = {"id": "$ID", "result": {"resultType": "complete", "content": []}}


def writing(*messages, **keys):
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    args = {"how": "write", "text": lines.replace('"$ID"', "$ID"), "then": "listen"}
    return {"tool": "abuse", "args": args, **keys}


def notice(name, **params):
    return {"method": f"notifications/{name}", "params": params}


def progress(token="$ID"):
    return notice("progress", progressToken=token, progress=1)


def warnings_of(steps, server, *flags):
    """The exit code, and each step's warnings."""
    collection(f"steps: {json.dumps(steps)}", server)
    done = workbench("run", "test.yaml", "-o", "json", *flags)
    (run,) = json.loads(done.stdout)["runs"]
    return done.returncode, [
        [(each["code"], each["message"]) for each in step.get("problems", [])] for step in run["steps"]
    ]


ROOTS = {"method": "roots/list"}
UPDATED = notice("resources/updated", uri="a://b")
# The broken step, its mended twin, the warning's code and its words.
CONTENT = [
    (
        saying("KeyError: 'id'"),
        saying("KeyError: 'id'", isError=True) | {"allow_error": "any"},
        "hidden-error",
        "KeyError",
    ),
    (saying("Error: no such file"), {"tool": "reply", "args": {"text": "Error: echoed"}}, "hidden-error", "isError"),
    (
        media(PNG, "image/jpeg"),
        media(PNG, "image/png"),
        "wrong-media-type",
        "is image/jpeg, but the bytes are image/png",
    ),
    (media(base64.b64encode(PNG), "image/png"), media(b"\xff\xd8\xff\xe0", "image/jpg"), "wrong-media-type", "twice"),
    (
        saying("Error: failed"),
        saying("", content=[{"type": "text", "text": "Error: a sample", "annotations": {"priority": 1}}]),
        "hidden-error",
        "isError",
    ),
    (media(b"", "image/png"), media(b"anything", "image/avif"), "wrong-media-type", "there are no bytes"),
    (media(PNG, "png"), media(b"<?xml ?><svg/>", "image/svg+xml"), "wrong-media-type", "is no type of image: png"),
    (media(b"ID3", "audio/wav", "audio"), media(b"ID3", "audio/mp3", "audio"), "wrong-media-type", "are audio/mpeg"),
    (blob(b"<html>", "application/pdf"), blob(PNG, "application/octet-stream"), "wrong-media-type", "an HTML page"),
    (
        replying(content=[], structuredContent={"n": 0}),
        replying(content=[], structuredContent={"result": None}),
        "empty-content",
        "is empty",
    ),
    (saying("cafÃ©"), saying("café, “IRMÃ”, âge, 中文 😀"), "broken-text", "read as Latin-1"),
    (saying("cut \ud83d"), saying("whole 😀"), "broken-text", "surrogate pair"),
    (saying("caf\ufffd"), saying("café"), "broken-text", "U+FFFD"),
    (saying("\x1b[31mred"), saying("[31m"), "broken-text", "escape codes"),
    (saying("Got [object Object]"), saying("x" * 300 + "[object Object]"), "broken-text", "not serialised"),
    (saying("a\0b"), {"tool": "reply", "args": {"text": "a\0b"}}, "broken-text", "NUL"),
]
BOTH = [
    (failing(-32500), failing(-32000), VIOLATION, "-32500 is reserved by JSON-RPC"),
    (writing(REPLY, progress()), writing(progress(), REPLY), VIOLATION, "progress must stop with the result"),
    (
        writing(progress("mine"), REPLY),
        writing(progress("mine"), REPLY, meta={"progressToken": "mine"}),
        VIOLATION,
        'must be one that a request gave, but is "mine"',
    ),
    (link("notes/a.txt"), link("file:///notes/a.txt"), VIOLATION, "uri must be a URI"),
    (link("file:///my notes"), link("file:///my%20notes"), VIOLATION, "uri must be a URI"),
    (writing({**notice("x"), "result": {}}, REPLY), writing(notice("x"), REPLY), VIOLATION, "beside a method"),
]
PAIRS = {
    LEGACY: [
        *CONTENT,
        *BOTH,
        (failing(-32042), failing(-32002), VIOLATION, "error.data is missing"),
        (
            writing({**ROOTS, "id": 1}, REPLY),
            writing({"method": "ping", "id": 2}, REPLY),
            VIOLATION,
            "capability roots",
        ),
        (writing({"method": "ping", "id": 2}, REPLY), writing({"method": "ping", "id": 3}, REPLY), VIOLATION, "be new"),
        (writing({"method": "ping"}, REPLY), writing(UPDATED, REPLY), VIOLATION, "id is missing"),
    ],
    MODERN: [
        *BOTH,
        (failing(-32002), failing(-32602), VIOLATION, "a missing resource is now -32602"),
        (failing(-32042), failing(-32001), VIOLATION, "-32042 belongs to earlier revisions"),
        (failing(-32050), failing(42), VIOLATION, "-32050 is reserved by MCP"),
        (failing(-32021), failing(-32021, data={"requiredCapabilities": {}}), VIOLATION, "error.data is missing"),
        (writing(log("a"), REPLY, meta={f"{META}logLevel": None}), writing(log("a"), REPLY), VIOLATION, "logLevel"),
        (writing(REPLY, log("a")), writing(REPLY), VIOLATION, "no request that is under way has a logLevel"),
        (
            writing(log("a"), REPLY, meta={f"{META}logLevel": "error"}),
            writing(log("a"), REPLY, meta={f"{META}logLevel": "info"}),
            VIOLATION,
            'must be at least the logLevel "error"',
        ),
        (writing(notice("tools/list_changed"), REPLY), writing(REPLY), VIOLATION, "must have the subscriptionId"),
        (writing(UPDATED, REPLY), writing(REPLY), VIOLATION, "must have the subscriptionId"),
        (writing(notice("cancelled", requestId="$ID"), REPLY), writing(REPLY), VIOLATION, "must name a subscription"),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("revision", PAIRS)
def test_a_broken_answer_warns_and_fails_under_strict_and_its_twin_is_quiet(revision):
    server = scripted("--revision", revision, "--capabilities", '{"logging": {}}')
    steps = [step for broken, mended, *_ in PAIRS[revision] for step in (broken, mended)]
    exit_code, found = warnings_of(steps, server)
    assert exit_code == 0
    assert found[1::2] == [[]] * len(PAIRS[revision])
    for (*_, code, words), warnings in zip(PAIRS[revision], found[::2], strict=True):
        assert [(given, words in message) for given, message in warnings] == [(code, True)], warnings
    assert warnings_of(steps[:1], server, "--strict")[0] == 1


def test_a_flaw_in_content_can_be_allowed_by_its_code_and_reaches_call():
    assert warnings_of([saying("TypeError: x") | {"allow_warnings": "hidden-error"}], scripted(), "--strict") == (
        0,
        [[]],
    )
    done = workbench("call", scripted_line(), "raw", f"base64={saying('TypeError: x')['args']['base64']}")
    assert done.returncode == 0
    assert "reads as a failure, but isError is not set" in done.stderr


@pytest.mark.slow
def test_a_listed_uri_that_is_none_warns_and_does_not_fail_a_plain_audit():
    lists = {
        "tools": [],
        "resources": [{"uri": "a.txt", "name": "a"}],
        "resourceTemplates": [{"uriTemplate": "a://{b", "name": "b"}],
    }
    flags = "--lists", write("lists.json", json.dumps(lists))
    _, ([(_, uri)], [(_, template)]) = warnings_of([{"list": "resources"}, {"list": "templates"}], scripted(*flags))
    assert 'resources[0].uri must be a URI, but is "a.txt"' in uri
    assert "uriTemplate must be a URI template" in template
    audited = workbench("audit", scripted_line(*flags))
    assert audited.returncode == 0
    assert "must be a URI" in audited.stdout


class Modern(Bending):
    revision = MODERN
    capabilities = (("tools", {"listChanged": True}), ("logging", {}))
    is_mended = False


class Paging(Modern):
    steps, words = [{"list": "tools"}], 'cacheScope must be the same on every page, but is "public" after "private"'

    def tools_list(self, params):
        if "cursor" not in params:
            return {**super().tools_list(params), "nextCursor": "2"}
        return {"tools": [], **CACHEABLE, **({} if self.is_mended else {"cacheScope": "public"})}


class SamplingWithTools(Modern):
    steps, words = [{"tool": "t", "answers": {"sampling": "hi"}}], "needs the capability sampling.tools"

    def tools_call(self, params):
        if "inputResponses" in params:
            return text("ok")
        asked = {"messages": [], "maxTokens": 1, **({} if self.is_mended else {"tools": []})}
        question = {"method": "sampling/createMessage", "params": asked}
        return {"resultType": "input_required", "inputRequests": {"q": question}}


class LoggingAlways(Modern):
    steps, words = [{"tool": "t"}], "came after a log message, although the request had no logLevel"

    def answer(self, result):
        is_asked = f"{META}logLevel" in self.message["params"]["_meta"]
        self.stream(*[log("hello")] * (is_asked or not self.is_mended), self.reply(result))


class TellingTooMuch(Modern):
    steps = ({"subscribe": "tools"}, {"notification": "tools"}, {"tool": "t"})
    words = "needs promptsListChanged, which the subscription did not ask for"

    def notices(self):
        first = ["subscriptions/acknowledged"]
        return [*first, *["prompts/list_changed"] * (not self.is_mended), "tools/list_changed"]

    def subscriptions_listen(self, params):
        members = {"_meta": {f"{META}subscriptionId": self.message["id"]}, "notifications": params["notifications"]}
        self.stream(*({"jsonrpc": "2.0", **notice(name, **members)} for name in self.notices()))
        self.server.is_over.wait()


class TellingTooSoon(TellingTooMuch):
    words = "must wait until the subscription has been acknowledged"

    def notices(self):
        return [*["tools/list_changed"] * (not self.is_mended), "subscriptions/acknowledged", "tools/list_changed"]


class Nameless(Modern):
    steps, words = [{"tool": "t", "expect": {"is_error": True}}], "id must be that of the request"

    def tools_call(self, params):
        error = {"code": -32602, "message": "no"}
        self.respond({"jsonrpc": "2.0", "id": self.message["id"] if self.is_mended else None, "error": error})


@pytest.mark.slow
def test_servers_that_break_the_modern_revision_over_http_fail_under_strict_and_their_twins_pass():
    kinds = [Paging, SamplingWithTools, LoggingAlways, TellingTooMuch, TellingTooSoon, Nameless]
    twins = {f"{kind.__name__}-{mended}.yaml": (kind, mended) for kind in kinds for mended in (False, True)}
    with contextlib.ExitStack() as stack:
        for name, (kind, is_mended) in twins.items():
            server = stack.enter_context(bending(type("Twin", (kind,), {"is_mended": is_mended})))
            collection(f"steps: {json.dumps(kind.steps)}", {"url": server.url}, name)
        runs = json.loads(workbench("run", *twins, "--strict", "-o", "json").stdout)["runs"]
    for run, (kind, is_mended) in zip(runs, twins.values(), strict=True):
        failures = [step["message"] for step in run["steps"] if step["status"] != "passed"]
        assert [kind.words in failure for failure in failures] == ([] if is_mended else [True]), failures


USE = {"content": {"type": "tool_use", "id": "a"}}
RESULT = {"type": "tool_result", "toolUseId": "a"}


@pytest.mark.parametrize(
    ("method", "params", "path"),
    [
        ("elicitation/create", {}, None),
        ("elicitation/create", {"mode": "url"}, ("params", "mode")),
        ("sampling/createMessage", {"tools": [], "messages": [USE, {"content": [RESULT]}]}, None),
        ("sampling/createMessage", {"messages": [USE, {"content": {"type": "text"}}]}, ("params", "messages", 1)),
        ("sampling/createMessage", {"messages": [USE, {"content": [RESULT, {}]}]}, ("params", "messages", 1)),
    ],
)
def test_a_question_is_held_against_the_declared_capabilities_and_its_own_tool_uses(method, params, path):
    faults = question_faults({"method": method, "params": params}, {"elicitation": {}, "sampling": {"tools": {}}})
    assert [fault.path for fault in faults] == ([path] if path else [])


@pytest.mark.parametrize(
    "words",
    [
        "TypeError: Cannot read properties of undefined (reading 'id')",
        "Error executing tool add: division by zero",
        "❌ Error fetching the weather: timed out",
        "An error occurred: 'id'",
        "java.lang.IllegalStateException: closed",
        "'NoneType' object has no attribute 'id'",
        "[Errno 2] No such file or directory: 'a'",
        "Failed to fetch users: connect ECONNREFUSED 127.0.0.1:5432",
        "ValueError('bad')",
        '{"success": false, "error": "KeyError: \'id\'"}',
        'Oops\nTraceback (most recent call last):\n  File "a.py", line 1, in f',
        "boom\n    at run (/srv/index.js:10:3)",
    ],
)
def test_the_text_of_an_exception_is_recognised(words):
    assert reads_as_failure(words)


@pytest.mark.parametrize(
    "words",
    [
        "TypeError is raised when an operand has the wrong type.",
        "Error codes: 1 means busy",
        "No errors found",
        "Errors: 0",
        '{"error": null, "rows": []}',
        '{"title": "KeyError: id in the importer"}',
        "ERROR: disk full\n" + "INFO: a line of the log\n" * 9,
        "An issue. " * 30 + "Traceback (most recent call last)",
        "Meet me\n  at noon",
    ],
)
def test_text_about_errors_is_not(words):
    assert not reads_as_failure(words)
