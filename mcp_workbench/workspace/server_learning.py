"""Learning a connected server: which tools may be called, how far it has come, and which tests are kept."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.authoring.scaffold import DEFAULT_FILE
from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import as_list
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.engine.options import Policy, RunOptions
from mcp_workbench.learning.learner import Learner
from mcp_workbench.learning.model import (
    LearnedTest,
    LearnEvent,
    LearnOptions,
    LearnReport,
    Progressed,
    ToolReached,
)
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.server_keys import key_of_server
from mcp_workbench.workspace.workspace import Workspace
from mcp_workbench.yamlio import editor as editing


class ServerLearning:
    """Choose the tools, `execute`, review the `report`, and `apply` the tests that are kept."""

    def __init__(self, server: LiveServer, workspace: Workspace) -> None:
        if server.catalog is None or server.spec is None:
            raise WorkbenchError(f"{server.name} is not connected", "Select it and press Enter.")
        self.server, self._workspace = server, workspace
        self.tools = {name: is_read_only(tool) for name, tool in server.catalog.named("tools")}
        """Whether each only reads."""
        if not self.tools:
            raise WorkbenchError(f"{server.name} lists no tools, so there is nothing to learn")
        self.chosen = {name for name, only_reads in self.tools.items() if only_reads}
        self.progress: Progressed | None = None
        self.reached: dict[str, Sequence[str]] = {}
        """For each tool that has succeeded, those that had to be called first. The names are masked."""
        self.struck: set[str] = set()
        """The names of the tests that are not kept."""
        self._learner: Learner | None = None
        self._file: Document | None = None

    @property
    def writes(self) -> list[str]:
        return [name for name, only_reads in self.tools.items() if name in self.chosen and not only_reads]

    @property
    def is_remote(self) -> bool:
        try:
            require_loopback(self.server.settings.url if self.server.settings else "", "")
        except WorkbenchError:
            return True
        return False

    def default_file(self) -> Path:
        """The server's own file if it holds tests, or else a new one."""
        own = self.server.collection
        if own and own.path and own.tests and len(own.servers) == 1:
            return own.path
        stem = re.sub(r"\W+", "-", self._workspace.masker.text(self.server.name)[-30:]).strip("-") or "server"
        names = (DEFAULT_FILE, f"{stem}.mcp.yaml", *(f"{stem}-{number}.mcp.yaml" for number in range(2, 1000)))
        return next(path for name in names if not os.path.lexists(path := self._workspace.folder / name))

    def toggle_all(self) -> None:
        """Every tool; or if that is so already, those that only read."""
        is_all = self.chosen == set(self.tools)
        self.chosen = {name for name, only_reads in self.tools.items() if only_reads or not is_all}

    def prepare(self, path: Path) -> None:
        """Raises if it cannot begin. A file that exists is added to, for the tools that it lacks."""
        options, server, file = self._workspace.options, self.server, Document(path)
        if not self.chosen:
            raise WorkbenchError("no tool is ticked", "Space ticks one, and ^A ticks them all.")
        if options.policy.safe and (self.writes or self.is_remote):
            reason = f"{self.writes[0]} is not marked read-only" if self.writes else "the server is not on this machine"
            raise WorkbenchError(f"--safe refuses this: {reason}")
        if file.exists:
            self._require_its_file(file)
        elif not file.path.parent.is_dir():
            raise WorkbenchError(f"the folder of {file.name} does not exist", "Choose another place.")
        assert server.spec is not None
        target = replace(server.collection or Collection(""), servers={DEFAULT_SERVER: server.spec})
        environments = (file.loaded.collection or target).environments if file.exists else target.environments
        environment = options.inputs.environment if options.inputs.environment in environments else None
        asked = LearnOptions(
            allow_writes=bool(self.writes),
            deny=[name for name in self.tools if name not in self.chosen],
            allow_remote=self.is_remote,
            timeout=options.policy.timeout or LearnOptions.timeout,
            update=file.exists,
        )

        def listen(event: LearnEvent) -> None:
            if isinstance(event, Progressed):
                self.progress = event
            elif isinstance(event, ToolReached):
                self.reached[event.tool] = event.after

        own = RunOptions(replace(options.inputs, environment=environment), policy=Policy(safe=options.policy.safe))
        self._learner = Learner(None if file.exists else target, path, own, asked, Tap(self._workspace.masker), listen)
        self._file, self.progress, self.reached = file, None, {}

    def _require_its_file(self, file: Document) -> None:
        if (opened := self._workspace.documents.get(file.path)) and opened.is_dirty:
            raise WorkbenchError(f"{file.name} has edits that are not saved", "Save them first, or name another file.")
        first = next(iter(file.loaded.valid().servers), None)
        source = self.server.collection
        is_its_source = source is not None and source.path == file.path and self.server.key == first
        key = key_of_server(self.server, file, self._workspace.options.inputs.environ)
        if not is_its_source and (key is None or key != first):
            raise WorkbenchError(f"{file.name} is about another server", "Name another file.")

    @property
    def _prepared(self) -> Learner:
        assert self._learner is not None
        return self._learner

    async def execute(self) -> None:
        await self._prepared.execute()

    def stop(self) -> None:
        """What was found is still verified."""
        self._prepared.stop()

    @property
    def report(self) -> LearnReport:
        return self._prepared.report

    @property
    def kept(self) -> list[LearnedTest]:
        return [test for test in self.report.tests if test.name not in self.struck]

    def apply(self) -> Document:
        """Put the kept tests into the file's document, without saving it. Its secrets are set for this sitting."""
        assert self._file is not None
        self._workspace.sync_documents()
        document, text = self._workspace.document(self._file.path), self._prepared.text(self.kept)
        if document.text != self._file.text:  # It was written meanwhile, and what it holds now must stay.
            text = document.text
            for test in self.kept:
                tests = as_list(editing.value_at(editing.data_of(text), ("tests",)))
                text = editing.set_value(text, ("tests",), [*tests, test.data])
        document.edit(text, "learning the server")
        self._workspace.export(self._prepared.secrets)
        return document
