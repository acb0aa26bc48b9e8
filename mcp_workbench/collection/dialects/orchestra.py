"""Orchestra collections: tool calls, and asserts on what they saved."""

import re
from collections.abc import Iterable

from mcp_workbench.collection.dialects.translation import (
    UNREADABLE,
    AnyText,
    DialectReader,
    Fields,
    ForeignRecord,
    is_template,
    server_keys,
)
from mcp_workbench.collection.format.file_keys import COLLECTION
from mcp_workbench.collection.format.server_keys import HTTP_KEYS, SERVER_MAPPING, STDIO_KEYS
from mcp_workbench.collection.format.shapes import Anything, Choice, Key, ListOf, MapOf, Number, OrTemplate, Text
from mcp_workbench.collection.format.step_keys import STEP
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.jsonvalue import JsonObject, as_text, has_type
from mcp_workbench.core.secrets import secrets_in_pairs
from mcp_workbench.yamlio.source import Origin

DEFAULT_TIMEOUT_MS = 30_000

_WHY = "'version' makes this an Orchestra collection"
_ERROR_OPS = {"is_error": True, "no_error": False}
_LENGTH_OPS = {"jsonpath_len_eq": None, "jsonpath_len_gte": "gte", "jsonpath_len_lte": "lte"}
_VALUE_OPS = {"jsonpath_eq": "equals", "jsonpath_contains": "contains"}
_OWN_KEYS = {"tool_call": ("tool", "input", "save"), "assert": ("from", "check")}
_NEEDED_KEYS = {"tool_call": ("tool",), "assert": ("from", "check")}

_CHECK = ForeignRecord(
    {
        "op": Key(Choice(("jsonpath_exists", *_VALUE_OPS, *_LENGTH_OPS, *_ERROR_OPS)), "What to test.", required=True),
        "path": Key(Text(), "A JSONPath into what the step saved."),
        "value": Key(Anything(), "What to compare with."),
    },
    meaningful_nulls=("value",),
)
_STEP = ForeignRecord(
    {
        "id": Key(Text(), "The step's name."),
        "type": Key(Choice(tuple(_OWN_KEYS)), "It is tool_call or assert."),
        "tool": Key(Text(), "It names the tool to call."),
        "input": Key(OrTemplate(MapOf(Anything())), "The arguments."),
        "save": Key(Text(), "A JSONPath into the result."),
        "from": Key(Text(), "It is the id of the step to check."),
        "check": Key(_CHECK, "It holds 'op', 'path' and 'value'."),
        "delay_ms": Key(Number(minimum=0), "A pause after the step."),
    },
    STEP,
    _WHY,
)
_SERVER = ForeignRecord(server_keys("transport", "command", "args", "env", "url", "auth"), SERVER_MAPPING, _WHY)
_DEFAULTS = ForeignRecord(
    {
        "timeout_ms": Key(Number(minimum=1), "The longest that a call may take."),
        "retries": Key(Number(whole=True, minimum=0), "How often a failed call is repeated."),
    }
)


class OrchestraReader(DialectReader):
    """The translator of Orchestra's collections."""

    shape = ForeignRecord(
        {
            "version": Key(Text(r"1(\.0)?", "Only version 1 of Orchestra's format is known."), "The format's version."),
            "name": COLLECTION.keys["name"],
            "description": COLLECTION.keys["description"],
            "env": Key(MapOf(AnyText()), "What {{env.NAME}} reads before the process environment."),
            "server": Key(_SERVER, "The server."),
            "defaults": Key(_DEFAULTS, "Settings for every call."),
            "steps": Key(ListOf(_STEP, "a step"), "What to do, in order."),
        },
        COLLECTION,
        _WHY,
    )

    def collection(self, top: Fields) -> JsonObject:
        steps: list[Fields] = top.get("steps", [])
        self._ids = _native_names(step["id"] for step in steps if "id" in step)
        self._variables: dict[str, str] = {}
        native = top.carried("name", "description") | self._environment(top)
        if "version" in top:
            native["workbench"] = top.placed("version", 1)
        if "server" in top.at.value:
            native["server"] = self._server(top["server"]) if "server" in top else top.placed("server", UNREADABLE)
        native["defaults"] = _defaults(top.get("defaults") or Fields({}, top.at._replace(value={})))
        if "steps" in top:
            may_fail = {step.get("from") for step in steps if step.get("check", {}).get("op") == "is_error"} - {None}
            native["steps"] = top.placed("steps", [self._step(step, step.get("id") in may_fail) for step in steps])
        return native

    def reference(self, written: str) -> str | None:
        kind, _, name = written.partition(".")
        if kind == "env" and name in self._variables:
            return self._variables[name]
        return written if kind in ("env", "steps") and name and is_template(written) else None

    def _environment(self, top: Fields) -> JsonObject:
        """As variables. An entry sees those before it, so one that names itself reads the process environment."""
        if not top.get("env"):
            return {}
        entries = Fields(top["env"], top.at.child("env"))
        variables = {}
        for name, variable in _native_names(entries, as_variables=True).items():
            variables[variable] = self.templated(entries, name)
            self._variables[name] = variable
        # The process environment's secrets are masked by their names, and these stand in for it.
        secrets = [self._variables[name] for name, value in entries.items() if any(secrets_in_pairs({name: value}))]
        return {"vars": top.placed("env", variables)} | ({"secrets": top.placed("env", secrets)} if secrets else {})

    def _server(self, server: Fields) -> Origin:
        transport = server.get("transport")
        unused = HTTP_KEYS if transport == "stdio" else STDIO_KEYS if transport in ("http", "sse") else ()
        if ("command" if transport == "stdio" else "url") in server:
            for key in filter(server.__contains__, unused):
                self.drop(server.at.child(key), f"'{key}' is left out: the {transport} transport does not use it")
                del server[key], server.at.value[key]
        return self.server(server)

    def _step(self, step: Fields, may_fail: bool) -> Origin:
        native: JsonObject = {}
        if "id" in step:
            native["id"] = step.placed("id", self._ids[step["id"]])
            if self._ids[step["id"]] != step["id"]:
                native["name"] = step.placed("id")
        if not self._is_complete(step):
            native["tool"] = UNREADABLE
        elif step["type"] == "tool_call":
            native["tool"] = self.templated(step, "tool")
            if step.get("input"):
                native["args"] = self.templated(step, "input")
            native["select"] = step.placed("save", "result" + _path(step.get("save", "$"))[1:])
            native["allow_error"] = "any" if may_fail else "tool"
        else:
            native["from"] = step.placed("from", self._ids.get(step["from"], re.sub(r"[^\w-]", "_", step["from"])))
            native["expect"] = step.placed("check", self._checks(step["check"]))
        if step.get("delay_ms"):
            native["delay"] = step.placed("delay_ms", _duration(step["delay_ms"]))
        return step.at._replace(value=native)

    def _is_complete(self, step: Fields) -> bool:
        at, kind = step.at, step.get("type")
        needed = _NEEDED_KEYS[kind] if kind else ("type",)
        for key in needed:
            if key not in at.value and at.value.keys() <= _STEP.keys.keys():  # Else it is misspelt, and reported.
                self.problems.append(at.problem(f"this step needs '{key}'", f"Add it. {_STEP.keys[key].description}"))
        for other, keys in _OWN_KEYS.items():
            for key in filter(step.__contains__, keys if kind and other != kind else ()):
                message = f"'{key}' does not apply to a step of type {kind}"
                self.problems.append(at.child(key).problem(message, f"It goes with 'type: {other}'.", key=True))
        return all(key in step for key in needed)

    def _checks(self, check: Fields) -> list[Origin]:
        op = check["op"]
        if op in _ERROR_OPS:
            return [check.at._replace(value={"is_error": check.placed("op", _ERROR_OPS[op])})]
        native = {"path": check.placed("path", _path(check.get("path", "$")))}
        if op == "jsonpath_exists":
            native["exists"] = check.placed("op", True)
        elif "value" not in check:
            self.problems.append(check.at.problem(f"'{op}' needs a 'value'", "Add what to compare with."))
            return []
        elif op in _VALUE_OPS:
            native[_VALUE_OPS[op]] = self.templated(check, "value")
        else:
            length = self.templated(check, "value")
            if re.fullmatch("[0-9]{1,18}", as_text(length.value)):
                length = length._replace(value=int(length.value))
            elif not (isinstance(length.value, str) and has_template(length.value)) and not (
                has_type(length.value, "integer") and length.value >= 0
            ):
                self.problems.append(
                    length.problem(f"the 'value' of '{op}' must be a length", "Write 0, 1, 2 or more.")
                )
                return []
            bound = _LENGTH_OPS[op]
            native["length"] = length._replace(value={bound: length}) if bound else length
        return [check.at._replace(value=native)]


def _defaults(defaults: Fields) -> Origin:
    total = defaults.placed("timeout_ms", _duration(defaults.get("timeout_ms", DEFAULT_TIMEOUT_MS)))
    native: JsonObject = {"timeout": total, "deadline": total, "precheck": False}
    if defaults.get("retries"):
        native["retry"] = defaults.placed("retries", {"retries": defaults["retries"]})
    return defaults.at._replace(value=native)


def _duration(milliseconds: float) -> str:
    return f"{milliseconds // 1000:.0f}s" if milliseconds % 1000 == 0 else f"{round(milliseconds, 3)}ms"


def _path(written: str) -> str:
    """JSONPath may leave out its `$`, but natively a bare word names a value."""
    path = written.strip()
    return path if path.startswith("$") else f"${path}" if path.startswith((".", "[")) else f"$.{path}"


def _native_names(names: Iterable[str], *, as_variables: bool = False) -> dict[str, str]:
    """A distinct native spelling for each name. Orchestra allows any text."""
    native = dict.fromkeys(names, "")
    for name in native:
        spelling = re.sub(r"[^\w-]", "_", name)
        if as_variables and re.match(r"[\d-]|(env|steps|)\Z", spelling):
            spelling = f"_{spelling}"
        while spelling != name and (spelling in native or spelling in native.values()):
            spelling += "_"
        native[name] = spelling
    return native
