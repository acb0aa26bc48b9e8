"""The contract view: the selected server's audit, cost, changes, hosts, coverage and probe."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container

from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.client.tap import Tap
from mcp_workbench.collection.discovery import is_lock
from mcp_workbench.collection.model import Collection
from mcp_workbench.collection.templates import escape
from mcp_workbench.contract.audit.reports.markdown import audit_markdown
from mcp_workbench.contract.audit.reports.text import totals_text
from mcp_workbench.contract.diff.report import change_counts
from mcp_workbench.contract.files import read_contract
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, write_atomically
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.core.text import listing, one_line, plural
from mcp_workbench.inspection.documentation import documentation
from mcp_workbench.probe.model import ProbeOptions
from mcp_workbench.probe.prober import Probe
from mcp_workbench.probe.random_values import require_extra
from mcp_workbench.probe.report import findings_collection, progress_text
from mcp_workbench.reports.coverage import tally_text
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, Pane, in_background, shell
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, ConfirmDialog, InputDialog
from mcp_workbench.tui.panes import contract_entries as entries
from mcp_workbench.tui.panes.contract_entries import Entry
from mcp_workbench.tui.panes.messages import EditRequested, FormRequested, StatusChanged
from mcp_workbench.tui.saving import ask_for_path
from mcp_workbench.tui.widgets.rows import Reader, Rows
from mcp_workbench.tui.widgets.strips import Bar, Part, tab
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.contract_review import Baseline, ContractReview
from mcp_workbench.workspace.live_server import LiveServer, State

SECTIONS = ("Audit", "Cost", "Changes", "Hosts", "Model", "Coverage", "Probe")

_NOT_CONNECTED = "The selected server is not connected.\n\nGo to Explore (F2), and press Enter on it."
_ABOUT_PROBING = (
    "A probe calls tools with valid, boundary and invalid arguments, and reports crashes, hangs, leaked stack traces "
    "and the like.\n\np starts one, on a connection of its own."
)


class ContractView(Area):
    """The view of the selected server's audit, cost, changes, hosts, coverage and probe."""

    SCOPE = "contract"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, current_review: Callable[[], ContractReview | None]) -> None:
        super().__init__(id="contract")
        self.section = SECTIONS[0]
        self.review: ContractReview | None = None
        self.entries: list[Entry] = []
        self.probes: dict[LiveServer, Probe] = {}
        self.rows, self.details = Rows(lambda index, width: self.entries[index].row(width)), Reader()
        self.rows.can_rest = lambda index: self.entries[index].details is not None
        self._current_review = current_review
        self._header = Bar(self._header_parts, id="contract-header")
        self._list_pane, self._detail_pane = Pane(self.rows), Pane(self.details)
        self._labels: dict[str, str] = {}
        self._probing: Probe | None = None
        self._host: str | None = None
        """The one that the cursor was last on, whose model's view is shown."""

    def compose(self) -> ComposeResult:
        yield self._header
        yield Container(self._list_pane, self._detail_pane, classes="main")

    def on_mount(self) -> None:
        self._detail_pane.set_title("Details")
        self._ticker = self.set_interval(0.25, self._follow_probe, pause=True)

    def enter(self) -> None:
        self.rows.focus()
        self.reload()

    @property
    def _is_shown(self) -> bool:
        return not self.has_class("hidden")

    def reload(self) -> None:
        before, self.review = self.review, self._current_review()
        if self.review and self.review.audit is None:
            self.review.run_audit()
        self._show(None if self.review and before and self.review.server is before.server else 0)

    def _show(self, cursor: int | None = None) -> None:
        review, masker = self.review, self.workspace.masker
        self.entries, self._labels, summary, empty = [], {}, "", _NOT_CONNECTED
        if review and (audit := review.audit):
            coverage, probe = review.coverage(), self.probes.get(review.server)
            self._labels = {
                "Audit": f"{len(audit.findings):,}",
                "Cost": f"~{audit.cost.tokens:,}",
                "Changes": f"{len(review.changes):,}" if review.baseline else "",
                "Coverage": f"{coverage.tally().percent:.0f}%",
                "Probe": f"{len(probe.report.findings):,}" if probe else "",
            }
            match self.section:
                case "Audit":
                    self.entries, summary = list(entries.audit_entries(audit)), totals_text(audit)
                    more = "\n\na also checks how the running server behaves." * bool(audit.notes)
                    empty = f"The audit finds nothing.{more}"
                case "Cost":
                    self.entries, summary = list(entries.cost_entries(audit.cost)), "estimated tokens"
                    empty = "This server has no tools."
                case "Changes":
                    self.entries = list(entries.change_entries(review, masker))
                    summary = (
                        f"since {review.baseline.name}, {change_counts(review.changes)}" if review.baseline else ""
                    )
                    empty = self._why_no_changes(review)
                case "Hosts" | "Model":
                    try:
                        self.entries, summary = self._host_entries(review)
                    except WorkbenchError as error:  # In the user's own file of hosts.
                        empty = f"{error.problems[0]}\n\n{error.hint or ''}"
                    rows = (index for index, entry in enumerate(self.entries) if entry.host == self._host)
                    cursor = next(rows, cursor) if self.section == "Hosts" else cursor
                case "Coverage":
                    self.entries, summary = list(entries.coverage_entries(coverage)), tally_text(coverage.tally())
                    empty = "The collections in this folder use everything that the server offers."
                case _:
                    self.entries = list(entries.probe_entries(probe.report, masker)) if probe else []
                    summary = progress_text(probe.report) if probe and probe is self._probing else ""
                    empty = "Nothing so far. Esc stops." if probe else _ABOUT_PROBING
            if review.host_audit:
                usual = [verdict.verdict for verdict in review.host_audit.hosts if not verdict.host.strict]
                self._labels["Hosts"] = f"{usual.count('works')}/{len(usual)}"
        title = "Never used" if self.section == "Coverage" else self.section
        self._list_pane.set_title(title, text(one_line(self.masked(summary), 70)))
        self.rows.show(len(self.entries), cursor, self.masked(empty))
        self.on_rows_moved()
        self._header.refresh()

    def _host_entries(self, review: ContractReview) -> tuple[list[Entry], str]:
        audit = review.audit_hosts()
        host = next((each.host for each in audit.hosts if each.host.name == self._host), audit.hosts[0].host)
        self._host = host.name
        if self.section == "Hosts":
            return list(entries.host_entries(audit, self._details_width)), "verdicts, and estimated tokens"
        shown = entries.model_entries(review.reception(host), self.workspace.masker, self._details_width)
        return list(shown), f"what it receives from {host.title}"

    def _details_width(self) -> int:
        return self.details.scrollable_content_region.width - 1

    @staticmethod
    def _why_no_changes(review: ContractReview) -> str:
        if problem := review.lock_problem:
            return f"{problem.problems[0]}\n\n{problem.hint or ''}"
        if review.baseline:
            return f"Nothing has changed since {review.baseline.name}.\n\nd compares with something else."
        return "This server has no lock yet.\n\nl writes one; d compares with another server or a file."

    def _header_parts(self, width: int) -> tuple[Sequence[Part], Sequence[Part]]:
        def part(name: str) -> Part:
            return tab(f"{name} {self._labels.get(name, '')}".strip(), name == self.section, lambda: self._go_to(name))

        tabs, server = list(map(part, SECTIONS)), self.masked(self.review.server.name) if self.review else ""
        room = width - sum(label.cell_len for label, _ in tabs) - 2
        return tabs, [(text((one_line(server, max(room, 1)), "bold")), None)]

    def _go_to(self, section: str) -> None:
        self.section = section
        self._show(0)

    def action_turn(self, by: int) -> None:
        self._go_to(SECTIONS[(SECTIONS.index(self.section) + by) % len(SECTIONS)])

    @property
    def entry(self) -> Entry | None:
        return self.entries[self.rows.cursor] if self.entries else None

    def on_rows_moved(self) -> None:
        self._host = (self.entry and self.entry.host) or self._host
        self.details.say(self.entry.details() if self.entry and self.entry.details else [])
        self.post_message(StatusChanged())

    def on_rows_clicked(self, event: Rows.Clicked) -> None:
        if event.times > 1:
            self.action_open()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "open":
                return bool(self.entry and (self.entry.item or self.entry.step or self.entry.host))
            case "stop":
                return self._probing is not None
            case "probe":
                return self._probing is None
            case "save_findings":
                probe = self.probes.get(self.review.server) if self.review else None
                return self.section == "Probe" and bool(probe and probe.report.findings) and self._probing is None
        return self.review is not None or not self._is_shown  # The palette shows this view before it acts.

    def _connected(self) -> ContractReview:
        if self.review is None:
            raise WorkbenchError("the selected server is not connected", "Go to Explore (F2), and press Enter on it.")
        return self.review

    def action_open(self) -> None:
        entry = self.entry
        if entry and entry.step:
            self.post_message(EditRequested(Path(entry.step.file), line=entry.step.line))
        elif entry and entry.host:
            self._go_to("Model")
        elif entry and entry.item:
            self.post_message(FormRequested(*entry.item, escape(entry.arguments)))

    @in_background
    async def action_audit(self) -> None:
        app, review = shell(self), self._connected()
        app.show_notice("Auditing the running server…")
        app.let_keys_through()
        await review.run_live_audit()
        assert review.audit is not None
        app.show_notice(f"Audited: {totals_text(review.audit)}")
        self._go_to("Audit")

    @in_background
    async def action_lock(self) -> None:
        review = self._connected()
        if path := await ask_for_path(shell(self), "Write the lock", display_path(review.default_lock()), is_lock):
            review.write_lock(path)
            shell(self).show_notice(f"Wrote {display_path(path)}. 'workbench lock --check' holds the server to it.")
            self._go_to("Changes")

    @in_background
    async def action_compare(self) -> None:
        app, review = shell(self), self._connected()
        others = [
            Baseline(server.name, server.catalog)
            for server in self.workspace.servers
            if server is not review.server and server.state is State.CONNECTED and server.catalog
        ]
        options = [("Its lock", ""), ("A file…", "a lock, or the JSON of 'inspect'")]
        index = await app.ask(
            ChoiceDialog("Count changes from", [*options, *((other.name, "connected") for other in others)])
        )
        if index == 0:
            review.compare_with_lock()
        elif index == 1 and (name := await app.ask(InputDialog("The older contract"))):
            review.compare(Baseline(name, read_contract(Path(os.path.expanduser(name))), is_chosen=True))
        elif index and index > 1:
            review.compare(Baseline(others[index - 2].name, others[index - 2].catalog, is_chosen=True))
        self._go_to("Changes")

    @in_background
    async def action_write_markdown(self) -> None:
        app, review = shell(self), self._connected()
        options = [("Documentation", "of every tool, prompt and resource"), ("The audit", "with the context cost")]
        index = await app.ask(ChoiceDialog("Write as Markdown", options))
        if index is not None and (path := await ask_for_path(app, "Write to", ("TOOLS.md", "audit.md")[index])):
            assert review.audit is not None
            target = [self.masked(review.server.target)]
            write_atomically(
                path, audit_markdown(review.audit, target) if index else documentation(review.masked_catalog)
            )
            app.show_notice(f"Wrote {display_path(path)}")

    @in_background
    async def action_probe(self) -> None:
        app, review = shell(self), self._connected()
        require_extra()
        server, options = review.server, await self._probe_options(review)
        if options is None or server.settings is None:
            return
        tap = Tap(self.workspace.masker)
        self._probing = self.probes[server] = probe = Probe(server.settings, tap, options)
        self._go_to("Probe")
        self._ticker.resume()
        app.let_keys_through()
        try:
            await probe.execute()
        except WorkbenchError:
            del self.probes[server]
            raise
        finally:
            self._probing = None
            if self.is_attached and app.is_running:
                self._ticker.pause()
                self._show()
        app.show_notice(
            f"The probe made {plural(probe.report.calls, 'call')}: {plural(len(probe.report.findings), 'finding')}"
        )

    async def _probe_options(self, review: ContractReview) -> ProbeOptions | None:
        """Whatever could do harm is asked about first."""
        app, settings, tools = shell(self), review.server.settings, dict(review.catalog.named("tools"))
        readers = [name for name, tool in tools.items() if is_read_only(tool)]
        options = [(name, "" if name in readers else "may write") for name in tools]
        index = await app.ask(
            ChoiceDialog("Probe", [("Every read-only tool", self.masked(listing(readers)) or "none"), *options])
        )
        if index is None or settings is None:
            return None
        only = [options[index - 1][0]] if index else []
        risks = [f"{name} is not marked read-only." for name in only if name not in readers]
        try:
            require_loopback(settings.url, "")
        except WorkbenchError:
            risks.append("The server is not on this machine.")
        question = ConfirmDialog(
            "Probe", " ".join([*risks, "It will get hundreds of odd calls."]), "Do not", "Probe it"
        )
        if risks and (self.workspace.options.policy.safe or await app.ask(question) != "Probe it"):
            if self.workspace.options.policy.safe:
                raise WorkbenchError(f"--safe refuses this. {risks[0]}")
            return None
        return ProbeOptions(allow=only, only=only, allow_remote=bool(risks))

    def _follow_probe(self) -> None:
        if self.section == "Probe" and self._is_shown:
            self._show()

    def action_stop(self) -> None:
        if self._probing:
            self._probing.stop()

    async def finish(self) -> None:
        """Stop the probe, and wait until its server is gone."""
        self.action_stop()
        while self._probing:
            await asyncio.sleep(0.02)

    @in_background
    async def action_save_findings(self) -> None:
        app, server, workspace = shell(self), self._connected().server, self.workspace
        if server.spec and (path := await ask_for_path(app, "Save the findings as tests", "probe.mcp.yaml")):
            report, source = self.probes[server].report, server.collection or Collection("")
            content, needed = findings_collection(
                report, path, server.spec, source, workspace.options, workspace.masker
            )
            write_atomically(path, content)
            workspace.document(path).reload()
            app.show_notice(f"Wrote {display_path(path)}; F5 runs it." + f" It needs {listing(needed)}." * bool(needed))
            self.post_message(EditRequested(path.absolute()))
