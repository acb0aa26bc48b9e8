"""Turning an explored call into a step of a collection."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mcp_workbench.authoring.naming import title_for, unique_name, variable_name
from mcp_workbench.authoring.secret_extraction import LiteralSecret, extract_secrets, literal_secrets_in
from mcp_workbench.authoring.starters import step_for
from mcp_workbench.authoring.suggestions import name_words, suggest_checks
from mcp_workbench.authoring.written_servers import servers_by_key, written_server
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import FORMAT_VERSION
from mcp_workbench.collection.templates import escape, has_template
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, format_path, leaves
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.engine.analysis import template_uses
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.server_keys import key_of_server
from mcp_workbench.yamlio import editor as editing
from mcp_workbench.yamlio.source import Origin

_SEARCHED_VALUES = 5000


@dataclass(frozen=True)
class Link:
    """An argument whose value an earlier call returned."""

    argument: KeyPath
    source: ExploredCall
    path: str
    variable: str

    @property
    def label(self) -> str:
        return f"{format_path(self.argument, '')} = {{{{{self.variable}}}}}, from {self.path} of {self.source.name}"


def find_links(call: ExploredCall, earlier: Sequence[ExploredCall]) -> list[Link]:
    taken = {name for other in earlier for name in other.captures}
    links: list[Link] = []
    for argument, value in leaves(call.arguments):
        if isinstance(value, bool) or not isinstance(value, str | int) or value == "" or has_template(value):
            continue
        for source in reversed(earlier):
            if (path := _place_of(value, argument, source)) is not None:
                written = format_path(path)
                known = {**source.captures, **{link.variable: link.path for link in links if link.source is source}}
                variable = next((name for name, place in known.items() if place == written), None) or variable_name(
                    source.name, path, taken
                )
                taken.add(variable)
                links.append(Link(argument, source, written, variable))
                break
    return links


def _place_of(value: str | int, argument: KeyPath, source: ExploredCall) -> KeyPath | None:
    """Short values turn up everywhere, so for them the names must agree too."""
    if not source.values or source.values.get("is_error"):
        return None
    was_sent = any(str(sent) == str(value) for _, sent in leaves(source.arguments))
    for path, found in islice(leaves(source.values["output"]), _SEARCHED_VALUES):
        if isinstance(found, str | int) and not isinstance(found, bool) and str(found) == str(value):
            related = name_words(path)[-1:] == name_words(argument)[-1:]
            if format_path(path) in source.captures.values() or (not was_sent and (related or len(str(value)) >= 6)):
                return path
    return None


@dataclass
class ProposedStep:
    """The step that saving a call would add. The front end lets the user strike things out, then calls `text`."""

    call: ExploredCall
    earlier: Sequence[ExploredCall]
    environ: Mapping[str, str]
    name: str = ""
    checks: list[JsonObject] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    secrets: list[LiteralSecret] = field(default_factory=list)
    _ids: dict[ExploredCall, str] = field(default_factory=dict)
    _holder: KeyPath = ("steps",)

    def __post_init__(self) -> None:
        self.checks = _checks(self.call)
        self.links = find_links(self.call, self.earlier)
        assert self.call.server.spec is not None
        sample = {
            "server": written_server(self.call.server.spec, Path.cwd()),
            "steps": [self.call.step | {"answers": self.call.answers()}],
        }
        self.secrets = literal_secrets_in(sample, self.environ)

    def text(self, document: Document) -> str:
        """The document with the step in it, after any earlier calls that it needs and the file lacks."""
        if document.data is None:
            raise WorkbenchError(
                f"{document.name} cannot be read, so nothing can be added to it", "Mend it, or choose another file."
            )
        self._ids = {}
        text = document.text
        if not document.data:
            text = editing.set_value(text, (), {"workbench": FORMAT_VERSION, "name": title_for(document.path)})
        self._holder = ("steps",)
        if "tests" not in document.data:
            return self._add(text, document, self.call, {})
        text = self._add(self._with_new_test(text, as_list(document.data["tests"])), document, self.call, {})
        # It began empty, and so on one line. Written anew, it is laid out as a whole test is.
        address, test = self._holder[:2], editing.data_of(text)["tests"][-1]
        return editing.insert_item(editing.delete(text, address), address, test)

    def _with_new_test(self, text: str, tests: list[Json]) -> str:
        """In a file of tests, the call becomes one, together with the calls that it needs."""
        wanted, taken = self.name or self.call.name, [as_object(test).get("name") for test in tests]
        numbered = (f"{wanted} ({number})" for number in range(2, len(taken) + 3))
        name = next(name for name in (wanted, *numbered) if name not in taken)
        self._holder = ("tests", len(tests), "steps")
        return editing.insert_item(text, self._holder[:2], {"name": name, "steps": []})

    def commit(self, document: Document) -> None:
        """Remember what `text` did, once it is saved."""
        for call, step_id in self._ids.items():
            call.saved_as[document.path] = step_id
        for link in self.links:
            link.source.captures[link.variable] = link.path

    def _add(self, text: str, document: Document, call: ExploredCall, captures: dict[str, str]) -> str:
        arguments, own = call.arguments, call is self.call
        links = self.links if own else find_links(call, self.earlier[: self.earlier.index(call)])
        for link in links:
            arguments = editing.with_value(arguments, link.argument, f"{{{{{link.variable}}}}}")
        needs = [(link.source, {link.variable: link.path}) for link in links]
        used = {use.name for use in template_uses(Origin.unwritten(call.arguments), []) if use.kind == "variable"}
        before = self.earlier if own else self.earlier[: self.earlier.index(call)]
        needs += filter(
            None, (next(((other, {}) for other in reversed(before) if name in other.captures), None) for name in used)
        )
        for source, more in sorted(needs, key=lambda need: need[0].time):
            text = self._add(text, document, source, more)
        text, server_key = self._with_server(text, document, call.server)
        data = editing.data_of(text)
        steps = as_list((data["tests"][-1] if self._holder[0] == "tests" else data).get("steps"))
        step_id = self._ids.get(call) or call.saved_as.get(document.path)
        index = next((at for at, step in enumerate(steps) if step_id and as_object(step).get("id") == step_id), None)
        if index is None:
            taken = {str(value) for path, value in leaves(steps) if path[-1:] == ("id",)}
            step = {"id": unique_name(call.name if call.kind in ("tools", "prompts") else "read", taken)}
            step |= {"name": self.name} if own and self.name and self._holder[0] == "steps" else {}
            step |= (
                ({"server": server_key} if server_key else {}) | call.step | step_for(call.kind, call.name, arguments)
            )
            step |= {"answers": escape(call.answers())} if call.answers() else {}
        else:
            step = dict(steps[index]) | ({"name": self.name} if own and self.name else {})
        written: Json = step.get("expect", [])
        written = written if isinstance(written, list) else [written]
        checks = self.checks if own else _checks(call) if index is None else []
        extras: JsonObject = {
            "capture": {**as_object(step.get("capture")), **call.captures, **captures},
            "expect": written + [check for check in checks if check not in written],
        }
        step |= {key: value for key, value in extras.items() if value and value != [step.get(key)]}
        self._ids[call] = step["id"]
        text = (
            editing.insert_item(text, (*self._holder, len(steps)), step)
            if index is None
            else editing.set_value(text, (*self._holder, index), step)
        )
        return _declare_secrets(self._lift_secrets(text), filter(is_credential_name, extras["capture"]))

    def without_secrets(self, value: Json) -> Json:
        for secret in self.secrets:
            for path, text in leaves(value):
                if isinstance(text, str) and secret.value in text:
                    value = editing.with_value(value, path, text.replace(secret.value, secret.template))
        return value

    @property
    def unsaved_writes(self) -> list[str]:
        """Earlier calls that may have changed what this one saw, and that a run will not repeat."""
        needed = {link.source for link in self.links}
        tools = dict(self.call.server.catalog.named("tools")) if self.call.server.catalog else {}
        others = (call for call in self.earlier if call.server is self.call.server and call.kind == "tools")
        unsaved = (
            call
            for call in others
            if not call.saved_as and call not in needed and not call.values.get("is_error", True)
        )
        return list(dict.fromkeys(call.name for call in unsaved if not is_read_only(tools.get(call.name))))

    def _lift_secrets(self, text: str) -> str:
        data, chosen = editing.data_of(text), [secret.value for secret in self.secrets]
        found = [secret for secret in literal_secrets_in(data, self.environ) if secret.value in chosen]
        for secret in found:  # Its name may have had to give way to one that the file already uses.
            self.secrets[chosen.index(secret.value)] = secret
        return editing.set_value(text, (), extract_secrets(data, found)) if found else text

    def _with_server(self, text: str, document: Document, server: LiveServer) -> tuple[str, str | None]:
        """The text with the server in it, and the key that a step needs to reach it."""
        assert server.spec is not None
        data = editing.data_of(text)
        present, ours = servers_by_key(data), written_server(server.spec, document.path.parent)
        servers = document.loaded.collection.servers if document.loaded.collection else {}
        for name, spec in servers.items():
            if spec.is_inherited and (spec.settings, spec.folder) == (server.spec.settings, server.spec.folder):
                return text, None if name == next(iter(servers)) else name
        if key := key_of_server(server, document, self.environ, data):
            return text, None if key == next(iter(servers or present)) else key
        # Its settings and the arguments may use the variables of the file that it comes from.
        if (source := server.collection) and source.path != document.path:
            for name, value in source.vars.items():
                if name not in as_object(data.get("vars")):
                    text = editing.set_value(text, ("vars", name), value)
            kept = [name for name in source.secrets if name in source.vars or name.startswith("env.")]
            text = _declare_secrets(text, kept)
        if not present:
            return editing.set_value(text, ("server",), ours), None
        if "server" in data:
            text = editing.set_value(editing.rename_key(text, ("server",), "servers"), ("servers",), present)
        key = unique_name(server.name[:20], set(present))
        return editing.set_value(text, ("servers", key), ours), key


def _declare_secrets(text: str, names: Iterable[str]) -> str:
    listed = editing.data_of(text).get("secrets", [])
    listed = listed if isinstance(listed, list) else [listed]
    new = [name for name in names if name not in listed]
    return editing.set_value(text, ("secrets",), listed + new, after="server") if new else text


def _checks(call: ExploredCall) -> list[JsonObject]:
    """The pinned ones, then suggestions about other places."""
    pinned = {check.get("path") for check in call.checks}
    suggested = (
        suggest_checks(call.result) if call.result and call.result.reply.received and not call.shows_a_bug else []
    )
    return [
        *call.checks,
        *(
            check
            for check in suggested
            if check.get("path", "") not in pinned and check not in call.checks + call.dropped_checks
        ),
    ]
