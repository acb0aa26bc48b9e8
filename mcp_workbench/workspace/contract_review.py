"""What is known of a connected server without writing a test: its audit, its changes and its coverage."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.discovery import is_lock
from mcp_workbench.collection.model import DEFAULT_SERVER, DEFAULT_TIMEOUT, Collection
from mcp_workbench.contract.audit.auditing import AuditOptions, audit_catalog, audit_server
from mcp_workbench.contract.audit.findings import Audit, Finding
from mcp_workbench.contract.audit.hosts import reception_of, rules_of
from mcp_workbench.contract.diff.broken_steps import broken_steps
from mcp_workbench.contract.diff.changes import Change
from mcp_workbench.contract.diff.compare import diff_catalogs
from mcp_workbench.contract.files import read_contracts
from mcp_workbench.contract.lock import lock_path, lock_text
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.engine.analysis import uses_in_run
from mcp_workbench.engine.coverage import ServerCoverage, Use, coverage_of, uses_in_collection
from mcp_workbench.engine.results import Report
from mcp_workbench.engine.servers import opened
from mcp_workbench.engine.variables import Scope
from mcp_workbench.hosts.loading import known_hosts
from mcp_workbench.hosts.model import Host
from mcp_workbench.hosts.reception import Reception
from mcp_workbench.workspace.live_server import LiveServer
from mcp_workbench.workspace.server_keys import key_of_server
from mcp_workbench.workspace.workspace import Workspace

_QUICK_TO_AUDIT = 40_000


@dataclass(frozen=True)
class Baseline:
    """The contract that changes are counted from."""

    name: str
    catalog: Catalog
    is_chosen: bool = False
    """By the user, rather than found as the server's lock."""


class ContractReview:
    """The audit, the changes and the coverage of one catalog. A server that lists something else gets a new review."""

    def __init__(self, server: LiveServer, catalog: Catalog, workspace: Workspace) -> None:
        self.server, self.catalog, self._workspace = server, catalog, workspace
        self.audit: Audit | None = None
        self.host_audit: Audit | None = None
        self.baseline: Baseline | None = None
        self.lock_problem: WorkbenchError | None = None
        self.changes: list[Change] = []
        self.uses: list[Use] = []
        self._findings: dict[tuple[str, str | None], list[Finding]] = {}
        self._changes: dict[tuple[str, str | None], list[Change]] = {}
        self._used: set[tuple[str, str]] = set()

    @cached_property
    def masked_catalog(self) -> Catalog:
        return self.catalog.masked(self._workspace.masker)

    def catch_up(self, report: Report | None) -> None:
        """With the collections and the lock as they are now. A large catalog's audit waits until it is asked for."""
        self._count_uses(report)
        if not (self.baseline and self.baseline.is_chosen):
            self.compare_with_lock()
        if self.audit is None and len(to_json(self.catalog.items)) <= _QUICK_TO_AUDIT:
            self.run_audit()

    def findings_about(self, kind: str, name: str) -> list[Finding]:
        return self._findings.get((kind, name), [])

    def changes_to(self, kind: str, name: str) -> list[Change]:
        return self._changes.get((kind, name), [])

    def is_untested(self, kind: str, name: str) -> bool:
        return kind in ("tools", "prompts") and (kind[:-1], name) not in self._used

    def run_audit(self) -> None:
        """It must run on the main thread, where a pattern that never ends can be stopped."""
        self._take_audit(audit_catalog(self.catalog, self._workspace.masker))

    async def run_live_audit(self) -> None:
        """On connections of its own, since it changes the log level and subscribes."""
        settings = self.server.settings
        assert settings is not None
        connect = partial(opened, settings, self._workspace.masker)
        self._take_audit(await audit_server(connect, self._workspace.options.policy.timeout or DEFAULT_TIMEOUT))

    def audit_hosts(self) -> Audit:
        """Strict modes too. It is made again only when the user's own hosts have changed."""
        hosts = sorted(known_hosts().values(), key=lambda host: host.strict)
        if self.host_audit is None or [verdict.host for verdict in self.host_audit.hosts] != hosts:
            options = AuditOptions(only=[rule.id for rule in rules_of(hosts)], hosts=hosts)
            self.host_audit = audit_catalog(self.catalog, self._workspace.masker, options)
        return self.host_audit

    def reception(self, host: Host) -> Reception:
        return reception_of(host, self.catalog, self._workspace.masker)

    def _take_audit(self, audit: Audit) -> None:
        self.audit, self._findings = audit, defaultdict(list)
        for finding in audit.findings:
            self._findings[finding.kind, finding.name].append(finding)

    def collections(self) -> Iterator[tuple[Collection, str]]:
        """The open collections that use this server, and its key in each."""
        for document in self._workspace.documents.values():
            collection = document.loaded.collection
            if collection and (key := key_of_server(self.server, document, self._workspace.options.inputs.environ)):
                yield collection, key

    def _count_uses(self, report: Report | None) -> None:
        """The steps as they are written, and what the last run made of their loops and templates."""
        self.uses = []
        for collection, key in self.collections():
            self.uses += uses_in_collection(collection, key)
            for run in report.runs if report else ():
                self.uses += uses_in_run(run, key) if run.file == collection.file else ()
        self._used = {(use.type, use.name) for use in self.uses}

    def coverage(self) -> ServerCoverage:
        return coverage_of(self.masked_catalog, self.uses)

    def _locks(self) -> Iterator[tuple[Path, str | None]]:
        own = self.server.collection
        yield from [(lock_path(own), self.server.key)] if own and own.path else ()
        yield from ((lock_path(collection), key) for collection, key in self.collections())
        yield lock_path(), None

    def default_lock(self) -> Path:
        """The one that holds this server, or else the one that `workbench lock` would write."""
        holding = (path for path, _ in self._locks() if self.baseline and self.baseline.name == display_path(path))
        return next(holding, lock_path(self.server.collection))

    def compare_with_lock(self) -> None:
        self.lock_problem = baseline = None
        for path, key in self._locks():
            try:
                locked = read_contracts(path) if os.path.isfile(path) else {}
            except WorkbenchError as error:
                self.lock_problem = error
                break
            if found := key or self._namesake_in(locked):
                baseline = Baseline(display_path(path), locked[found]) if found in locked else None
                if baseline:
                    break
        self.compare(baseline)

    def _namesake_in(self, locked: dict[str, Catalog]) -> str | None:
        """A folder's `mcp.lock` may be another server's."""
        name = self.masked_catalog.identity.info.get("name")
        return next((key for key, catalog in locked.items() if catalog.identity.info.get("name") == name), None)

    def compare(self, baseline: Baseline | None) -> None:
        self.baseline, self._changes = baseline, defaultdict(list)
        old = baseline.catalog.masked(self._workspace.masker) if baseline else None
        self.changes = diff_catalogs(old, self.masked_catalog) if old else []
        for change in self.changes:
            self._changes[change.kind, change.name].append(change)

    def broken_steps(self) -> list[Change]:
        """Not masked."""
        found = []
        for collection, key in self.collections():
            scope = Scope(Path.cwd(), self._workspace.options.inputs.environ, lambda: "{{$tmp}}")
            found += broken_steps(collection, {key: self.catalog}, scope, {key: self.changes} if self.baseline else {})
        return found

    def write_lock(self, path: Path) -> None:
        """The other servers of a lock stay as they are."""
        for kind, reason in self.catalog.incomplete.items():
            raise WorkbenchError(f"the {kind} could not all be read: {reason}", "The lock would lack them.")
        keys = [key for place, key in self._locks() if os.path.abspath(place) == os.path.abspath(path)]
        locked = read_contracts(path) if os.path.isfile(path) and is_lock(path) else {}
        key = keys[0] if keys else None
        if key is None and len(locked) > 1:
            key = self._namesake_in(locked) or unique_name(self.server.name, set(locked))
        others = locked if key else {}
        write_atomically(path, lock_text({**others, key or DEFAULT_SERVER: self.masked_catalog}))
        self.lock_problem = None
        self.compare(Baseline(display_path(path), self.masked_catalog, is_chosen=not keys))
