"""The demo's domain: a notebook that lives in memory."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

NoteId = Annotated[int, Field(description="The note's id, as add_note and list_notes give it.", ge=1)]
Priority = Literal["low", "normal", "high"]


class ChecklistItem(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(description="What is to be done.", min_length=1)
    done: bool = Field(default=False, description="Whether it is ticked off.")


class Reminder(BaseModel):
    model_config = ConfigDict(extra="forbid")

    on: str = Field(
        description="The day, as YYYY-MM-DD.", pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", examples=["2030-01-02"]
    )
    repeat: Literal["never", "daily", "weekly"] = Field(default="never", description="How often it comes back.")


class Note(BaseModel):
    id: int = 0
    title: str
    body: str = ""
    tags: list[str] = []
    priority: Priority = "normal"
    checklist: list[ChecklistItem] = []
    reminder: Reminder | None = None
    created_at: str = Field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )

    def as_markdown(self) -> str:
        checklist = "\n".join(f"- [{'x' if item.done else ' '}] {item.text}" for item in self.checklist)
        return "\n\n".join(filter(None, (f"# {self.title}", self.body, checklist)))


class Export(BaseModel):
    job_id: str
    status: Literal["running", "done"] = "running"
    percent: int = 0
    document: str | None = None


class Notebook:
    """The demo's notes and export jobs, in memory."""

    def __init__(self) -> None:
        self.notes: dict[int, Note] = {}
        self.exports: dict[str, Export] = {}
        self._by_request: dict[str, Note] = {}
        self._last_id = 0
        self.add(Note(title="Welcome", body="These notes live in memory. **Change anything.**", tags=["demo"]))
        steps = [ChecklistItem(text="Call a tool", done=True), ChecklistItem(text="Save it as a test")]
        self.add(Note(title="First steps", tags=["demo", "todo"], priority="high", checklist=steps))

    def add(self, note: Note, request_id: str | None = None) -> Note:
        if request_id in self._by_request:
            return self._by_request[request_id]
        note.id = self._last_id = self._last_id + 1
        self.notes[note.id] = note
        if request_id is not None:
            self._by_request[request_id] = note
        return note

    def start_export(self) -> Export:
        export = Export(job_id=f"export-{len(self.exports) + 1}")
        self.exports[export.job_id] = export
        return export

    def advance(self, export: Export) -> Export:
        """Each look moves a job on, so that polling it takes the same course on any machine."""
        export.percent = min(export.percent + 34, 100)
        if export.percent == 100 and export.document is None:
            export.status, export.document = "done", "\n\n".join(note.as_markdown() for note in self.notes.values())
        return export
