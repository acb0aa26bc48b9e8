"""The form of a file, a test or a step: which tabs it has, and which keys are on each."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial

from mcp_workbench.authoring.starters import input_schema
from mcp_workbench.collection.document import Document
from mcp_workbench.collection.format.file_keys import json_schema
from mcp_workbench.collection.format.step_keys import ACTIONS, EVERY_STEP
from mcp_workbench.core.files import written_path
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.text import one_line
from mcp_workbench.schema.form import OWN_ROOT
from mcp_workbench.workspace.editing.cells import Cell, Proposal, Request, Row, Tab
from mcp_workbench.workspace.editing.check_rows import CheckRows
from mcp_workbench.workspace.editing.draft import Draft
from mcp_workbench.workspace.editing.field_rows import FieldRows
from mcp_workbench.workspace.editing.known_lists import catalog_for, name_of, server_for
from mcp_workbench.workspace.editing.scores import Gap
from mcp_workbench.workspace.editing.step_rows import FLOW_KEYS, TEST_FLOW_KEYS, CaptureRows, flow_rows
from mcp_workbench.workspace.editing.surroundings import Surroundings
from mcp_workbench.workspace.editing.survivor_rows import survivor_rows
from mcp_workbench.workspace.editing.variable_grid import VariableGrid
from mcp_workbench.workspace.live_server import State
from mcp_workbench.workspace.outline import NESTED_KEYS, Part, action_of
from mcp_workbench.workspace.server_entry import server_schema
from mcp_workbench.workspace.workspace import Workspace
from mcp_workbench.yamlio.editor import value_at

_LISTED_IN = {"tool": "tools", "prompt": "prompts", "resource": "resources"}
_SERVER_KEYS = ("server", "servers", "extends", "isolation")
_INHERITED = ("server", "isolation", "defaults")
_GIVE_VARIABLES = ("loop", "vars", "environments", "params", "extends")


@cache
def _published() -> JsonObject:
    published = json_schema()
    published["$defs"]["server"] = {"anyOf": [{"type": "string"}, *server_schema()["anyOf"]]}
    return published


def _keys_of(kind: str) -> JsonObject:
    """The schema of each key that a part of this kind may have."""
    file, step = _published()["properties"], _published()["$defs"]["step"]["properties"]
    inner = {"test": file["tests"], "stream": step["parallel"]}
    keys = inner[kind]["items"]["properties"] if kind in inner else file if kind == "file" else step
    return {name: schema for name, schema in keys.items() if name not in NESTED_KEYS}


class PartForm(Draft):
    """The tabs of one part. Every key that the format describes for it is on one of them."""

    def __init__(self, workspace: Workspace, document: Document, part: Part) -> None:
        super().__init__(document, part)
        self._workspace, self._keys = workspace, _keys_of(part.kind)
        self.around = Surroundings(workspace, document, part.address)
        self.action = action_of(self.value) or part.action
        self._fields: dict[str, FieldRows] = {}
        self._listed_as: tuple[tuple[str, str], JsonObject | None] | None = None

    def look_around(self) -> None:
        """Forget what was worked out from the last results and from the variables."""
        self.around = Surroundings(self._workspace, self.document, self.part.address)
        for name in ("check_rows", "_captures"):
            vars(self).pop(name, None)

    def update(self, changes: JsonObject) -> None:
        before = [self.value.get(key) for key in _GIVE_VARIABLES]
        super().update(changes)
        if before != [self.value.get(key) for key in _GIVE_VARIABLES]:
            self.look_around()

    def variables(self) -> list[Proposal]:
        return self.around.proposals()

    def replace(self, changes: JsonObject) -> None:
        """Change keys behind the backs of the rows."""
        self.update(changes)
        self.action, self._fields = action_of(self.value) or self.part.action, {}

    def tabs(self) -> list[Tab]:
        if self.part.kind == "step":
            return self._step_tabs()
        if self.part.kind == "file":
            rest = [key for key in self._keys if key not in (*_SERVER_KEYS, "vars", "environments")]
            return [
                Tab("Variables", self._grid.rows, len(self._grid.names)),
                self._generated("Server", _SERVER_KEYS),
                self._generated("More", sorted(rest, key=lambda key: key == "workbench"), self._keys),
            ]
        if self.part.kind == "test":
            rest = [key for key in self._keys if key not in TEST_FLOW_KEYS]
            return [self._generated("Test", rest, self._keys), self._flow(TEST_FLOW_KEYS, TEST_FLOW_KEYS)]
        return [self._generated("Stream", list(self._keys), self._keys)]

    def _step_tabs(self) -> list[Tab]:
        companions = ACTIONS[self.action].companions if self.action else ()
        allowed = [key for key in (*EVERY_STEP, *companions) if key in self._keys]
        # What a tool call does not have is what makes this kind of step what it is.
        own = [
            self.action or "",
            *(key for key in companions if key == "args" or key not in ACTIONS["tool"].companions),
        ]
        own = (
            [key for key in own if key in self._keys] if self.action else [key for key in ACTIONS if key in self._keys]
        )
        tabs = [Tab("Arguments", partial(self._argument_rows, own), len(as_object(self.value.get("args"))))] * bool(own)
        if "expect" in allowed or "expect" in self.value:
            checks, survivors = self.check_rows, sum(len(gap.survivors) for gap in self._gaps)
            tabs.append(Tab("Checks", self._checks_and_survivors, len(checks.checks), checks.has_failure, survivors))
        if "capture" in allowed or "capture" in self.value:
            tabs.append(Tab("Captures", self._captures.rows, len(self._captures.captures)))
        elsewhere = [*own, *FLOW_KEYS, "expect", "capture"]
        rest = [key for key in dict.fromkeys(("name", *allowed)) if key not in elsewhere]
        return [*tabs, self._flow(FLOW_KEYS, allowed), self._generated("More", rest, [*elsewhere, *rest])]

    @property
    def _gaps(self) -> list[Gap]:
        return self._workspace.scores.of(self.document).open.get(self.part.address, [])

    def _checks_and_survivors(self) -> list[Row]:
        return [*self.check_rows.rows(), *survivor_rows(self, self._gaps)]

    def _flow(self, keys: Sequence[str], allowed: Sequence[str]) -> Tab:
        return Tab(
            "Flow", partial(flow_rows, self, allowed, self._expression_words), sum(key in self.value for key in keys)
        )

    def _generated(self, name: str, keys: Sequence[str], known: Iterable[str] | None = None) -> Tab:
        """The tab that is told which keys are `known` also shows the others, so that they can be mended."""

        def rows() -> list[Row]:
            if name not in self._fields:
                others = [key for key in self.value if known is not None and key not in known]
                self._fields[name] = FieldRows(self, self._schema(keys), others=others, proposals=self._proposals)
            return [self._with_inherited(row) for row in self._fields[name].rows()]

        is_counted = self.part.kind == "step"
        return Tab(name, rows, sum(key in self.value for key in keys if key not in ("id", "name")) * is_counted)

    def _with_inherited(self, row: Row) -> Row:
        """A key that the file leaves to the one that it extends says what it comes to."""
        collection, key = self.document.loaded.collection, row.key
        if self.part.kind == "file" and collection and isinstance(key, tuple) and key[0] in _INHERITED:
            for parent in (other for other in collection.lineage() if other is not collection):
                if isinstance(value := value_at(parent.origin.value, key), str):
                    row.cells[-1].placeholder = f"{one_line(value, 60)}, from {parent.file}"
                    break
        return row

    def _schema(self, keys: Sequence[str], **replaced: JsonObject) -> JsonObject:
        return {
            "type": "object",
            "properties": {key: replaced.get(key, self._keys[key]) for key in keys},
            "required": [key for key in keys if key == self.action],
            "additionalProperties": False,
            "$defs": _published()["$defs"],
        }

    @property
    def _target(self) -> tuple[str, str]:
        return as_text(self.value.get(self.action or "", "")), as_text(self.value.get("server", ""))

    def _listed(self, kind: str) -> dict[str, JsonObject]:
        catalog = catalog_for(self._workspace, self.document, self._target[1])
        return dict(catalog.named(kind)) if catalog else {}

    @property
    def _item(self) -> JsonObject | None:
        """What the server, or its lock, says of the tool or the prompt."""
        return self._listed(_LISTED_IN[self.action]).get(self._target[0]) if self.action in _LISTED_IN else None

    def _argument_rows(self, keys: Sequence[str]) -> list[Row]:
        item = self._item
        if "Arguments" not in self._fields or self._listed_as != (self._target, item):
            self._listed_as, replaced = (self._target, item), {}
            if item and self.action and "args" in keys:
                schema = input_schema(_LISTED_IN[self.action], self._target[0], item)
                replaced["args"] = {"type": "object", **schema, OWN_ROOT: True}
            self._fields["Arguments"] = FieldRows(
                self,
                self._schema(keys, **replaced),
                flattened="args" * ("args" in keys),
                omitted="not sent" if "args" in keys else "not set",
                proposals=self._proposals,
            )
        rows = self._fields["Arguments"].rows()
        if self.action in _LISTED_IN:
            rows[0].key, rows[0].kind = "action", ""
            rows[0].cells[1].text, rows[0].cells[1].style, rows[0].cells[2].style = self.action, "dim", "magenta"
            rows[0].about = one_line(as_text(item.get("description") or ""), 400) if item else rows[0].about
            server = server_for(self._workspace, self.document, self._target[1])
            if item is None and server and server.state is not State.CONNECTED:
                is_busy = server.state is State.CONNECTING
                words = (
                    f"Connecting to {name_of(server)}…" if is_busy else f"Connect to {name_of(server)} for its own form"
                )
                button = Cell(words, "dim" if is_busy else "cyan", press=partial(self.ask_for, Request.CONNECT))
                rows.append(Row("connect", [button], about="Its schema gives every argument, with type and help."))
        return rows

    @property
    def _proposals(self) -> dict[str, Callable[[], Sequence[Proposal]]]:
        collection = self.document.loaded.collection
        steps = [step for _, step in collection.walk()] if collection and self.action == "from" else []
        servers = collection.servers if collection and self.part.kind == "step" else ()
        saved = (server for server in self._workspace.servers if server.target == server.name)
        return {
            **{action: partial(self._names_listed, kind) for action, kind in _LISTED_IN.items()},
            "include": self._files,
            "extends": self._files,
            "from": lambda: [Proposal(step.id, step.target) for step in steps if step.id],
            "server": [Proposal(name) for name in servers or (server.name for server in saved)].copy,
        }

    def _names_listed(self, kind: str) -> list[Proposal]:
        listed = self._listed(kind).items()
        return [Proposal(name, one_line(as_text(item.get("description") or ""))) for name, item in listed]

    def _files(self) -> list[Proposal]:
        own = self.document.path
        paths = (path for path in self._workspace.documents if path != own and path.anchor == own.anchor)
        return [Proposal(written_path(path, own.parent)) for path in paths]

    def _paths(self) -> list[Proposal]:
        return self.around.paths(as_object((self._item or {}).get("outputSchema")))

    def _expression_words(self, of_answer: bool) -> list[Proposal]:
        return self.around.expression_words(as_object((self._item or {}).get("outputSchema")) if of_answer else None)

    @cached_property
    def check_rows(self) -> CheckRows:
        return CheckRows(self, self.around, self._paths, partial(self._expression_words, True))

    @cached_property
    def _captures(self) -> CaptureRows:
        return CaptureRows(self, self.around, self._paths)

    @cached_property
    def _grid(self) -> VariableGrid:
        return VariableGrid(self, self._workspace)
