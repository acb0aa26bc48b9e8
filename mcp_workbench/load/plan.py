"""What a load test is to do: how much, how fast, and with which rows."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.client.server_process import ServerProcesses
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, ServerAction, Step
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError, has_errors
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.core.secrets import Masker, secrets_in_pairs
from mcp_workbench.engine.cases import chosen_steps
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.player import Observer, Player
from mcp_workbench.engine.rows import DataRows, server_variables
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.servers import effective_servers, settle_server
from mcp_workbench.engine.suite import Suite
from mcp_workbench.engine.validation import static_problems
from mcp_workbench.engine.variables import Scope, TemporaryFolder, opening_scope
from mcp_workbench.servers.settings import ServerSettings


@dataclass(frozen=True)
class Schedule:
    """When users join and iterations start, and when the test ends.

    Times are seconds from the start. Users and iterations are numbered from 0, across all processes.
    """

    vus: int = 1
    duration: float | None = None
    iterations: int | None = None
    ramp_up: float = 0.0
    rate: float | None = None
    grace: float = 30.0
    processes: int = 1

    def joins_at(self, user: int) -> float:
        """Under a fixed rate it is the rate that ramps up, and all users are there from the start."""
        return 0.0 if self.rate else self.ramp_up * user / self.vus

    def planned_start(self, iteration: int) -> float:
        assert self.rate is not None
        if iteration < self.rate * self.ramp_up / 2:
            return math.sqrt(2 * iteration * self.ramp_up / self.rate)
        return iteration / self.rate + self.ramp_up / 2

    @property
    def total(self) -> int | None:
        """How many iterations there are to be, where that does not depend on the server."""
        if not (self.rate and self.duration):
            return self.iterations
        ramp = min(self.ramp_up, self.duration)
        arrivals = self.rate * (self.duration - ramp + (ramp**2 / (2 * self.ramp_up) if ramp else 0))
        return min(math.ceil(round(arrivals, 6)), self.iterations or math.ceil(arrivals))

    def users_of(self, process: int) -> range:
        return range(process, self.vus, self.processes)

    def iterations_of(self, process: int) -> Iterator[int]:
        """A share in proportion to the process's users, who each take the next when they are free."""
        numbers = itertools.count() if self.total is None else range(self.total)
        return (number for number in numbers if number % self.vus % self.processes == process)

    def share_of(self, process: int) -> int:
        """The length of `iterations_of`, if it has an end."""
        return sum(len(range(user, self.total or 0, self.vus)) for user in self.users_of(process))


@dataclass
class Script:
    """A checked collection with its rows."""

    collection: Collection
    rows: Sequence[RunOptions]
    masker: Masker
    warnings: list[Problem] = field(default_factory=list)
    rows_stay_with_users: bool = False
    """A row has a part in a server's settings, such as a user's token, so it must last as long as the connection."""

    async def start_servers(self, processes: ServerProcesses, temporary: TemporaryFolder) -> None:
        """A program behind a URL is started once, for all users."""
        row, ports = self.rows[0], {}
        scope = opening_scope(self.collection, row.inputs, self.masker, temporary)
        for key, spec in effective_servers(self.collection, row.servers).items():
            settings = None
            with contextlib.suppress(WorkbenchError):  # It waits for a step, or a step will report it.
                settings = settle_server(spec, scope, self.masker)
            if settings and settings.starts_http_server:
                await (process := processes.of(settings)).listening(settings, Tap(self.masker))
                ports[key] = process.port
        self.rows = [row.with_servers(running=ports) for row in self.rows] if ports else self.rows

    def player(self, user: int, observer: Observer) -> Player:
        return Player(self.collection, self.rows[user % len(self.rows)], self.masker, observer)

    def row(self, user: int, iteration: int) -> RunOptions:
        return self.rows[(user if self.rows_stay_with_users else iteration) % len(self.rows)]

    def steps(self) -> dict[KeyPath, Step]:
        """Those that are chosen, in file order."""
        chosen = chosen_steps(self.collection, self.rows[0])
        skipped = {("tests", index) for index, test in enumerate(self.collection.tests) if test.skip}
        steps = ((address, step) for address, step in self.collection.walk() if address[:2] not in skipped)
        return {address: step for address, step in steps if chosen is None or step in chosen}

    def label(self, address: KeyPath, step: Step | None = None) -> str:
        """Masked. Without a step it is that of the test at the address."""
        holder = self.collection.tests[int(address[1])].name if address[0] == "tests" else str(address[0])
        parts = ("" if address[0] == "steps" else holder, step.label if step else "")
        return self.masker.text(" › ".join(filter(None, parts)))


def _admit_loopback(settings: ServerSettings, scope: Scope) -> None:
    require_loopback(settings.url, "a load test sends many requests")


def read_script(path: Path, options: RunOptions, masker: Masker, *, allow_remote: bool = False) -> Script:
    """Raises with everything that would keep `workbench run` from starting, and for a server that is refused."""
    masker.add(list(secrets_in_pairs(options.inputs.environ)))
    options = options if allow_remote else options.with_servers(admit=_admit_loopback)
    if path.is_dir():
        raise WorkbenchError(f"{path} is a folder, and a load test plays one collection", "Name a file.")
    loaded = load(path)
    if loaded.collection is None or has_errors(loaded.problems):
        raise InvalidFileError(static_problems(loaded, options, masker, for_run=True))
    collection, rows, problems = loaded.collection, [options], list(loaded.problems)
    if options.suite.data:
        data = DataRows([collection], options, masker)
        rows = data.options_for(collection)
        problems += data.warnings
    if not options.selection.is_everything:
        # A run's own plan knows the slips that can be made in choosing steps.
        planned = Suite([path], rows[0].with_suite(data=None), lambda event: None, masker).plan()[0]
        problems += planned.result.problems if isinstance(planned, Run) else planned.problems
    for row in {frozenset(row.inputs.variables): row for row in rows}.values():
        problems += [] if has_errors(problems) else Run(collection, row, masker=masker).rehearse().problems
    if has_errors(problems):
        raise InvalidFileError(list(dict.fromkeys(problems)))
    script = Script(collection, rows, masker, list(dict.fromkeys(problems)))
    if not any(isinstance(step.action, ServerAction) for step in script.steps().values()):
        raise WorkbenchError(f"{collection.file} has no step that calls a server", "Add one, such as 'tool: NAME'.")
    from_rows = {name for row in rows for name in row.inputs.variables} - options.inputs.variables.keys()
    script.rows_stay_with_users = bool(from_rows & server_variables(collection, options))
    for row in rows if script.rows_stay_with_users else rows[:1]:
        _vet_servers(script, row)
    return script


def _vet_servers(script: Script, row: RunOptions) -> None:
    """All that can be made out now, needed or not. A player vets the rest when a step has filled in their settings."""
    with TemporaryFolder() as temporary:
        scope = opening_scope(script.collection, row.inputs, script.masker, temporary)
        for spec in effective_servers(script.collection, row.servers).values():
            settings = None
            with contextlib.suppress(WorkbenchError):
                settings = settle_server(spec, scope, script.masker)
            if settings and row.servers.admit:
                row.servers.admit(settings, scope)
