"""The Edit view: the tree, the form of the selected part, and its result."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.timer import Timer

from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Change, Document
from mcp_workbench.core.errors import InvalidFileError, WorkbenchError
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.core.text import listing, one_line, plural
from mcp_workbench.engine import events
from mcp_workbench.engine.results import Report
from mcp_workbench.engine.suite import Suite
from mcp_workbench.reports import details
from mcp_workbench.tui.actions import bindings
from mcp_workbench.tui.base import Area, in_background, shell
from mcp_workbench.tui.borders import button
from mcp_workbench.tui.edit.form_pane import FormPane
from mcp_workbench.tui.edit.lower_panes import LowerPane, StepResultPane, VariablesPane, YamlPane
from mcp_workbench.tui.edit.steps_pane import StepsPane
from mcp_workbench.tui.panes.messages import DocumentChanged, RunRequested, StatusChanged
from mcp_workbench.tui.saving import save_document
from mcp_workbench.tui.widgets.strips import Part as Piece
from mcp_workbench.tui.widgets.text import text
from mcp_workbench.workspace.editing.cells import Request
from mcp_workbench.workspace.editing.known_lists import connect, name_of, server_for
from mcp_workbench.workspace.editing.part_form import PartForm
from mcp_workbench.workspace.editing.sheet import Sheet
from mcp_workbench.workspace.editing.step_call import StepCall
from mcp_workbench.workspace.editing.tree import Node
from mcp_workbench.workspace.outline import addresses_for
from mcp_workbench.workspace.workspace import Workspace

if TYPE_CHECKING:
    from mcp_workbench.mutation.mutator import Mutator

_WIDE = 170
_SETTLE_SECONDS = 0.06
"""The cursor passes over rows faster than their panes are worth drawing."""
_TYPING_SECONDS = 0.25


class EditView(Area):
    """The view in which collections are edited, and their steps tried."""

    SCOPE = "edit"
    BINDINGS: ClassVar[list[BindingType]] = bindings(SCOPE)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id="edit")
        self.editor = FormPane()
        self.steps = StepsPane(workspace, self.editor.commit)
        self.result, self.preview, self.variables = StepResultPane(), YamlPane(), VariablesPane()
        self.suite: Suite | Mutator | None = None
        """What is running."""
        self.report: Report | None = None
        """Of the last run in place."""
        self._lower: list[LowerPane] = [self.result, self.preview, self.variables]
        self._chosen_lower: LowerPane | None = None
        self._settling: Timer | None = None
        self._turn = asyncio.Lock()
        for pane in self._lower:
            pane.reveal = partial(self._choose_lower, pane)

    def compose(self) -> ComposeResult:
        yield Container(self.steps, classes="side")
        yield Container(self.editor, Container(*self._lower, id="lower", classes="main"), classes="main")

    def enter(self) -> None:
        self.steps.enter()

    def on_resize(self) -> None:
        self._show_lower()

    @property
    def path(self) -> Path | None:
        """Of the selected file or folder."""
        return self.steps.node.path if self.steps.node else None

    @property
    def form(self) -> PartForm | None:
        return self.editor.sheet.form if self.editor.sheet else None

    @property
    def being_typed_in(self) -> Document | None:
        """It must not be read again from under what is typed."""
        return self.form.document if self.form and self.editor.has_unwritten_text else None

    def apply_pending(self) -> bool:
        """Whether all that is typed is now in the document."""
        with contextlib.suppress(WorkbenchError):
            self.editor.commit()
        return not self.editor.has_unwritten_text

    def go_to(self, document: Document | None = None, address: KeyPath | None = None, *, edit: bool = False) -> None:
        """Show that part, or else the selected one as it is now. To `edit` it puts the cursor where it failed."""
        if document is None:
            self.steps.reload()
            self._show_part(is_stale=True)
        elif self.apply_pending():
            self.steps.reload(document, address)
            self._show_part(from_start=True)
            if edit and self.form:
                self.screen.set_focus(self.editor.view)

    def lists_changed(self) -> None:
        """A server has connected, or lists something else now."""
        if self.form and self.form.part.kind == "step":
            self._show_part(is_stale=True)

    def on_tree_pane_picked(self, event: StepsPane.Picked) -> None:
        if self.form and not self.apply_pending():
            self.steps.reload(self.form.document, self.form.part.address)
            self.editor.enter()
            return
        if self._settling:
            self._settling.stop()
        if not event.wants_to_edit:
            delay = _TYPING_SECONDS if self.steps.filter.has_focus else _SETTLE_SECONDS
            self._settling = self.set_timer(delay, self._show_part)
            return
        self._show_part(from_start=True)
        if self.form:
            self.screen.set_focus(self.editor.view)
        if spot := event.at:
            self.editor.act(lambda sheet: sheet.open_at(*spot))

    def _show_part(self, *, from_start: bool = False, is_stale: bool = False) -> None:
        """The cursor keeps its place in a form that is only made again."""
        node, before = self.steps.node, self.editor.sheet
        is_same = bool(node and before and (before.form.document.path, before.form.part.address) == node.key)
        if node is None or node.document is None or (notice := _why_no_form(node)):
            had_focus = self.editor.has_focus_within
            self.editor.show(None, self._about(node) if node is None or node.document is None else notice)
            if had_focus:
                self.steps.enter()
        elif not (is_same and before and before.form.is_current) or (
            from_start and not self.editor.has_unwritten_text and not self.editor.area
        ):
            sheet = Sheet(PartForm(self.workspace, node.document, node.part))
            if before and is_same and not from_start:
                sheet.find(*before.place)
            self.editor.show(sheet)
        elif is_stale:
            self.editor.act(Sheet.catch_up)
        self._show_surroundings()

    def _about(self, node: Node | None) -> str:
        if node is None or node.folder is None:
            return "n starts a collection, and t a test in a new one."
        count = plural(self.steps.model.tally(node.folder)[0], "collection")
        return f"{count}. ^R runs them, S scores them, and n starts another."

    def _show_surroundings(self) -> None:
        document, part = self.steps.current or (None, None)
        errors = self.workspace.errors_in(document, part.address) if document and part and part.address else []
        self.editor.view.problem = " ".join(filter(None, (f"{errors[0].message}.", errors[0].hint))) if errors else ""
        self.editor.view.redraw()
        self.show_state()
        self._show_lower()
        self.post_message(StatusChanged())

    def show_state(self) -> None:
        """The form's border: what it is, how it last went, and its buttons."""
        node, form = self.steps.node, self.form
        title = self.steps.model.title(node) if node else "Step"
        server = server_for(self.workspace, form.document, str(form.value.get("server", ""))) if form else None
        where = f" on {name_of(server)}" if server and form and form.action in ("tool", "prompt", "resource") else ""
        self.editor.set_top([(text(one_line(self.masked(title), 120), (self.masked(where), "not bold dim")), None)])
        run = partial(self.app.run_action, default_namespace=self)
        pieces: list[Piece] = []
        if self.editor.area:
            pieces.append((text("^J goes back"), None))
        if outcome := form.around.outcome if form else None:
            result = outcome.result
            took = f" {details.step_duration(result)}" * bool(result.timing.shown_ms)
            mark, is_edited = details.MARKS[result.status], form and outcome.written != form.value
            pieces.append((text((f"{mark.text} before the edit", "dim")) if is_edited else text(mark, took), None))
        if node and node.document and node.document.is_dirty:
            pieces.append((text(("changed on disk" * node.document.changed_on_disk(), "yellow")), None))
            pieces.append(button("Save", partial(run, "save"), "yellow"))
        if node and node.part.kind in ("file", "folder") and not self.suite:
            pieces.append(button("Score", partial(run, "score(False)")))
        if node:
            pieces.append(button("Stop", self.stop, "red") if self.suite else button("Run", partial(run, "run_step")))
        self.editor.set_bottom(pieces)

    def _choose_lower(self, pane: LowerPane) -> None:
        self._chosen_lower = pane
        self._show_lower()

    def _show_lower(self) -> None:
        """Until one is chosen: the result where there is one, and the YAML where there is none."""
        form, (document, part) = self.form, self.steps.current or (None, None)
        call = StepCall.of(self.workspace, form) if form else None
        shown = self._chosen_lower or (self.result if call or self.suite else self.preview)
        shows_all = self.app.size.width >= _WIDE
        for pane in self._lower:
            pane.set_class(not shows_all and pane is not shown, "hidden")
            pane.set_top([(text(pane.NAME), None)] if shows_all else self._lower_tabs(pane))
        if call:
            self.result.show_step(call)
        else:
            self.result.clear("^R runs it here, with the set-up that it needs." if document and not self.suite else "")
        self.result.set_class(bool(self.suite or (call and call.is_stale)), "stale")
        if shows_all or shown is self.preview:
            self.preview.show(document, part.address if part and part.kind != "inherited" else ())
        if shows_all or shown is self.variables:
            self.variables.show(form.around if form else None)

    def _lower_tabs(self, shown: LowerPane) -> Sequence[Piece]:
        tabs = [(text((pane.NAME, "bold blue" if pane is shown else "not bold")), pane.enter) for pane in self._lower]
        return [piece for tab in tabs for piece in ((text("  "), None), tab)][1:]

    def on_form_pane_edited(self) -> None:
        form = self.form
        if form and form.part.kind == "file":
            self.workspace.refresh_servers()
        self.steps.reload()
        if form and self.steps.current and self.steps.current[0] is form.document:
            form.part = self.steps.current[1] if self.steps.current[1].address == form.part.address else form.part
        self._show_surroundings()

    @in_background
    async def on_form_pane_requested(self, event: FormPane.Requested) -> None:
        form = self.form
        if event.request is Request.RUN_AGAIN:
            self.action_run_step()
        elif event.request is Request.SHOW_ENVIRONMENT:
            self.go_to()
        elif form and (server := server_for(self.workspace, form.document, str(form.value.get("server", "")))):
            shell(self).let_keys_through()
            await connect(server, self.workspace)

    def on_step_result_pane_pinned(self) -> None:
        call, form = self.result.call, self.form
        if isinstance(call, StepCall) and form and self.editor.sheet:
            try:
                tab = call.write_to(form)
            except WorkbenchError as error:
                shell(self).show_error(error)
            else:
                self.editor.act(lambda sheet: sheet.show_tab(tab or sheet.tab_name))
            self.on_form_pane_edited()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        current = self.steps.current
        if action in ("back", "find", "save_all"):
            return True
        if action == "accept":
            return self.editor.check_action(action, parameters)
        if action in ("run_step", "score"):
            return self.steps.node is not None
        return current is not None and (action != "run_up_to" or current[1].kind == "step")

    def action_accept(self) -> None:
        """From the tree and the result too, since the form offers it wherever the focus is."""
        self._show_part()
        self.editor.accept()

    def action_find(self) -> None:
        self.editor.commit()
        self.steps.start_filter()

    async def action_back(self) -> None:
        if self.suite:
            self.stop()
        elif self.editor.area:
            await self.editor.action_expand()
        else:
            self.editor.commit()
            self.steps.enter()

    def action_undo(self) -> None:
        if self.apply_pending():
            self._travel(Document.undo, "Undid", "There is nothing to undo")
        else:
            self.editor.act(Sheet.revert)
            shell(self).show_notice("Undid the typing")

    def action_redo(self) -> None:
        self.editor.commit()
        self._travel(Document.redo, "Redid", "There is nothing to redo")

    def _travel(self, move: Callable[[Document], Change | None], did: str, nothing: str) -> None:
        assert self.steps.current is not None
        document, part = self.steps.current
        change = move(document)
        shell(self).show_notice(f"{did} {change.what}" if change else nothing)
        self.steps.reload(document, change.address if change and change.address else part.address)
        self._show_part()

    @in_background
    async def action_save(self) -> None:
        self.editor.commit()
        assert self.steps.current is not None
        document = self.steps.current[0]
        others = sorted(self.steps.saved_together.get(document, set()) - {document}, key=lambda other: other.path)
        await self._save([document, *others], f"{document.name} has no unsaved edits")

    @in_background
    async def action_save_all(self) -> None:
        self.editor.commit()
        await self._save(list(self.workspace.documents.values()), "There are no unsaved edits")

    async def _save(self, documents: list[Document], nothing: str) -> None:
        unsaved, saved = [document for document in documents if document.is_dirty], []
        for document in unsaved:
            if not await save_document(shell(self), document):
                break
            saved.append(document)
            self.steps.saved_together.pop(document, None)
        if saved or not unsaved:
            shell(self).show_notice(f"Saved {listing(document.name for document in saved)}" if saved else nothing)
        self.workspace.reload_dependents(saved)
        if documents:
            self.post_message(DocumentChanged(documents[0].path))

    @in_background
    async def action_run_step(self) -> None:
        await self._run(up_to=False)

    @in_background
    async def action_run_up_to(self) -> None:
        await self._run(up_to=True)

    async def _run(self, *, up_to: bool) -> None:
        """A run in progress is stopped first. A folder is too much to follow here, and goes to the Run view."""
        self.editor.commit()
        node, workspace = self.steps.node, self.workspace
        assert node is not None
        if node.document is None:
            self.post_message(RunRequested([node.path]))
            return
        async with self._own_turn():
            wanted = self.steps.model.addresses_under(node)
            addresses = addresses_for(node.document, wanted, up_to=up_to) if node.part.address else None
            written = workspace.written()
            suite = Suite([node.path], workspace.options_in_place(node.path, addresses), self._listen, workspace.masker)
            with self._waiting_for(suite):
                report = await suite.execute()
            workspace.results.record(report, written)
            self._show_outcome(node, report, written[node.path])
            self.report = report

    def _own_turn(self) -> asyncio.Lock:
        self.stop()
        shell(self).clear_notifications()
        shell(self).let_keys_through()
        return self._turn

    @contextlib.contextmanager
    def _waiting_for(self, suite: "Suite | Mutator") -> Iterator[None]:
        self.suite = suite
        self._chosen_lower = None if self._chosen_lower is not self.result else self.result
        self.result.wait()
        self._show_part()
        try:
            yield
        finally:
            self.suite = None
            self.result.stop_waiting()

    @in_background
    async def action_score(self, everything: bool) -> None:
        from mcp_workbench.tui.edit.scoring import ask_how_to_score, outcome_words, progress_of, refusal

        self.editor.commit()
        app, node, workspace = shell(self), self.steps.node, self.workspace
        assert node is not None
        path = workspace.root if everything else node.path
        if (mutator := await ask_how_to_score(app, path, lambda now: self.result.progress(progress_of(now)))) is None:
            return
        async with self._own_turn():
            written = workspace.written()
            try:
                with self._waiting_for(mutator):
                    report = await mutator.execute()
                if not report.interrupted:
                    workspace.scores.record(report, written)
            except InvalidFileError as error:
                raise refusal(error) from None
            finally:
                if mutator.first_run:
                    workspace.results.record(mutator.first_run, written)
                self.go_to()
            for other in workspace.scores.paths:
                workspace.document(other)
            if self._is_left_alone(node, written.get(node.path)) and report.survivors and not report.interrupted:
                self.steps.action_next_survivor()
            app.show_notice(outcome_words(report))

    def _is_left_alone(self, node: Node, written: str | None) -> bool:
        """Only then may the cursor be moved: keys that are on their way would land in the wrong cell."""
        is_unchanged = node.document is None or (node.document.text == written and not self.being_typed_in)
        return is_unchanged and self.steps.node is not None and self.steps.node.key == node.key

    def _listen(self, event: events.RunEvent) -> None:
        if isinstance(event, events.FrameSeen):
            self.workspace.note_frame(event.run.collection_name if event.key == "default" else event.key, event.frame)
        elif isinstance(event, events.ServerStarting):
            self.result.progress({"message": "starting the server"})
        elif isinstance(event, events.StepStarted):
            self.result.progress({"message": event.step.name})
        elif isinstance(event, events.StepProgressed):
            self.result.progress(event.report)
        elif isinstance(event, events.StepRetrying):
            self.result.progress({"message": f"attempt {event.step.timing.attempts}: {event.reason}"})

    def _show_outcome(self, node: Node, report: Report, written: str) -> None:
        app, run = shell(self), report.runs[0]
        failure = next(iter(run.failures), None)
        assert node.document is not None
        outcomes = self.workspace.results.of(node.document).outcomes
        at = next((address for address, outcome in outcomes.items() if outcome.result is failure), None)
        if at and at[: len(node.part.address)] == node.part.address and self._is_left_alone(node, written):
            self.go_to(node.document, at)
            return
        self.go_to()
        if run.errors:
            app.show_notice("\n".join(filter(None, (str(run.errors[0]), run.errors[0].hint))), is_error=True)
        elif failure:
            app.show_notice(f"'{failure.name}' failed: {failure.message}", is_error=True)

    def stop(self) -> None:
        if self.suite:
            self.suite.stop()

    async def finish(self) -> None:
        """Stop, and wait for the clean-up steps and the servers. What is typed is written, to be rescued."""
        self.apply_pending()
        self.stop()
        async with self._turn:
            pass


def _why_no_form(node: Node) -> str:
    assert node.document is not None
    if node.document.data is None:
        return "This file cannot be read; its error is under the YAML.\n\ne opens it in your editor at that line."
    if dialect := dialect_of(node.document.data):
        return (
            f"This is an {dialect} file. F5 runs it as it is, "
            "but it is not edited here.\n\nEnter converts it to a new file."
        )
    if node.part.kind == "inherited":
        return f"These steps come from {node.part.detail}.\n\nEnter goes there."
    return f"a adds a step to '{node.part.label}', and p pastes one." if node.part.kind == "section" else ""
