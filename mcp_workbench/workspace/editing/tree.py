"""The tree of folders, collections, tests and steps. Only what is unfolded is ever listed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcp_workbench.collection.dialects.detect import dialect_of
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.model import FIXTURES
from mcp_workbench.core.files import display_path
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.engine.results import Status
from mcp_workbench.workspace.editing.last_results import worst
from mcp_workbench.workspace.outline import Part, outline
from mcp_workbench.workspace.workspace import Workspace

_UNFOLDED_AT_FIRST = 20
"""A lone file shows its tests' steps if it has no more parts than this."""


@dataclass(eq=False)
class Folder:
    name: str
    path: Path
    folders: "dict[str, Folder]" = field(default_factory=dict)
    documents: list[Document] = field(default_factory=list)

    def all_documents(self) -> Iterator[Document]:
        for folder in self.folders.values():
            yield from folder.all_documents()
        yield from self.documents


class Node(NamedTuple):
    """One row of the tree: a folder, or a part of a document."""

    path: Path
    part: Part
    depth: int
    document: Document | None = None
    folder: Folder | None = None
    is_open: bool | None = None
    """None if there is nothing in it."""

    @property
    def key(self) -> tuple[Path, KeyPath]:
        return self.path, self.part.address


class _Outline(NamedTuple):
    loaded: object
    parts: list[Part]
    """The file's own comes first."""
    words: list[str]
    all_words: str
    holders: list[list[int]]
    """For each part, the indices of those that hold it."""


def file_part(document: Document) -> Part:
    collection = document.loaded.collection
    is_named = collection is not None and "name" in collection.origin.value
    return Part("file", (), 0, collection.name if collection and is_named else document.path.name)


def _inherited(document: Document, when: str) -> Iterator[Part]:
    collection = document.loaded.collection
    for name in (name for name in FIXTURES if name.startswith(when)):
        if collection and name in collection.fixtures and (writer := collection.writer_of(name)) is not collection:
            yield Part("inherited", (name,), 1, name.replace("_", " "), writer.file, "↑")


def _holders(parts: list[Part]) -> list[list[int]]:
    found, chain = [], list[int]()
    for at, part in enumerate(parts):
        found.append(chain[: part.depth])
        chain = [*found[-1], at]
    return found


def _in_natural_order(path: Path) -> list[list[str | int]]:
    """`file9` comes before `file10`."""
    return [
        [int(piece) if at % 2 else piece.lower() for at, piece in enumerate(re.split("([0-9]+)", name))]
        for name in path.parts
    ]


class SuiteTree:
    """The rows of the tree, as it is folded and filtered."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.nodes: list[Node] = []
        self.query = ""
        self.best = self.matches = 0
        """Under a filter, the row of the best match, and how many there are."""
        self._root = Folder("", workspace.folder)
        self._paths: list[Path] = []
        self._ranks: list[tuple[int, int]] = []
        self._chosen: dict[tuple[Path, KeyPath], bool] = {}
        self._outlines: dict[Document, _Outline] = {}
        self._statuses: dict[Folder, tuple[int, Status | None]] = {}

    def parts(self, document: Document) -> list[Part]:
        return self._outline(document).parts

    def _outline(self, document: Document) -> _Outline:
        known = self._outlines.get(document)
        if known is None or known.loaded is not document.loaded:
            inner = outline(document.data) if document.data and not dialect_of(document.data) else ()
            parts = [file_part(document), *_inherited(document, "before"), *inner, *_inherited(document, "after")]
            words = [f"{part.label} {part.detail}".strip().lower() for part in parts]
            words[0] += f" {document.path.name.lower()}"
            known = self._outlines[document] = _Outline(document.loaded, parts, words, " ".join(words), _holders(parts))
        return known

    def _sort_into_folders(self) -> None:
        documents, top = self._workspace.documents, self._workspace.folder
        if self._paths == list(documents):
            return
        self._paths, self._root = list(documents), Folder("", top)
        self._outlines = {document: known for document, known in self._outlines.items() if document.path in documents}
        for path, document in sorted(documents.items(), key=lambda pair: _in_natural_order(pair[0])):
            is_inside = path.parts[: len(top.parts)] == top.parts
            folder = self._root
            for name in path.parts[len(top.parts) : -1] if is_inside else [display_path(path.parent)]:
                if name not in folder.folders:
                    folder.folders[name] = Folder(name, folder.path / name if is_inside else path.parent)
                folder = folder.folders[name]
            folder.documents.append(document)

    def refresh(self) -> None:
        self._sort_into_folders()
        self._statuses = {}
        self._ranks = []
        self.nodes = list(self._matching(self._root, 0, "") if self.query.strip() else self._inside(self._root, 0))
        if self.query.strip():
            self.matches = sum(rank < _CONTEXT for rank in self._ranks)
            self.best = min(range(len(self.nodes)), key=self._ranks.__getitem__, default=0)

    def _inside(self, folder: Folder, depth: int) -> Iterator[Node]:
        for inner in folder.folders.values():
            is_alone = len(folder.folders) == 1 and not folder.documents
            is_open = self._chosen.get((inner.path, ()), is_alone)
            yield _folder_node(inner, depth, is_open=is_open)
            yield from self._inside(inner, depth + 1) if is_open else ()
        for document in folder.documents:
            if self._chosen.get((document.path, ()), len(self._paths) == 1):
                yield from self._unfolded(document, depth)
            else:
                yield Node(document.path, file_part(document), depth, document, is_open=False)

    def _unfolded(self, document: Document, depth: int) -> Iterator[Node]:
        parts, hidden_below = self.parts(document), None
        for index, part in enumerate(parts):
            if hidden_below is not None and part.depth > hidden_below:
                continue
            holds_parts = index + 1 < len(parts) and parts[index + 1].depth > part.depth
            by_itself = part.depth != 1 or part.kind == "step" or len(parts) <= _UNFOLDED_AT_FIRST
            is_open = self._chosen.get((document.path, part.address), by_itself)
            hidden_below = None if is_open else part.depth
            yield Node(document.path, part, depth + part.depth, document, is_open=is_open if holds_parts else None)

    def _matching(self, folder: Folder, depth: int, around: str) -> Iterator[Node]:
        for inner in folder.folders.values():
            self._ranks.append(_CONTEXT)
            if found := list(self._matching(inner, depth + 1, f"{around} {inner.name.lower()}/")):
                yield from (_folder_node(inner, depth, is_open=True), *found)
            else:
                self._ranks.pop()
        for document in folder.documents:
            yield from self._matching_parts(document, depth, around)

    def _matching_parts(self, document: Document, depth: int, around: str) -> Iterator[Node]:
        """Each word is in the part or in what holds it, and one at least in the part itself."""
        _, parts, words, all_words, holders = self._outline(document)
        query = self.query.lower().strip()
        wanted = query.split()
        if not all(word in all_words or word in around for word in wanted):
            return
        own = [f"{words[0]} {around}", *words[1:]]
        hits = {at for word in wanted for at, text in enumerate(own) if word in text}
        shown: set[int] = set()
        for at in sorted(hits):
            if len(wanted) > 1 and not all(map(" ".join(own[up] for up in (*holders[at], at)).__contains__, wanted)):
                continue
            for up in holders[at]:
                if up not in shown:
                    shown.add(up)
                    self._ranks.append(_CONTEXT)
                    yield Node(document.path, parts[up], depth + parts[up].depth, document, None, True)
            shown.add(at)
            self._ranks.append(_rank(query, parts[at], words[at]))
            yield Node(document.path, parts[at], depth + parts[at].depth, document)

    def fold(self, node: Node, *, is_open: bool) -> None:
        self._chosen[node.key] = is_open
        self.refresh()

    def reveal(self, document: Document, address: KeyPath) -> int:
        """Unfold what holds the part, and return its row; if it is gone, that of the nearest."""
        parts = self.parts(document)

        def closeness(index: int) -> tuple[int, int]:
            place = parts[index].address
            shared = sum(place[: size + 1] == address[: size + 1] for size in range(min(len(place), len(address))))
            return shared, index if shared < min(len(place), len(address)) else -len(place)

        address = parts[max(range(len(parts)), key=closeness)].address
        self._chosen |= {(folder, ()): True for folder in document.path.parents}
        self._chosen |= {(document.path, address[:size]): True for size in range(len(address) or 1)}
        self.refresh()
        return self.row_of((document.path, address)) or 0

    def row_of(self, key: tuple[Path, KeyPath]) -> int | None:
        rows = (row for row, node in enumerate(self.nodes) if node.part.address == key[1] and node.path == key[0])
        return next(rows, None)

    def title(self, node: Node) -> str:
        """A step's comes after that of its test or its fixture."""
        part = node.part
        holders = self.parts(node.document) if node.document and part.kind == "step" else ()
        holder = part.address[: 2 if part.address[:1] == ("tests",) else 1]
        test = next((other for other in holders if other.address == holder), None)
        return " · ".join(filter(None, (test and test.label, part.label, part.detail * (part.kind == "step"))))

    def addresses_under(self, node: Node) -> set[KeyPath]:
        """What to select in order to run the row. A section or a stream is run through its steps."""
        address = node.part.address
        if node.part.kind == "inherited":
            return {(*address, 0)}
        if node.part.kind not in ("section", "stream") or node.document is None:
            return {address}
        parts = self.parts(node.document)
        return {part.address for part in parts if part.kind == "step" and part.address[: len(address)] == address}

    def next_with_survivors(self, after: Node | None) -> tuple[Document, KeyPath] | None:
        """In the tree's order, and round again from the top."""
        scores, here = self._workspace.scores, after.key if after else None
        places = [
            (document, part.address, part.address in scores.of(document).open)
            for document in self._root.all_documents()
            if scores.of(document).open or (here and document.path == here[0])
            for part in self.parts(document)
        ]
        start = next((at for at, (document, address, _) in enumerate(places, 1) if (document.path, address) == here), 0)
        return next((place[:2] for place in (*places[start:], *places[:start]) if place[2]), None)

    def survivors_in(self, node: Node) -> int:
        scores = self._workspace.scores
        documents = [node.document] if node.document else node.folder.all_documents() if node.folder else []
        return sum(scores.of(document).count(node.part.address) for document in documents) if scores.paths else 0

    def tally(self, folder: Folder) -> tuple[int, Status | None]:
        """How many collections it holds, and the worst of their verdicts."""
        if folder not in self._statuses:
            documents, results = list(folder.all_documents()), self._workspace.results
            self._statuses[folder] = len(documents), worst(results.of(document).status(()) for document in documents)
        return self._statuses[folder]


_CONTEXT = (9, 0)
"""The rank of a row that is shown only because it holds a match."""


def _rank(query: str, part: Part, words: str) -> tuple[int, int]:
    """Lower is better: the whole name, its start, a piece of it, and last the query's words apart."""
    name = part.label.lower()
    if query in words:
        return 0 if query == name else 1 if name.startswith(query) else 2, len(name)
    return 3 if query.split()[-1] in words else 4, len(name)


def _folder_node(folder: Folder, depth: int, *, is_open: bool) -> Node:
    return Node(folder.path, Part("folder", (), 0, f"{folder.name}/"), depth, folder=folder, is_open=is_open)
