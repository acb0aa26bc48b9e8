"""Noticing that a collection, or the source of one of its servers, has changed."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.collection.discovery import SUFFIXES, find_collections
from mcp_workbench.collection.loader import load
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.planning.early_starts import EarlyStarts
from mcp_workbench.engine.servers import effective_servers, settle_server
from mcp_workbench.engine.variables import TemporaryFolder, opening_scope
from mcp_workbench.servers.settings import ServerSettings

# Only these count in a server's folder, so that a server that writes data beside its code causes no rerun.
_SOURCE_SUFFIXES = frozenset(
    (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".go", ".rs", ".java", ".kt", ".cs", ".rb", ".php", ".sh")
)
_INSTALLED = frozenset({"node_modules", "site-packages", "venv", "__pycache__"})
_MOST_STAMPED = 10_000


@dataclass
class Watched:
    files: set[Path] = field(default_factory=set)
    tests: set[Path] = field(default_factory=set)
    """Those of the files that are collections or their data, and so no server's source."""
    suites: set[Path] = field(default_factory=set)
    """Folders in which YAML counts."""
    sources: set[Path] = field(default_factory=set)
    """Folders in which code counts."""
    named: set[Path] = field(default_factory=set)
    """Folders in which everything counts."""
    ignored: set[Path] = field(default_factory=set)

    def cares_about(self, path: Path) -> bool:
        if path in self.files:
            return True
        if path.name.endswith((".snap.json", "~")) or _inside(path, self.ignored):
            return False
        return (
            _inside(path, self.named)
            or (path.suffix in SUFFIXES and _inside(path, self.suites))
            or (path.suffix in _SOURCE_SUFFIXES and _inside(path, self.sources))
        )

    def add_server(self, settings: ServerSettings) -> None:
        """The files that its command line names, and the code around them; or else the code where it runs."""
        folder = settings.cwd or Path.cwd()
        named = [Path(os.path.realpath(folder / word)) for word in settings.argv if os.path.isfile(folder / word)]
        scripts = [
            path for path in named if path.suffix in _SOURCE_SUFFIXES and not _INSTALLED.intersection(path.parts)
        ]
        self.files.update(scripts, named[:1] if settings.argv and os.path.isfile(folder / settings.argv[0]) else ())
        if settings.argv and "mcp_workbench" not in settings.argv:
            folders = {script.parent for script in scripts} or {folder.resolve()}
            self.sources |= {path for path in folders if path != Path.home() and path.parent != path}

    def stamp(self, settings: ServerSettings) -> Hashable | None:
        """Differs once a file in or around the server's source has changed. None if that cannot be told.

        Far more counts here than causes a rerun: a changed setting makes a running server as stale as changed code.
        """
        own = Watched()
        own.add_server(settings)
        if not (
            self.named or any(path.parent in own.sources and path.suffix in _SOURCE_SUFFIXES for path in own.files)
        ):
            return None  # The working folder is only a guess.
        folder = settings.cwd or Path.cwd()
        files = {Path(os.path.realpath(folder / word)) for word in settings.argv if os.path.isfile(folder / word)}
        files |= {path for path in self.named if path.is_file()}
        for root in own.sources | self.named:
            for parent, folders, names in os.walk(root, followlinks=True):
                folders[:] = [name for name in folders if _may_hold_source(Path(parent, name), self.ignored)]
                files |= {Path(parent, name) for name in names if _may_be_read(name)} - self.tests
                if len(files) > _MOST_STAMPED:
                    return None
        return frozenset((path, _version(path)) for path in files)

    async def next_change(self) -> asyncio.Task[list[Path]]:
        """Returns once the watching has begun."""
        begun = asyncio.Event()

        async def first() -> list[Path]:
            async with contextlib.aclosing(self.changes(begun.set)) as changes:
                return await anext(changes)

        change = asyncio.create_task(first())
        change.add_done_callback(lambda _: begun.set())
        await begun.wait()
        return change

    async def changes(self, on_begun: Callable[[], None] = lambda: None) -> AsyncGenerator[list[Path], None]:
        from watchfiles import awatch

        trees = {path for path in self.suites | self.sources | self.named if path.exists()}
        # Editors replace a file when they save it, so it is its folder that is watched.
        beside = {path.parent for path in self.files if path.parent.exists()} - trees
        found: asyncio.Queue[list[Path] | WorkbenchError] = asyncio.Queue()

        async def watch(roots: set[Path], recursive: bool) -> None:
            try:
                async for batch in awatch(
                    *roots,
                    watch_filter=lambda _, path: self.cares_about(Path(path)),
                    recursive=recursive,
                    ignore_permission_denied=True,
                ):
                    found.put_nowait(sorted({Path(path) for _, path in batch}))
            except (OSError, RuntimeError) as error:
                hint = "Close other programs that watch files, or set WATCHFILES_FORCE_POLLING=1."
                found.put_nowait(WorkbenchError(f"changes cannot be watched: {error}", hint))

        tasks = [asyncio.create_task(watch(roots, roots is trees)) for roots in (trees, beside) if roots]
        asyncio.get_running_loop().call_soon(on_begun)  # Each task has by then run up to its first wait.
        try:
            while True:
                if isinstance(changed := await found.get(), WorkbenchError):
                    raise changed
                yield changed
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


class WaitingServers(EarlyStarts):
    """Those that a watch starts for its next run, while it waits for a change."""

    def start(self, watched: Watched) -> None:
        """One is used only if its source is then as it was before it started, whichever changes were noticed."""
        stamps: dict[Hashable, Hashable] = {}

        def is_current(settings: ServerSettings) -> bool:
            stamp = watched.stamp(settings)
            return stamp is not None and stamps.setdefault(settings.program, stamp) == stamp

        self.stop()
        self.expect_again(is_current)


def _may_hold_source(folder: Path, ignored: set[Path]) -> bool:
    return not (folder.name.startswith(".") or folder.name in _INSTALLED or folder in ignored)


def _may_be_read(name: str) -> bool:
    """Editors leave files of their own beside the one that they save."""
    return not name.endswith(("~", ".swp", ".swx"))


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    below = (path.relative_to(folder).parts for folder in folders if path.is_relative_to(folder))
    return any(not any(part.startswith(".") or part in _INSTALLED for part in parts) for parts in below)


def what_to_watch(paths: Sequence[Path], options: RunOptions, named: Sequence[Path] = ()) -> Watched:
    """`named` folders replace the guess at where the servers' source is."""
    watched = Watched(
        suites={path.resolve() for path in paths if path.is_dir()}, named={path.resolve() for path in named}
    )
    watched.tests |= {options.suite.data.resolve()} if options.suite.data else set()
    for file in find_collections(paths):
        watched.tests.add(file.resolve())
        if (collection := load(file).collection) is None:
            continue
        parts = (part for used in (collection, *collection.included()) for part in used.lineage())
        watched.tests.update(part.path.resolve() for part in parts if part.path)
        for spec in () if named else effective_servers(collection, options.servers).values():
            with contextlib.suppress(WorkbenchError), TemporaryFolder() as temporary:
                watched.add_server(
                    settle_server(spec, opening_scope(collection, options.inputs, Masker(), temporary), Masker())
                )
    watched.files |= watched.tests
    return watched
