"""Ocarina rondos: steps whose output is text, which `grab` narrows and `echo` stores."""

import re
from collections.abc import Iterator

from mcp_workbench.collection.dialects.translation import (
    UNREADABLE,
    AnyText,
    AsWritten,
    DialectReader,
    Fields,
    ForeignRecord,
    is_template,
    server_keys,
    with_spans,
)
from mcp_workbench.collection.format.file_keys import COLLECTION, PARAM
from mcp_workbench.collection.format.server_keys import SERVER_MAPPING, is_url
from mcp_workbench.collection.format.shapes import Anything, ByType, Duration, Flag, Key, ListOf, MapOf, Named, Text
from mcp_workbench.collection.format.step_keys import ACTIONS, EVERY_STEP, RETRY, STEP, VARIABLE_NAME
from mcp_workbench.collection.model import ONLY_REQUIRED
from mcp_workbench.collection.templates import escape, has_template, split_command
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, parse_json
from mcp_workbench.core.text import listing, suggest
from mcp_workbench.yamlio.source import Origin

DEFAULT_RETRY_DELAY = "5s"
RETRIES_WITH_UNTIL = 3

_WHY = "this file is read as an Ocarina rondo"
_STEP_LISTS = ("rondo", "tasks", "steps")
_NESTED = ("block", "rescue", "always")
_ACTIONS = ("tool", "resource", "list_resources", "sleep", "set", "motif", "block")
_NATIVE_KEYS = {
    "list_resources": "list",
    "motif": "include",
    "grab": "gjson",
    "echo": "capture",
    "register": "capture",
    "result": "baseline",
}
_HARMLESS = ("server", "allow_destructive")
_TEXT_CHECKS = ("contains", "matches", "equals")

_TEXTS = MapOf(AnyText(), VARIABLE_NAME)
_DURATION = AsWritten(Duration())
_STEPS = ListOf(Named("step", lambda: _STEP), "a step")
_EXPECT = ForeignRecord(
    {
        **{name: Key(AnyText(), "Held against the step's text.") for name in _TEXT_CHECKS},
        "is_error": Key(Flag(), "Whether the server answers with an error."),
        "max_duration": Key(_DURATION, "The longest that the call may take."),
        "rule": Key(Text(), "A CEL expression that is true."),
        "message": Key(AnyText(), "What to say when the rule fails."),
    }
)
_RETRY = ForeignRecord(
    {
        "retries": RETRY.keys["retries"],
        "delay": Key(_DURATION, "The pause between attempts."),
        "until": RETRY.keys["until"],
    },
    RETRY,
    _WHY,
)
_BLOCK = ForeignRecord(
    {"type": Key(Text(), "Such as text.", required=True), "text": Key(AnyText(), "The block's text.")}
)
_STEP: ForeignRecord = ForeignRecord(
    {
        **{key: STEP.keys[key] for key in ("name", "server", "tool", "args", "resource", "set", "when", "tags")},
        **{key: STEP.keys[key] for key in ("ignore_errors", "allow_destructive")},
        **{key: Key(_STEPS, "Steps.") for key in _NESTED},
        "list_resources": Key(Anything(), "Lists the URIs of the resources."),
        "sleep": Key(_DURATION, "Waits this long."),
        "timeout": Key(AsWritten(Duration(may_be_zero=False)), "The longest that the call may take."),
        "motif": Key(Text(), "Runs another file's steps."),
        "with": Key(_TEXTS, "Variables for the motif."),
        "loop": Key(ByType(Text(), sequence=ListOf(Anything())), "A JSON array, as text."),
        "retry": Key(_RETRY, "Repeats the call."),
        "grab": Key(AnyText(), "A gjson path."),
        "echo": Key(VARIABLE_NAME, "The variable that stores the text."),
        "register": Key(VARIABLE_NAME, "The same as 'echo'."),
        "expect": Key(_EXPECT, "Checks on the text."),
        "result": Key(ListOf(_BLOCK, "a block"), "The baseline."),
    },
    STEP,
    _WHY,
    meaningful_nulls=("list_resources",),
)
_SERVER_KEYS = {**server_keys("command", "args", "env", "url", "headers"), "name": Key(Text(), "A name in .mcp.json.")}
_SERVER = ByType(Text(), mapping=ForeignRecord(_SERVER_KEYS, SERVER_MAPPING, _WHY))


class RondoReader(DialectReader):
    """The translator of Ocarina's rondos."""

    shape = ForeignRecord(
        {
            **{key: COLLECTION.keys[key] for key in ("name", "description", "return")},
            **{key: Key(_STEPS, "What to do, in order.") for key in _STEP_LISTS},
            "keys": Key(_TEXTS, "Variables."),
            "server": Key(_SERVER, "The server."),
            "servers": Key(MapOf(_SERVER), "Several servers by name."),
            "params": Key(ListOf(ForeignRecord(PARAM.keys), "a parameter"), "The inputs that the rondo takes."),
            "llm": Key(Anything(), "Ignored."),
        },
        COLLECTION,
        _WHY,
    )

    def collection(self, top: Fields) -> JsonObject:
        native = top.carried("name", "description", "return")
        self._server_names = list(top.get("servers", ()))
        if "server" in top.at.value:
            native["server"] = self._server(top, "server")
        if "servers" in top:
            servers = Fields(top["servers"], top.at.child("servers"))
            native["servers"] = top.placed("servers", {name: self._server(servers, name) for name in servers.at.value})
        if top.get("keys"):
            native["vars"] = self.templated(top, "keys")
        if top.get("params"):
            native["params"] = top.placed("params", [self._param(param) for param in top["params"]])
        if "llm" in top:
            self.drop(top.at.child("llm"), "'llm' is left out: no step uses a model")
        lists = [key for key in top if key in _STEP_LISTS]
        for key in lists[1:]:
            message = f"a rondo has one list of steps, but this one has '{lists[0]}' and '{key}'"
            self.problems.append(top.at.child(key).problem(message, f"Move these under '{lists[0]}'.", key=True))
        for key in lists[:1]:
            steps = list(_all_steps(top[key]))
            conditions = (text for step in steps for text in (step.get("when", ""), *step.get("set", {}).values()))
            self._output_is_read_later = any(re.search(r"\boutput\b", text) for text in conditions)
            if any("tool" in step for step in steps):
                native["defaults"] = {"precheck": ONLY_REQUIRED}
            native["steps"] = top.placed(key, [self._step(step) for step in top[key]])
        return native

    def reference(self, written: str) -> str | None:
        if not is_template(written):
            return None
        return f"{written}?" if written.startswith("env.") else written

    def _server(self, owner: Fields, key: str) -> Origin:
        server, at = owner.get(key, UNREADABLE), owner.at.child(key)
        if isinstance(server, Fields):
            if list(server) == ["name"]:
                return self.templated(server, "name")
            if server.pop("name", None):
                self.drop(at.child("name"), "'name' is left out: the server is described here")
            return self.server(server)
        try:
            command, *args = [server] if is_url(server) else split_command(server)
        except WorkbenchError as error:
            self.problems.append(at.problem(error.message, error.hint))
            return at._replace(value=UNREADABLE)
        if args:
            return self.server(Fields({"command": command, "args": args}, at._replace(value={})))
        return self.with_templates(at._replace(value=server))

    def _param(self, param: Fields) -> Origin:
        native = param.carried(*param)
        if param.get("type", "string") == "string" and not param.get("required"):
            written = param.at.child("default") if "default" in param else param.at._replace(value=None)
            if not isinstance(written.value, dict | list):
                native["default"] = written._replace(value=AnyText().read(written, "'default'", self.problems))
        return param.at._replace(value=native)

    def _step(self, step: Fields) -> Origin:
        action = self._action(step)
        if action is None:  # It keeps its variables, so that the steps that use them are not blamed.
            captures = {step[key]: "text" for key in ("echo", "register") if key in step}
            return step.at._replace(value={"tool": UNREADABLE, "capture": captures})
        native: JsonObject = {}
        for key in list(step):
            if self._applies(step, key, action):
                native |= self._entries(step, key, native)
            else:
                del step[key]
        reads_text = (
            self._output_is_read_later
            or step.keys() & {"echo", "register"}
            or step.get("expect", {}).keys() & {*_TEXT_CHECKS, "rule"}
            or "until" in step.get("retry", ())
        )
        if reads_text and "gjson" not in native and action in ("tool", "resource", "motif"):
            native = _inserted_before(native, ("expect", "capture", "retry"), {"gjson": step.placed(action, ".")})
        return step.at._replace(value=native)

    def _action(self, step: Fields) -> str | None:
        at = step.at
        actions = [key for key in at.value if key in _ACTIONS and (key, at.value[key]) != ("list_resources", False)]
        if len(actions) > 1:
            message = f"a step has one action, but this one has '{actions[0]}' and '{actions[1]}'"
            self.problems.append(at.child(actions[1]).problem(message, "Start a new step with '- '.", key=True))
        elif not actions and all(key in _STEP.keys or key.startswith("x-") for key in at.value):
            self.problems.append(at.problem("this step has no action", f"Add one of: {listing(_ACTIONS)}."))
        return actions[0] if len(actions) == 1 and actions[0] in step else None

    def _applies(self, step: Fields, key: str, action: str) -> bool:
        def goes_with(action: str) -> bool:
            companions = ACTIONS[_NATIVE_KEYS.get(action, action)].companions
            return key == action or _NATIVE_KEYS.get(key, key) in (*EVERY_STEP, *companions)

        if goes_with(action):
            return True
        at = step.at.child(key)
        if key in _HARMLESS or not step[key]:
            self.drop(at, f"'{key}' is left out: it has no effect on a '{action}' step")
        else:
            hint = f"It goes with: {listing(filter(goes_with, _ACTIONS))}."
            self.problems.append(at.problem(f"'{key}' does not apply to a '{action}' step", hint, key=True))
        return False

    def _entries(self, step: Fields, key: str, so_far: JsonObject) -> JsonObject:
        """What one key of a step is natively."""
        value = step[key]
        match key:
            case "tool" | "resource" | "args" | "with":
                return {key: self.templated(step, key)}
            case "block" | "rescue" | "always":
                return {key: step.placed(key, [self._step(inner) for inner in value])}
            case "list_resources":
                return {"list": step.placed(key, "resources"), "select": step.placed(key, "$[*].uri")} | self._lister(
                    step
                )
            case "motif":
                return {"include": step.placed(key)}
            case "set":
                return {key: with_spans(dict(sorted(value.items())), step.at.child(key))}
            case "timeout":
                return dict.fromkeys(("timeout", "deadline"), step.placed(key))
            case "loop":
                return {key: self._loop(step)}
            case "retry":
                return {key: _retry(value)}
            case "grab":
                return {"gjson": self.templated(step, key)} if value.strip() else {}
            case "echo" | "register":
                earlier = so_far["capture"].value if "capture" in so_far else {}
                return {"capture": step.placed(key, {**earlier, value: step.placed(key, "text")})}
            case "expect":
                checks = list(self._checks(value))
                return {key: step.placed(key, checks)} if checks else {}
            case "result":
                blocks = [block.at._replace(value=block.carried(*block)) for block in value]
                return {"baseline": step.placed(key, blocks)}
        return step.carried(key)

    def _lister(self, step: Fields) -> JsonObject:
        """The value of `list_resources` may name the server to ask."""
        name = step["list_resources"]
        if "server" in step or not isinstance(name, str) or not name:
            return {}
        if name in self._server_names:
            return {"server": step.placed("list_resources")}
        if len(self._server_names) > 1:
            hint = suggest(name, self._server_names, "The servers are")
            self.problems.append(step.at.child("list_resources").problem(f"the rondo has no server '{name}'", hint))
        return {}

    def _loop(self, step: Fields) -> Origin:
        loop = self.templated(step, "loop")
        if isinstance(loop.value, list) or has_template(loop.value):
            return loop
        try:
            items = parse_json(step["loop"])
        except ValueError:
            items = None
        if not isinstance(items, list):
            hint = """Write '["a", "b"]', or a template that gives one."""
            self.problems.append(loop.problem("'loop' does not hold a JSON array", hint))
        return loop._replace(value=escape(items) if isinstance(items, list) else [])

    def _checks(self, expect: Fields) -> Iterator[Origin]:
        """One for each key, so that a failure names its own line."""
        for key in expect:
            check = expect.carried(key)
            if key in _TEXT_CHECKS:
                check[key] = self.templated(expect, key)
                # Without the path, a template that gives a number would be held against the parsed output.
                check = ({"path": "text"} if has_template(check[key].value) else {}) | check
                check |= {"trim": True} if key == "equals" else {}
            if expect.get("message") and (key == "rule" or "rule" not in expect):
                check["message"] = self.templated(expect, "message")
            if key != "message":
                yield expect.placed(key, check)


def _all_steps(steps: list[Fields]) -> Iterator[Fields]:
    for step in steps:
        yield step
        for key in _NESTED:
            yield from _all_steps(step.get(key, []))


def _inserted_before(native: JsonObject, keys: tuple[str, ...], entries: JsonObject) -> JsonObject:
    items = list(native.items())
    index = next((index for index, (key, _) in enumerate(items) if key in keys), len(items))
    return dict([*items[:index], *entries.items(), *items[index:]])


def _retry(retry: Fields) -> Origin:
    native: JsonObject = {"retries": RETRIES_WITH_UNTIL if "until" in retry else 0, "delay": DEFAULT_RETRY_DELAY}
    native |= retry.carried(*retry)
    return retry.at._replace(value=native if "until" in retry else {**native, "checks": False})
