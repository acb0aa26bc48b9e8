"""The demo server: a small notebook that uses most of what the protocol offers."""

import asyncio
import contextlib
from typing import Annotated, Any

from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, MCPServer, Resolve, Sample
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, Completion, CreateMessageResult, SamplingMessage, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

from mcp_workbench import __version__
from mcp_workbench.serving.demo.notebook import ChecklistItem, Export, Note, Notebook, NoteId, Priority, Reminder
from mcp_workbench.serving.demo.updates import INDEX, Updates

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_DESTROYS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_TONES = ("friendly", "formal", "blunt")


class NoteList(BaseModel):
    notes: list[Note]
    total: int


class Deleted(BaseModel):
    deleted: int


class Indexed(BaseModel):
    notes: int
    words: int


class Summary(BaseModel):
    id: int
    summary: str


class Confirmation(BaseModel):
    confirm: bool = Field(description="Yes, delete them all.")


def build_demo() -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer(
        "workbench-demo",
        version=__version__,
        instructions="A notebook kept in memory, for trying out MCP Workbench. It starts with two notes.",
        log_level="CRITICAL",
    )
    notebook, updates = Notebook(), Updates(server)
    _add_note_tools(server, notebook, updates)
    _add_asking_tools(server, notebook, updates)
    _add_slow_tools(server, notebook)
    _add_resources_and_prompts(server, notebook)
    return server


def _find(notebook: Notebook, note_id: int) -> Note:
    if note_id not in notebook.notes:
        raise ToolError(f"There is no note {note_id}.")
    return notebook.notes[note_id]


def _add_note_tools(server: MCPServer[Any], notebook: Notebook, updates: Updates) -> None:
    @server.tool(annotations=_ADDS)
    async def add_note(
        context: Context[Any, Any],
        title: Annotated[
            str, Field(description="A short heading.", min_length=1, max_length=200, examples=["Groceries"])
        ],
        body: Annotated[str, Field(description="The note's text, in Markdown.")] = "",
        tags: Annotated[list[str], Field(description="Labels to find the note by.")] = [],  # noqa: B006
        priority: Annotated[Priority, Field(description="How urgent the note is.")] = "normal",
        checklist: Annotated[list[ChecklistItem], Field(description="Things to tick off.")] = [],  # noqa: B006
        reminder: Annotated[Reminder | None, Field(description="When to be reminded.")] = None,
        request_id: Annotated[
            str | None, Field(description="Calls with the same value add one note between them.")
        ] = None,
    ) -> Note:
        """Add a note to the notebook, and return it with its new `id`."""
        note = Note(title=title, body=body, tags=tags, priority=priority, checklist=checklist, reminder=reminder)
        added = notebook.add(note, request_id)
        if added is note:
            await updates.notes_changed(context)
        return added

    @server.tool(annotations=_READS)
    async def get_note(id: NoteId) -> Note:
        """Read one note. An unknown `id` is an error."""
        return _find(notebook, id)

    @server.tool(annotations=_READS)
    async def list_notes(
        tag: Annotated[str | None, Field(description="Only notes with this tag.")] = None,
        limit: Annotated[int, Field(description="The most notes to return.", ge=1, le=100)] = 20,
    ) -> NoteList:
        """List the notes, oldest first. `total` counts those beyond the limit too."""
        notes = [note for note in notebook.notes.values() if tag is None or tag in note.tags]
        return NoteList(notes=notes[:limit], total=len(notes))

    @server.tool(annotations=_DESTROYS)
    async def delete_note(context: Context[Any, Any], id: NoteId) -> Deleted:
        """Delete one note for good. An unknown `id` is an error."""
        del notebook.notes[_find(notebook, id).id]
        await updates.notes_changed(context, id)
        return Deleted(deleted=1)


def _add_asking_tools(server: MCPServer[Any], notebook: Notebook, updates: Updates) -> None:
    async def ask_to_confirm() -> Elicit[Confirmation]:
        return Elicit("Delete every note in the notebook?", Confirmation)

    async def ask_for_summary(id: int) -> Sample:
        request = TextContent(type="text", text=f"Summarize in one sentence:\n\n{_find(notebook, id).as_markdown()}")
        return Sample([SamplingMessage(role="user", content=request)], max_tokens=100)

    @server.tool(annotations=_DESTROYS)
    async def clear_notes(
        context: Context[Any, Any], answer: Annotated[ElicitationResult[Confirmation], Resolve(ask_to_confirm)]
    ) -> Deleted:
        """Delete every note, after asking the user to confirm."""
        if not (isinstance(answer, AcceptedElicitation) and answer.data.confirm):
            return Deleted(deleted=0)
        deleted = list(notebook.notes)
        notebook.notes.clear()
        if deleted:
            await updates.notes_changed(context, *deleted)
        return Deleted(deleted=len(deleted))

    @server.tool(annotations=_READS)
    async def summarize_note(id: NoteId, reply: Annotated[CreateMessageResult, Resolve(ask_for_summary)]) -> Summary:
        """Have the client's model sum up a note in one sentence."""
        return Summary(id=id, summary=reply.content.text if isinstance(reply.content, TextContent) else "")


def _add_slow_tools(server: MCPServer[Any], notebook: Notebook) -> None:
    @server.tool(annotations=_READS)
    async def count_words(
        context: Context[Any, Any],
        seconds: Annotated[float, Field(description="How long to take over it.", ge=0, le=60)] = 1.0,
    ) -> Indexed:
        """Count the words in all notes, slowly, reporting progress on the way."""
        for part in range(1, 6):
            await asyncio.sleep(seconds / 5)
            await context.report_progress(part, 5, f"Counted part {part} of 5")
        return Indexed(
            notes=len(notebook.notes), words=sum(len(note.as_markdown().split()) for note in notebook.notes.values())
        )

    @server.tool(annotations=_ADDS)
    async def start_export() -> Export:
        """Start exporting the notebook as Markdown. Poll `get_export` until the job is done."""
        return notebook.start_export()

    @server.tool(annotations=_READS)
    async def get_export(
        job_id: Annotated[str, Field(description="The id that start_export gave.", examples=["export-1"])],
    ) -> Export:
        """Report how far an export has come. A finished one carries its `document`."""
        if job_id not in notebook.exports:
            raise ToolError(f"There is no export {job_id}.")
        return notebook.advance(notebook.exports[job_id])


def _add_resources_and_prompts(server: MCPServer[Any], notebook: Notebook) -> None:
    def by_text(note_id: str) -> Note | None:
        with contextlib.suppress(ValueError):
            return notebook.notes.get(int(note_id))
        return None

    @server.resource(INDEX, mime_type="application/json")
    async def index() -> list[dict[str, object]]:
        """The id and title of every note."""
        return [{"id": note.id, "title": note.title} for note in notebook.notes.values()]

    @server.resource("notes://note/{id}", mime_type="text/markdown")
    async def note(id: str) -> str:
        """One note, as Markdown."""
        if found := by_text(id):
            return found.as_markdown()
        raise ResourceNotFoundError(f"There is no note {id}.")

    @server.prompt()
    async def review_note(
        id: Annotated[str, Field(description="The note to review.")],
        tone: Annotated[str, Field(description="How the review should sound.")] = "friendly",
    ) -> str:
        """Ask a model to review a note."""
        if found := by_text(id):
            return f"Review this note in a {tone} tone:\n\n{found.as_markdown()}"
        raise MCPError(INVALID_PARAMS, f"There is no note {id}.")

    @server.completion()  # type: ignore[no-untyped-call, untyped-decorator]
    async def complete(reference: Any, argument: Any, context: Any) -> Completion:
        options = _TONES if argument.name == "tone" else map(str, notebook.notes)
        return Completion(values=[option for option in options if option.startswith(argument.value)][:100])
