"""The file that `learn` writes: what stands above its tests, and its text."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.authoring.file_header import collection_header, environment_references
from mcp_workbench.authoring.naming import title_for
from mcp_workbench.authoring.scaffold import WRITES
from mcp_workbench.authoring.secret_extraction import extract_secrets, literal_secrets_in
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, ToolCall
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, to_json
from mcp_workbench.core.shell import quoted
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server
from mcp_workbench.learning.hints import Hints
from mcp_workbench.yamlio import editor
from mcp_workbench.yamlio.writer import entry_lines, item_lines, to_yaml


class SuiteFile:
    """A new file for a target, or an existing one that is added to."""

    def __init__(
        self, path: Path, target: Collection | None, options: RunOptions, hints: Hints, *, update: bool
    ) -> None:
        self.path = Path(os.path.abspath(path))
        self.called: set[str] = set()
        """The tools that it calls already."""
        self.names: set[str] = set()
        self.own_vars: JsonObject = {}
        """The variables that each test must set for itself, since the file's own are not to be touched."""
        self.secret_variables: list[str] = []
        self._existing = read_text(path) if update else None
        if self._existing is not None:
            self.head, self.options = self._open(self._existing, target, options)
        else:
            assert target is not None
            self.head, self.options = self._begin(target, options)
        self.hints = self._lift_secrets(hints)

    def _open(self, text: str, target: Collection | None, options: RunOptions) -> tuple[JsonObject, RunOptions]:
        collection, data = load(self.path, text).valid(), as_object(editor.data_of(text))
        if data.get("steps") or collection.dialect:
            raise WorkbenchError(
                f"{display_path(self.path)} has steps and not tests, so no test can be added to it",
                "Put its steps under 'tests: [{name: …, steps: …}]', or write another file.",
            )
        if not collection.servers and target is None:
            raise WorkbenchError(f"{display_path(self.path)} names no server", "Give a TARGET.")
        self.called = {step.action.target for _, step in collection.walk() if isinstance(step.action, ToolCall)}
        self.names = {test.name for test in collection.tests}
        if target:
            options = options.with_servers(replacement=next(iter(target.servers.values())))
        return {key: value for key, value in data.items() if key not in ("tests", "steps")}, options

    def _begin(self, target: Collection, options: RunOptions) -> tuple[JsonObject, RunOptions]:
        spec = default_server(target, options.servers)
        lasting = replace(
            spec, overrides={key: item for key, item in spec.overrides.items() if key != "connect_timeout"}
        )
        head, secrets = collection_header(self.path, escape(title_for(self.path)), lasting, target, options)
        self.secret_variables = [secret.variable for secret in secrets]
        environ = {**options.inputs.environ, **{secret.variable: secret.value for secret in secrets}}
        head = _replaced(head, re.compile(r"\{\{\s*\$dir\s*\}\}"), escape(str(target.folder)))
        head = _with_template(head, self.path.parent, "{{$dir}}")
        # From here on the head is the server, so that what is explored is what is written.
        options = options.with_inputs(environ=environ, environment=None)
        return head, options.with_servers(overrides={}, protocol=None, replacement=None)

    def _lift_secrets(self, hints: Hints) -> Hints:
        data: JsonObject = {"values": hints.values, "tools": dict(hints.tools)}
        secrets = literal_secrets_in(data, self.options.inputs.environ)
        self.secret_variables += [secret.variable for secret in secrets]
        environ = {**self.options.inputs.environ, **{secret.variable: secret.value for secret in secrets}}
        self.options, data = self.options.with_inputs(environ=environ), extract_secrets(data, secrets)
        if (named := environment_references(data).intersection(data.get("secrets", ()))) and self._existing is None:
            self.head["secrets"] = [*self.head.get("secrets", ()), *sorted(named)]
        return replace(hints, values=data["values"], tools=data["tools"])

    def collection(self) -> Collection:
        """Without tests."""
        return load(self.path, to_json(self.head, indent=1)).valid()

    def name_after(self, server: JsonObject) -> None:
        if (
            self._existing is None
            and isinstance(name := server.get("name"), str)
            and name.isprintable()
            and name.strip()
        ):
            self.head["name"] = escape(one_line(name, 60))

    def name_folders(self, folders: Mapping[str, str]) -> None:
        """Folders outside the project stand once, as variables."""
        if self._existing is not None:
            self.own_vars |= escape(dict(folders))
            return
        for name, folder in folders.items():
            self.head["server"] = _with_template(self.head["server"], Path(folder), f"{{{{{name}}}}}")
            self.head["vars"] = {name: escape(folder), **self.head.get("vars", {})}

    def begin_with(self, steps: Sequence[JsonObject]) -> None:
        if steps and self._existing is None:
            self.head["before_all"] = list(steps)

    def text(self, tests: Sequence[JsonObject], secrets: Sequence[str] = ()) -> str:
        """`secrets` are the captures to mask. An existing file has them masked by their names alone."""
        if self._existing is not None:
            return self._extended(self._existing, tests)
        head = dict(self.head)
        if secrets:
            head["secrets"] = list(dict.fromkeys([*head.get("secrets", ()), *secrets]))
        lines = ["# Written by 'workbench learn'. It pins what the server did, so read it for anything that is wrong."]
        if any(WRITES in test.get("tags", ()) for test in tests):
            word = quoted(safe(self.path.name))
            lines.append(f"# To leave out the tests that write: workbench run {word} --skip-tags {WRITES}")
        lines += [to_yaml(head), "tests:"]
        for index, test in enumerate(tests):
            lines += [""] * bool(index) + _test_lines(test)
        return "\n".join(lines) + "\n"

    def _extended(self, text: str, tests: Sequence[JsonObject]) -> str:
        for test in tests:
            count = len(as_list(editor.data_of(text).get("tests")))
            text = (
                editor.insert_item(text, ("tests", count), test)
                if count
                else editor.set_value(text, ("tests",), [test])
            )
        return text


def _test_lines(test: JsonObject) -> list[str]:
    first, *rest = (line for key, value in test.items() if key != "steps" for line in entry_lines(key, value, 4))
    steps = (line for step in test["steps"] for line in item_lines(step, 6, "steps"))
    return [f"  - {first.lstrip()}", *rest, "    steps:", *steps]


def _with_template(value: Json, folder: Path, template: str) -> Json:
    if folder == Path(folder.anchor):
        return value
    return _replaced(value, re.compile(rf"(?:^|(?<=[=:,])){re.escape(str(folder))}(?=$|[/\\])"), template)


def _replaced(value: Json, pattern: re.Pattern[str], text: str) -> Json:
    if isinstance(value, dict):
        return {key: _replaced(item, pattern, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, pattern, text) for item in value]
    return pattern.sub(lambda _: text, value) if isinstance(value, str) else value
