"""Everything that is open in one sitting: servers, collections, explored calls and traffic."""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path

from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.discovery import find_collections
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import Collection, ServerSpec
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath
from mcp_workbench.core.secrets import Masker, secrets_in_pairs, secrets_in_text
from mcp_workbench.engine.analysis import parse_path
from mcp_workbench.engine.options import CoverageOptions, RunOptions, TestOptions
from mcp_workbench.engine.selection import Selection
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.servers.directory import masked_address
from mcp_workbench.servers.host_configs import found_servers
from mcp_workbench.servers.saved import DEMO, saved_servers
from mcp_workbench.servers.targets import demo_spec
from mcp_workbench.workspace.editing.last_results import LastResults
from mcp_workbench.workspace.editing.scores import Scores
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.live_server import LiveServer, State
from mcp_workbench.workspace.preferences import drafts, preferences
from mcp_workbench.workspace.server_entry import short_word

_MAX_FRAMES = 2000
_MAX_FRAME_CHARACTERS = 200_000
_MAX_CALLS = 100


def is_written_as(server: LiveServer, spec: ServerSpec) -> bool:
    """As saving one of its calls would write it. A template may stand for something else in each file."""
    with contextlib.suppress(WorkbenchError):
        if server.spec and not has_template(spec.settings):
            return bool(written_server(server.spec, spec.folder) == spec.settings)
    return False


class Workspace:
    """All that is open in the interface: servers, collections, explored calls and traffic."""

    def __init__(self, root: Path, options: RunOptions, masker: Masker) -> None:
        self.root = Path(os.path.abspath(root))
        self.options, self.masker = options, masker
        self.servers: list[LiveServer] = []
        self.documents: dict[Path, Document] = {}
        self.calls: list[ExploredCall] = []
        self.traffic: deque[tuple[str, Frame]] = deque(maxlen=_MAX_FRAMES)
        self.frames_seen = 0
        self.problems: list[WorkbenchError] = []
        """Why some servers could not be listed."""
        self.drafts, self.preferences = drafts(), preferences()
        self.on_server_change: Callable[[LiveServer], None] = lambda server: None
        self.on_resource_updated: Callable[[LiveServer, str], None] = lambda server, uri: None
        self.results, self.scores = LastResults(), Scores()
        self._given: list[LiveServer] = []
        self._problems: dict[Path, tuple[object, object, list[Problem]]] = {}
        self._given_environment = options.inputs.environment
        masker.add(list(secrets_in_pairs(options.inputs.environ)))

    @property
    def folder(self) -> Path:
        """Where a new collection goes."""
        return self.root if self.root.is_dir() else self.root.parent

    def discover(self) -> list[Path]:
        """The collections on disk. It reads no state, so it can run in a thread."""
        return find_collections([self.root], fragments=True) if self.root.is_dir() else []

    def read_new(self) -> list[Document]:
        """Those that are not open yet. In a thread, a thousand of them hold up no key."""
        return [Document(path) for path in self.discover() if Path(os.path.abspath(path)) not in self.documents]

    def sync_documents(self, found: list[Document] | None = None, spared: Document | None = None) -> list[Document]:
        """Follow the disk, and return the documents that changed. One with unsaved edits is left alone."""
        changed = [document for document in found or () if document.path not in self.documents]
        self._add(changed)
        reread = []
        for path, document in list(self.documents.items()):
            if not document.is_dirty and document is not spared and (document.changed_on_disk() or not document.exists):
                document.reload()
                reread.append(document)
                if not document.exists:
                    del self.documents[path]
        self.reload_dependents(reread)
        return changed + reread

    def reload_dependents(self, changed: Sequence[Document]) -> None:
        """Those that extend or include one of these files, which have changed on disk."""
        paths = {document.path for document in changed}
        for document in self.documents.values() if paths else ():
            collection = document.loaded.collection
            others = [*collection.lineage(), *collection.included()] if collection else []
            if any(other is not collection and other.path in paths for other in others):
                document.load_again()

    def _add(self, documents: Sequence[Document]) -> None:
        if documents:
            every = self.documents | {document.path: document for document in documents}
            self.documents = dict(sorted(every.items(), key=lambda pair: pair[0].parts))

    def document(self, path: Path) -> Document:
        path = Path(os.path.abspath(path))
        if path not in self.documents:
            self._add([Document(path)])
        return self.documents[path]

    def use_environment(self, name: str | None) -> None:
        self.options, self._given_environment = self.options.with_inputs(environment=name), None

    def environment_for(self, document: Document) -> str | None:
        """The chosen environment, if the file has one of that name."""
        collection, name = document.loaded.collection, self.options.inputs.environment
        return name if collection and name in collection.environments else None

    def problems_of(self, document: Document) -> list[Problem]:
        loaded, options, problems = self._problems.get(document.path, (None, None, []))
        if loaded is not document.loaded or options is not self.options:
            own = self.options.with_inputs(environment=self.environment_for(document))
            problems = static_problems(document.loaded, own, self.masker)
            self._problems[document.path] = document.loaded, self.options, problems
        return problems

    def errors_in(self, document: Document, address: KeyPath) -> list[Problem]:
        """Those on the lines of a step or a test."""
        errors = [problem for problem in self.problems_of(document) if problem.severity == "error"]
        lines = document.layout.lines_of(address) if errors and document.data else range(0)
        return [
            error
            for error in errors
            if error.position and error.position.file == document.name and error.position.line - 1 in lines
        ]

    def written(self) -> dict[Path, str]:
        """What the files hold now, for `results.record`."""
        return {path: document.text for path, document in self.documents.items()}

    def run_options(self, paths: Sequence[Path] = ()) -> RunOptions:
        """An environment that was chosen for another file is left out. One from the command line must be there."""
        unsaved = {path: document.text for path, document in self.documents.items() if document.is_dirty}
        options = self.options.with_suite(unsaved=unsaved).with_servers(trace=True)
        alone = self.documents.get(Path(os.path.abspath(paths[0]))) if len(paths) == 1 else None
        if alone and self._given_environment is None:
            return options.with_inputs(environment=self.environment_for(alone))
        return options

    def options_in_place(self, path: Path, addresses: Set[KeyPath] | None) -> RunOptions:
        """For trying part of one file: once, and without the command line's filters and rows."""
        options = self.run_options([path]).with_suite(data=None, shard=None, protocols=())
        return replace(
            options, selection=Selection(addresses=addresses), tests=TestOptions(), coverage=CoverageOptions()
        )

    def export(self, variables: dict[str, str]) -> None:
        """Set environment variables for this sitting."""
        self.options = self.options.with_inputs(environ={**self.options.inputs.environ, **variables})
        self.masker.add(list(variables.values()))

    def captured(self) -> JsonObject:
        """The variables that captures on explored calls have set."""
        variables = {}
        for call in self.calls:
            for name, path in call.captures.items():
                variables[name] = parse_path(path).find(lambda root, keys: call.values[root])  # noqa: B023
        return variables

    def remember(self, call: ExploredCall) -> None:
        surplus = [old for old in self.calls[: -_MAX_CALLS + 1] if not old.captures]
        self.calls = [old for old in self.calls if old not in surplus] + [call]

    def note_frame(self, server: str, frame: Frame) -> Frame:
        """Gives the frame as it is kept."""
        if len(frame.text) > _MAX_FRAME_CHARACTERS:
            cut = self.masker.text(frame.text[: _MAX_FRAME_CHARACTERS + 5000])[:_MAX_FRAME_CHARACTERS]
            frame = frame._replace(text=f"{cut}… [cut from {len(frame.text):,} characters]", message=None)
        self.traffic.append((server, frame))
        self.frames_seen += 1
        return frame

    def add_target(self, collection: Collection) -> LiveServer:
        """A TARGET from the command line. One that names a listed server is that server."""
        key, spec = next(iter(collection.servers.items()))
        overrides = {
            **self.options.servers.overrides,
            **({"protocol": self.options.servers.protocol} if self.options.servers.protocol else {}),
        }
        self.options = self.options.with_servers(overrides={})
        self.refresh_servers()
        listed = next(
            (server for server in self.servers if server.name == spec.settings and not server.collection), None
        )
        if listed and not overrides:
            return listed
        if isinstance(spec.settings, str):
            self.masker.add(list(secrets_in_text(spec.settings)))
        address = self.masker.text(spec.settings) if isinstance(spec.settings, str) else masked_address(spec.settings)
        name = address if "://" in address.split(" ")[0] else " ".join(map(short_word, address.split(" ")))
        server = self._server(name, "command line", replace(spec, overrides=overrides))
        server.collection, server.key = collection if collection.path else None, key
        self._given.append(server)
        self.refresh_servers()
        return server

    def refresh_servers(self) -> None:
        """List them again. A server that is in use stays, with its connection."""
        before = {server.id: server for server in self.servers}
        self.problems = []
        listed = {server.id: server for server in self._given}
        for server in self._find_servers():
            if kept := before.get(server.id):
                kept.spec, kept.collection, kept.config = server.spec, server.collection, server.config
                kept.error = server.error if kept.state is State.IDLE else kept.error
            listed.setdefault(server.id, kept or server)
        in_use = {key: server for key, server in before.items() if server.state in (State.CONNECTED, State.CONNECTING)}
        self.servers = list((listed | in_use).values())

    def _server(self, name: str, source: str, spec: ServerSpec | None) -> LiveServer:
        server = LiveServer(name, source, spec, self.masker)
        server.on_change = lambda changed: self.on_server_change(changed)
        server.on_resource_updated = lambda changed, uri: self.on_resource_updated(changed, uri)
        server.tap.listeners.append(lambda frame: self.note_frame(name, frame))
        return server

    def _find_servers(self) -> Iterator[LiveServer]:
        named = list(self._saved_servers())
        yield from named
        names = {DEMO, *(server.name for server in named)}
        for server in self._host_servers():
            if server.name not in names:
                names.add(server.name)
                named.append(server)
                yield server
        seen: list[object] = []
        for document in self.documents.values():
            collection = document.loaded.collection
            for key, spec in collection.servers.items() if collection else ():
                is_listed = isinstance(spec.settings, str) and spec.settings in names
                is_listed = is_listed or any(is_written_as(other, spec) for other in (*self._given, *named))
                if spec.settings and not is_listed and (spec.settings, spec.folder) not in seen:
                    seen.append((spec.settings, spec.folder))
                    server = self._server(
                        document.path.stem.removesuffix(".mcp") if key == "default" else key, document.name, spec
                    )
                    server.collection, server.key = collection, key
                    yield server
        yield self._server(DEMO, "built in", demo_spec())

    def _saved_servers(self) -> Iterator[LiveServer]:
        try:
            saved = saved_servers()
        except WorkbenchError as error:
            self.problems.append(error)
            return
        for name, entry in saved.items():
            server = self._server(name, "imported" if entry.imported_from else "saved", None)
            server.config = entry.imported_from
            try:
                server.spec = entry.spec(self.options.inputs.environ)
            except WorkbenchError as error:
                server.error = error
            yield server

    def _host_servers(self) -> Iterator[LiveServer]:
        for entry in found_servers(self.problems.append, self.options.inputs.environ):
            if entry.settings:
                source = "project" if entry.config.name == ".mcp.json" else "found"
                server = self._server(entry.name, source, entry.spec())
                server.config = entry.config
                yield server

    async def close(self) -> None:
        for remembered in (self.drafts, self.preferences):
            with contextlib.suppress(WorkbenchError):
                remembered.flush()
        self.on_server_change = lambda server: None
        await asyncio.gather(*(server.disconnect() for server in self.servers))
