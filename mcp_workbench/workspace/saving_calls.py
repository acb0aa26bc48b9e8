"""Putting a proposed test into a collection, and replaying it first."""

from collections.abc import Iterable
from pathlib import Path

from mcp_workbench.authoring.drafting.replay import DraftTest, Replayer
from mcp_workbench.authoring.naming import title_for, unique_name
from mcp_workbench.authoring.scaffold import WRITES
from mcp_workbench.authoring.secret_extraction import LiteralSecret, extract_secrets, literal_secrets_in
from mcp_workbench.authoring.written_servers import servers_by_key, written_server
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import FORMAT_VERSION
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, leaves
from mcp_workbench.engine.options import Policy, RunOptions
from mcp_workbench.workspace.explored_calls import ExploredCall, SavedIn
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.proposed_test import ProposedTest
from mcp_workbench.workspace.server_keys import key_of_server
from mcp_workbench.yamlio import editor as editing


class Saving:
    """A proposal on its way into a document. Nothing changes before `apply`.

    It becomes a test, or joins the one whose name it was given. In a file that has steps, it joins those.
    """

    def __init__(self, proposal: ProposedTest, document: Document) -> None:
        if document.data is None:
            raise WorkbenchError(
                f"{document.name} cannot be read, so nothing can be added to it", "Mend it, or choose another file."
            )
        proposal.move_to(document.path.parent)
        self._proposal, self._document, self._data = proposal, document, document.data
        self._ids: dict[ExploredCall, str] = {}
        self.secrets: list[LiteralSecret] = []
        """Under the names that the file gives them."""
        names = [as_object(test).get("name") for test in as_list(self._data.get("tests"))]
        self.test = None if "steps" in self._data and "tests" not in self._data else self._test_name(names)
        self.joins_a_test = self.test in names
        self._holder: KeyPath = ("steps",)
        if self.test is not None:
            self._holder = ("tests", names.index(self.test) if self.joins_a_test else len(names), "steps")
        self.address: KeyPath = self._holder
        """Of the step of the call that is saved."""

    def _test_name(self, taken: list[Json]) -> str:
        call = self._proposal.call
        if chosen := self._proposal.name or call.own_test.get(self._document.path):
            return chosen
        wanted = str(escape(call.server.tap.masker.text(call.name)))
        numbered = (f"{wanted} ({number})" for number in range(2, len(taken) + 3))
        return next(name for name in (wanted, *numbered) if name not in taken)

    def apply(self) -> None:
        """Edit the document, without saving it."""
        self._document.edit(self._text(), f"saving {self._proposal.call.name}", self.address)
        path = self._document.path
        for call, step_id in self._ids.items():
            call.saved_as[SavedIn(path, self.test)] = step_id
        if self.test is not None:
            self._proposal.call.own_test[path] = self.test
        self._proposal.remember(self.secrets)

    def head(self) -> tuple[str, dict[LiveServer, str | None]]:
        """The text with the servers in it, and the key by which a step reaches each."""
        text, keys = self._document.text, {}
        if not self._data:
            text = editing.set_value(text, (), {"workbench": FORMAT_VERSION, "name": title_for(self._document.path)})
        for server in dict.fromkeys(call.server for call in self._proposal.calls):
            text, keys[server] = self._with_server(text, server)
        if not self._data and self._proposal.call.server.is_local:  # The checks hold for these calls alone.
            text = editing.set_value(text, ("isolation",), "test")
        return text, keys

    def _text(self) -> str:
        (text, keys), proposal = self.head(), self._proposal
        steps = list(as_list(editing.value_at(self._data, self._holder)))
        if self.test is None or self.joins_a_test:
            for call in proposal.calls:
                text = self._put(text, steps, call, keys[call.server])
        else:
            for call in proposal.calls:
                steps += self._steps_of(call, keys[call.server], steps)
            tags = {} if all(call.only_reads for call in proposal.calls) else {"tags": [WRITES]}
            test = {"name": self.test, **tags, "steps": steps}
            has_tests = bool(self._data.get("tests"))
            text = (
                editing.insert_item(text, self._holder[:2], test)
                if has_tests
                else editing.set_value(text, ("tests",), [test])
            )
        ids = [as_object(step).get("id") for step in steps]
        self.address = (*self._holder, ids.index(self._ids[proposal.call]))
        return _declare_secrets(self._lift_secrets(text), proposal.draft.secrets)

    def _steps_of(self, call: ExploredCall, server: str | None, others: list[Json]) -> list[JsonObject]:
        """Its step, and any that work out variables from its answer."""
        proposal = self._proposal
        drafted, *derived = proposal.draft.steps_of(proposal.calls.index(call), with_checks=False)
        drafted.pop("server", None)  # A replay's, whose file has other keys.
        taken = {str(value) for path, value in leaves(others) if path[-1:] == ("id",)}
        self._ids[call] = unique_name(call.name if call.kind in ("tools", "prompts") else "read", taken)
        step: JsonObject = {"id": self._ids[call]}
        step |= {"name": proposal.name} if call is proposal.call and proposal.name and self.test is None else {}
        step |= {"server": server} if server else {}
        if checks := proposal.checks_of(call):
            drafted = {key: value for key, value in drafted.items() if key != "allow_error"} | {"expect": checks}
        return [step | drafted, *derived]

    def _put(self, text: str, steps: list[Json], call: ExploredCall, server: str | None) -> str:
        """Add the call to `steps` and to the text, or bring up to date the step that it already has there."""
        known = call.saved_as.get(SavedIn(self._document.path, self.test))
        index = next((at for at, step in enumerate(steps) if known and as_object(step).get("id") == known), None)
        new, *derived = self._steps_of(call, server, steps)
        if index is None:
            index, derived = len(steps) - 1, [new, *derived]
        else:
            self._ids[call] = steps[index]["id"]
            steps[index] = _updated(steps[index], new, with_checks=call is self._proposal.call)
            text = editing.set_value(text, (*self._holder, index), steps[index])
        for at, step in enumerate([step for step in derived if step not in steps], index + 1):
            text = editing.insert_item(text, (*self._holder, at), step)
            steps.insert(at, step)
        return text

    def _lift_secrets(self, text: str) -> str:
        data, chosen = editing.data_of(text), [secret.value for secret in self._proposal.secrets]
        self.secrets = [secret for secret in literal_secrets_in(data, self._proposal.environ) if secret.value in chosen]
        return editing.set_value(text, (), extract_secrets(data, self.secrets)) if self.secrets else text

    def _with_server(self, text: str, server: LiveServer) -> tuple[str, str | None]:
        """The text with the server in it, and the key that a step needs to reach it."""
        assert server.spec is not None
        data, document = editing.data_of(text), self._document
        present, ours = servers_by_key(data), written_server(server.spec, document.path.parent)
        servers = document.loaded.collection.servers if document.loaded.collection else {}
        for name, spec in servers.items():
            if spec.is_inherited and (spec.settings, spec.folder) == (server.spec.settings, server.spec.folder):
                return text, None if name == next(iter(servers)) else name
        if key := key_of_server(server, document, self._proposal.environ, data):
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


def _updated(step: JsonObject, new: JsonObject, *, with_checks: bool) -> JsonObject:
    """What was edited since it was saved stays."""
    written = step.get("expect", [])
    written = written if isinstance(written, list) else [written]
    added = [check for check in new.get("expect", ()) if check not in written and with_checks]
    changes = {
        "name": new.get("name"),
        "capture": {**as_object(step.get("capture")), **new.get("capture", {})},
        "expect": added and written + added,
    }
    return step | {key: value for key, value in changes.items() if value}


async def replay(proposal: ProposedTest, folder: Path, options: RunOptions) -> str | None:
    """Make its calls again, writes too, on fresh servers, and loosen what varies. Returns any failure."""
    document = Document(folder / ".replay.yaml")
    text, keys = Saving(proposal, document).head()
    for call, observed in zip(proposal.calls, proposal.draft.calls, strict=True):
        observed.keys |= {"server": keys[call.server]} if keys[call.server] else {}
    server, test = proposal.call.server, DraftTest("the calls", proposal.draft)
    chosen = server.collection.environments.get(options.inputs.environment or "", {}) if server.collection else {}
    own = RunOptions(options.inputs, policy=Policy(timeout=options.policy.timeout, safe=options.policy.safe))
    head = editing.data_of(text)
    head |= {"vars": {**head.get("vars", {}), **chosen}} if chosen else {}
    await Replayer(head, document.path, own.with_inputs(environment=None), server.tap.masker).verify([test])
    return None if test.is_verified else server.tap.masker.text(test.failure or "")
