"""Keeping a collection, its snapshots and the mock's recording up to date while a client talks to a server."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp_workbench.authoring.file_header import collection_header, environment_references
from mcp_workbench.authoring.naming import title_for
from mcp_workbench.client.catalog import LISTS
from mcp_workbench.collection.model import Collection
from mcp_workbench.collection.side_files import WHOLE_ANSWERS, baseline_path, recording_path
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import Json, JsonObject, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.servers import default_server
from mcp_workbench.recording.growing_file import GrowingFile
from mcp_workbench.recording.recorded_steps import BACKSLASH, RecordedStep, RecordedSteps
from mcp_workbench.recording.recording_file import RECORDING_END, RecordedCall, recording_start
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
        self.traffic = Traffic(self._add, self._relist, self._remove_twins)
        self._options, self._with_results = options, with_results
        self._secrets = TrafficSecrets(masker, options.inputs.environ)
        self._head = _head(path, target, options, self._secrets)
        self._steps = RecordedSteps(
            self.traffic,
            self._secrets,
            Path(os.path.abspath(path)).parent,
            set(self._head.get("vars", ())),
            with_results=with_results,
        )
        self._recording = GrowingFile(recording_path(path), RECORDING_END)
        self._baselines = GrowingFile(baseline_path(path), "\n  }\n}\n")
        self._collection = GrowingFile(path)
        self._baselines.put(0, f'{{\n  "format": {STORED_FORMAT},\n  "covers": "{WHOLE_ANSWERS}",\n  "snapshots": {{')
        self._texts_by_step: list[tuple[str, str, str]] = []
        """Each step's text in the three files, where it is the piece after the head's."""
        self._with_baseline: set[int] = set()
        self._first_baseline: int | None = None
        self._head_made_from: object = None
        self._is_contract_stale = True
        self._older_secrets = masker.fork()

    @property
    def call_count(self) -> int:
        return len(self._steps.recorded)

    @property
    def variables(self) -> list[str]:
        """The environment variables that stand for secrets."""
        return [name.removeprefix("env.") for name in self._secret_names() if name.startswith("env.")]

    def _remove_twins(self) -> None:
        for file in (self._recording, self._baselines, self._collection):
            file.close()

    def _add(self, call: RecordedCall) -> None:
        used_folder, changed = self._steps.uses_folder, self._steps.record(call)
        self._is_contract_stale |= self._steps.uses_folder != used_folder
        self._write(changed)

    async def replay(self) -> str | None:
        """Make the calls again, on fresh servers, and loosen what varies. Returns why that failed, if it did."""
        from mcp_workbench.authoring.drafting.replay import DraftTest, Replayer

        environ = {**self._options.inputs.environ, **{name: value for value, name in self._secrets.variables.items()}}
        options = self._options.with_inputs(environ=environ, environment=None)
        options = options.with_servers(overrides={}, protocol=None, replacement=None)
        test, path = DraftTest("the recording", self._steps), Path(os.path.abspath(self.path))
        await Replayer(self._head_data(), path, options, self._secrets.masker).verify([test])
        if not test.is_verified:
            return test.failure
        self._write(set(range(self.call_count)))
        self._remove_twins()
        return None

    def _relist(self) -> None:
        self._is_contract_stale = True
        if self.call_count:
            self._write(set(range(self.call_count)))

    def _write(self, changed: set[int]) -> None:
        has_new_secrets = len(self._older_secrets) != len(self._secrets.masker)
        if has_new_secrets:
            changed, self._is_contract_stale = changed | self._holding_new_secrets(), True
        if self._is_contract_stale:
            folder = self._steps.known["$dir"] if self._steps.uses_folder else None
            self._recording.put(0, recording_start(self._contract_text(), folder))
            self._is_contract_stale = False
        if not self._texts_by_step:
            self._collection.put(0, "")
        for index in sorted(changed):
            self._put(self._steps.recorded[index])
        self._put_head()
        # The collection goes last: whenever we are killed, the other two hold all that it needs.
        self._recording.save()
        if self._with_results:
            self._baselines.save()
        self._collection.save()
        if not self._with_results:
            baseline_path(self.path).unlink(missing_ok=True)
        if has_new_secrets and len(changed) > 1:
            self._remove_twins()  # The twins still show what has just been masked.

    def _holding_new_secrets(self) -> set[int]:
        new = self._secrets.masker.without(self._older_secrets)
        self._older_secrets.learn_from(new)
        return {index for index, texts in enumerate(self._texts_by_step) if new.would_change(texts)}

    def _put(self, step: RecordedStep) -> None:
        index = step.index
        self._texts_by_step[index : index + 1] = [texts := self._texts(step)]
        self._collection.put(index + 1, "\n" * bool(index) + texts[0])
        self._recording.put(index + 1, ",\n" * bool(index) + texts[2])
        (self._with_baseline.add if texts[1] else self._with_baseline.discard)(index)
        first = self._first_baseline
        if first is None or index <= first:  # The first has no comma before it.
            self._first_baseline = min(self._with_baseline, default=None)
        for at in {index, first, self._first_baseline}:
            if at is not None:
                text = self._texts_by_step[at][1]
                self._baselines.put(at + 1, text and ("\n" if at == self._first_baseline else ",\n") + text)

    def _put_head(self) -> None:
        steps = self._steps
        made_from = len(steps.variables_read), len(steps.secrets), steps.needs_backslash
        roots = self.traffic.roots and [self._secrets.masked_contract(uri) for uri in self.traffic.roots]
        if self._head_made_from != (made_from, roots):
            self._head_made_from = made_from, roots
            self._collection.put(0, to_yaml(self._head_data()) + "\nsteps:\n")

    def _texts(self, step: RecordedStep) -> tuple[str, str, str]:
        (written, snapshot), masked = self._steps.written(step), self._secrets.masked
        yaml = "\n".join("\n".join(item_lines(keys, 2, "steps")) + "\n" for keys in written)
        baseline = ""
        if snapshot:
            members = to_json(snapshot.masked(self._secrets.masker).entries(step.id), indent=2)
            baseline = "\n".join(f"  {line}" for line in members.split("\n")[1:-1])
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
        read = sorted(f"env.{variable}" for variable in self._steps.variables_read)
        return list(dict.fromkeys([*self._head.get("secrets", ()), *read, *self._steps.secrets]))

    def _head_data(self) -> JsonObject:
        head = {**self._head, "secrets": self._secret_names()}
        if self._steps.needs_backslash:
            head["vars"] = {**head.get("vars", {}), BACKSLASH: "\\"}
        if self.traffic.roots is not None:
            folders = [urlsplit(uri).path for uri in self.traffic.roots if uri.startswith("file:")]
            roots = escape(self._secrets.masked_contract(list(map(url2pathname, folders))))
            head["server"] = {**_as_mapping(head["server"]), "roots": roots}
        return {key: value for key, value in head.items() if value}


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
