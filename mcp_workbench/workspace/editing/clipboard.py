"""Cutting and pasting steps and tests, with their comments, within a file and between files."""

from collections.abc import Iterable
from typing import NamedTuple

from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_object
from mcp_workbench.workspace.editing.additions import end_of, with_holder
from mcp_workbench.workspace.editing.tree import SuiteTree
from mcp_workbench.workspace.outline import Part, place_after, remove, with_own_names
from mcp_workbench.yamlio import editor as editing


class Clipping(NamedTuple):
    """A step or a test that was cut or copied."""

    source: Document
    part: Part
    value: Json
    lines: list[str] | None
    """As it was written, if that can stand anywhere."""


def copy(document: Document, part: Part) -> Clipping:
    value = editing.value_at(document.data, part.address)
    return Clipping(document, part, value, editing.item_as_written(document.text, part.address))


def paste(clipping: Clipping, document: Document, near: Part, *, keeps_names: bool = False) -> tuple[str, KeyPath]:
    """The new text, and where the clipping is in it."""
    data = as_object(document.data)
    if clipping.part.kind != "test":
        address = place_after(near, data)
    elif data.get("steps"):
        raise WorkbenchError(f"{document.name} has steps, not tests", "Press t there: its steps become a test.")
    else:
        address = ("tests", int(near.address[1]) + 1) if near.address[:1] == ("tests",) else end_of(data, ("tests",))
    value = clipping.value if keeps_names else with_own_names(clipping.value, data, address)
    lines = clipping.lines if value == clipping.value else None
    return editing.insert_item(with_holder(document.text, address), address, value, lines), address


def destinations(
    tree: SuiteTree, documents: Iterable[Document], source: Document, moved: Part
) -> list[tuple[Document, Part, str]]:
    """What could take the part, each with its name; the source's own come first."""
    found = []
    for document in sorted(documents, key=lambda document: document is not source):
        if document.data is None or dialect_of(document.data):
            continue
        file, *parts = tree.parts(document)
        if not document.data.get("steps" if moved.kind == "test" else "tests"):
            found.append((document, file, file.label))
        for part in parts if moved.kind == "step" else ():
            is_inside = document is source and part.address[: len(moved.address)] == moved.address
            if part.kind in ("test", "section", "stream") and not is_inside:
                found.append((document, part, f"{file.label} › {part.label}"))
    return found


def move(source: Document, part: Part, document: Document, holder: Part) -> KeyPath:
    """To the end of `holder`. Neither file changes unless both can."""
    what, (pasted, address) = (
        f"moving {part.label}",
        paste(copy(source, part), document, holder, keeps_names=document is source),
    )
    if document is not source:
        source.edit(remove(source.text, part.address)[0], what, part.address)
        document.edit(pasted, what, address)
        return address
    size = len(part.address) - 1
    if address[:size] == part.address[:size] and int(address[size]) > int(part.address[size]):
        address = (*address[:size], int(address[size]) - 1, *address[size + 1 :])
    document.edit(remove(pasted, part.address)[0], what, address)
    return address
