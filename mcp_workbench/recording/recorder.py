"""Keeping a collection, its snapshots and the mock's recording up to date while a client talks to a server."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp_workbench.authoring.file_header import collection_header, environment_references
from mcp_workbench.authoring.naming import title_for
from mcp_workbench.client.catalog import LISTS
from mcp_workbench.collection.model import Collection
from mcp_workbench.collection.side_files import baseline_path, recording_path
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import Json, JsonObject, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server
from mcp_workbench.recording.recorded_steps import BACKSLASH, RecordedStep, RecordedSteps
from mcp_workbench.recording.recording_file import RecordedCall, recording_text
from mcp_workbench.recording.traffic import Traffic
from mcp_workbench.recording.traffic_secrets import TrafficSecrets
from mcp_workbench.servers.saved import DEMO
from mcp_workbench.yamlio.writer import item_lines, to_yaml


def recorded_files(path: Path) -> list[Path]:
    return [path, baseline_path(path), recording_path(path)]


class Recorder:
    """The writer of a recorded collection, its snapshots and the mock's recording. Its input is `traffic`.

    Nothing is written until a call is complete, so a client that only looks replaces nothing.
    """

    def __init__(
        self, path: Path, target: Collection, options: RunOptions, masker: Masker, *, with_results: bool
    ) -> None:
        self.path = path
        self.traffic = Traffic(self._add, self._relist)
        self._with_results = with_results
        self._secrets = TrafficSecrets(masker, options.inputs.environ)
        self._head = _head(path, target, options, self._secrets)
        self._steps = RecordedSteps(
            self.traffic, self._secrets, set(self._head.get("vars", ())), with_results=with_results
        )
        self._parts: list[tuple[str, str | None, str]] = []
        """Each step's text in the three files."""
        self._contract: str | None = None
        self._known_secrets = 0

    @property
    def call_count(self) -> int:
        return len(self._steps.steps)

    @property
    def variables(self) -> list[str]:
        """The environment variables that stand for secrets."""
        return [name.removeprefix("env.") for name in self._secret_names() if name.startswith("env.")]

    def _add(self, call: RecordedCall) -> None:
        del self._parts[self._steps.add(call) :]
        self._write()

    def _relist(self) -> None:
        self._contract = None
        if self.call_count:
            self._parts.clear()
            self._write()

    def _write(self) -> None:
        if self._known_secrets != len(self._secrets.masker):  # What came earlier may hold the new one.
            self._known_secrets, self._parts, self._contract = len(self._secrets.masker), [], None
        self._parts += map(self._texts, self._steps.steps[len(self._parts) :])
        self._contract = self._contract or self._contract_text()
        steps, baselines, calls = zip(*self._parts, strict=True)
        # The collection goes last: whenever we are killed, the other two hold all that it needs.
        write_atomically(recording_path(self.path), recording_text(self._contract, calls))
        if self._with_results:
            members = ",\n".join(filter(None, baselines))
            text = f'{{\n  "format": {STORED_FORMAT},\n  "snapshots": {{\n{members}\n  }}\n}}\n'
            write_atomically(baseline_path(self.path), text)
        write_atomically(self.path, self._head_text() + "\nsteps:\n" + "\n".join(steps))
        if not self._with_results:
            baseline_path(self.path).unlink(missing_ok=True)

    def _texts(self, step: RecordedStep) -> tuple[str, str | None, str]:
        written, masked = self._steps.written(step), self._secrets.masked
        yaml = "\n".join("\n".join(item_lines(keys, 2, "steps")) + "\n" for keys in written)
        baseline = None
        if written[0].get("snapshot"):
            member = to_json({step.id: self._secrets.masker.value(step.output)}, indent=2)
            baseline = "\n".join(f"  {line}" for line in member.split("\n")[1:-1])
        call = step.call
        if not self._with_results:
            call = replace(call, result=None, error=None)
        kept = replace(
            call,
            name=masked(call.name) if call.kind == "resources" else call.name,
            arguments=masked(call.arguments),
            questions=masked(call.questions),
            result=masked(call.result),
            error=call.error and masked(call.error) | {"code": call.error["code"]},
        )
        return yaml, baseline, to_json(kept.as_json())

    def _contract_text(self) -> str:
        catalog = self.traffic.catalog
        contract = {
            "serverInfo": catalog.identity.info,
            "protocolVersion": catalog.identity.protocol,
            "capabilities": catalog.identity.capabilities,
            "instructions": catalog.identity.instructions,
            **{LISTS[kind].field: items for kind, items in catalog.items.items()},
        }
        return to_json(self._secrets.masked_contract(contract), indent=2)

    def _secret_names(self) -> list[str]:
        read = sorted({f"env.{variable}" for step in self._steps.steps for variable in step.variables})
        return list(dict.fromkeys([*self._head.get("secrets", ()), *read, *self._steps.secret_captures]))

    def _head_text(self) -> str:
        head = {**self._head, "secrets": self._secret_names()}
        if self._steps.needs_backslash:
            head["vars"] = {**head.get("vars", {}), BACKSLASH: "\\"}
        if self.traffic.roots is not None:
            folders = [urlsplit(uri).path for uri in self.traffic.roots if uri.startswith("file:")]
            roots = escape(self._secrets.masked_contract(list(map(url2pathname, folders))))
            head["server"] = {**_as_mapping(head["server"]), "roots": roots}
        return to_yaml({key: value for key, value in head.items() if value})


def _as_mapping(server: Json) -> JsonObject:
    if server == DEMO:
        return {"command": "workbench", "args": ["demo"]}
    return server if isinstance(server, dict) else {"url": server}


def _head(path: Path, target: Collection, options: RunOptions, secrets: TrafficSecrets) -> JsonObject:
    """`secrets` learns the server's, which may turn up in the traffic too."""
    head, found = collection_header(path, title_for(path), default_server(target, options.servers), target, options)
    for secret in found:
        secrets.masker.add(secret.value)
        secrets.variables[secret.value] = secret.variable
    read = environment_references(head) & {f"env.{variable}" for variable in secrets.variables.values()}
    return head | {"secrets": sorted(read.union(head.get("secrets", ())))}
