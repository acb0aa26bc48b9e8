"""`--fix`: adding checks to the files that hold their steps, and changing nothing else."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mcp_workbench.collection.document import Document
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, KeyPath
from mcp_workbench.mutation.tape import Call
from mcp_workbench.yamlio.editor import data_of, insert_item, set_value, spread_if_long, value_at


class Fix:
    """The edits to a suite's files. Nothing is written before `save`."""

    def __init__(self, additions: Sequence[tuple[Call, JsonObject]]) -> None:
        self.warnings: list[Problem] = []
        self.added: dict[object, list[JsonObject]] = {}
        """By the place where the step is written."""
        self.lines: dict[tuple[str, int | None], int | None] = {}
        """The line that each step of an edited file has moved to."""
        self._documents: list[Document] = []
        by_file: defaultdict[str, dict[object, tuple[Call, list[JsonObject]]]] = defaultdict(dict)
        for call, check in additions:
            _, checks = by_file[call.written_at[0]].setdefault(call.written_at, (call, []))
            checks += [] if check in checks else [check]
        for file, steps in by_file.items():
            self._edit(Document(Path(file)), list(steps.values()))

    def _edit(self, document: Document, steps: list[tuple[Call, list[JsonObject]]]) -> None:
        collection, text = document.loaded.collection, document.text
        if collection is None or text != steps[0][0].exchange.step.origin.source.text:
            self._warn(f"{document.name} was left alone: it changed meanwhile", "Run the command again.")
            return
        if collection.dialect:
            self._warn(f"{document.name} was left alone: it is in another format", "Use 'workbench convert' first.")
            return
        addresses = {str(step.origin.position()): address for address, step in collection.walk()}
        for call, checks in steps:
            try:
                at = call.exchange.step.origin.position()
                text = spread_if_long(_with_checks(text, addresses[str(at)], checks), addresses[str(at)])
                self.added[call.written_at] = checks
            except WorkbenchError as error:
                self._warn(f"{call.site.location} was left alone: {error.message}", error.hint)
        document.edit(text)
        self._documents.append(document)
        edited = document.loaded.collection or collection
        for (_, old), (_, new) in zip(collection.walk(), edited.walk(), strict=True):
            if old.origin.source.name == collection.file:
                self.lines[collection.file, old.origin.line] = new.origin.line

    def _warn(self, message: str, hint: str | None) -> None:
        self.warnings.append(Problem(message, hint, severity="warning"))

    def save(self) -> None:
        for document in self._documents:
            document.save()

    def undo(self) -> None:
        for document in self._documents:
            if document.undo():
                document.save()


def _with_checks(text: str, address: KeyPath, checks: list[JsonObject]) -> str:
    path, step = (*address, "expect"), value_at(data_of(text), address)
    written = step.get("expect")
    wanted = [*(written if isinstance(written, list) else [written] if written else []), *checks]
    if not isinstance(written, list):
        return set_value(text, path, wanted)
    for index, check in enumerate(checks, len(written)):
        text = insert_item(text, (*path, index), check)
    return text
