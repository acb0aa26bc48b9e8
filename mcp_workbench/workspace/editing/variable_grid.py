"""A file's variables as a grid: a row for each name, a column for each environment."""

from functools import partial

from mcp_workbench.authoring.typed_values import spelled, typed_value
from mcp_workbench.collection.model import Collection
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.schema.form import OMITTED
from mcp_workbench.workspace.editing.cells import Cell, Command, Request, Row, label
from mcp_workbench.workspace.editing.draft import Draft
from mcp_workbench.workspace.editing.step_rows import checked_name, renamed, set_or_left_out
from mcp_workbench.workspace.workspace import Workspace


class VariableGrid:
    """The rows of `vars` and `environments`. What a cell inherits is its placeholder, and typing overrides it."""

    def __init__(self, draft: Draft, workspace: Workspace) -> None:
        self._draft, self._workspace = draft, workspace
        self._order: list[str] = []
        """A name has its row before it has a value, and after its last is erased."""

    @property
    def _collection(self) -> Collection:
        return self._draft.document.loaded.collection or Collection("")

    @property
    def _environments(self) -> JsonObject:
        return as_object(self._draft.value.get("environments"))

    @property
    def _columns(self) -> list[str | None]:
        return [None, *{**self._collection.environments, **self._environments}]

    def _own(self, environment: str | None) -> JsonObject:
        return as_object(self._environments.get(environment) if environment else self._draft.value.get("vars"))

    def _all(self, environment: str | None) -> JsonObject:
        collection = self._collection
        return (collection.environments.get(environment, {}) if environment else collection.vars) | self._own(
            environment
        )

    @property
    def names(self) -> list[str]:
        self._order = list(dict.fromkeys([*self._order, *(name for key in self._columns for name in self._all(key))]))
        return self._order

    def rows(self) -> list[Row]:
        width = min(max([8, *map(len, self.names)]), 20)
        adders = [
            Cell(width=16, placeholder="+ variable", name="a new variable", write=self._add_variable, is_live=False),
            Cell(placeholder="+ environment", name="a new environment", write=self._add_environment, is_live=False),
        ]
        return [
            self._heading(width),
            self._switches(width),
            *(self._row(index, name, width) for index, name in enumerate(self.names)),
            Row("add", adders, 0, "Type its name. An environment replaces the default values of some variables."),
        ]

    def _heading(self, width: int) -> Row:
        cells = [label("", width), Cell("default", "bold")]
        for name in filter(None, self._columns):
            rename = partial(self._rename_environment, name) if name in self._environments else None
            cells.append(Cell(name, "bold", name="an environment's name", write=rename, is_live=False))
        removals = [
            Command(f"remove {name}", "", partial(self._remove_environment, name)) for name in self._environments
        ]
        about = "Typing renames the environment, and Ctrl+T removes one."
        return Row("environments", cells, about=about, is_grid=True, commands=removals.copy)

    def _switches(self, width: int) -> Row:
        current = self._workspace.environment_for(self._draft.document)
        cells = [
            Cell(*(("● in use", "cyan") if name == current else ("○ use", "dim")), press=partial(self._use, name))
            for name in self._columns
        ]
        about = "Enter runs with this environment from now on."
        return Row("use", [label("", width), *cells], 1, about, is_grid=True)

    def _row(self, index: int, name: str, width: int) -> Row:
        is_own = bool(self._holding(name)) or not any(name in self._all(key) for key in self._columns)
        rename = partial(self._rename, name) if is_own else None
        cells = [Cell(name, "blue", width, name="a variable's name", write=rename, is_live=False)]
        is_secret = is_credential_name(name) or name in self._collection.secrets
        for key in self._columns:
            own, inherited = self._own(key), (self._all(None) | self._all(key)).get(name, OMITTED)
            cell = Cell(spelled(own[name]) if name in own else "", name=f"'{name}'", takes_templates=True)
            cell.placeholder = "·" if inherited is OMITTED or is_secret else spelled(inherited)
            cell.write, cell.is_secret = partial(self._write, key, name), is_secret and "{{" not in cell.text
            cells.append(cell)
        remove = partial(self._remove, name)
        return Row(
            index,
            cells,
            1,
            f"Steps use it as {{{{{name}}}}}. " + ("A dim value is inherited." if is_own else "It is inherited."),
            is_grid=True,
            add=partial(self._draft.reveal, "add"),
            remove=remove,
            commands=[Command("remove the variable", "^Del", remove)].copy,
        )

    def _store(self, columns: dict[str | None, JsonObject]) -> None:
        changes = {"vars": columns[None] or OMITTED} if None in columns else {}
        named = {name: values for name, values in columns.items() if name}
        self._draft.update(changes | ({"environments": self._environments | named} if named else {}))

    def _write(self, environment: str | None, name: str, typed: str) -> None:
        value: Json = typed_value(typed) if typed else OMITTED
        self._store({environment: set_or_left_out(self._own(environment), name, value)})

    def _holding(self, name: str) -> dict[str | None, JsonObject]:
        return {key: self._own(key) for key in self._columns if name in self._own(key)}

    def _add_variable(self, typed: str) -> None:
        if typed.strip():
            name = checked_name(typed, self.names)
            self._order.append(name)
            self._draft.wanted = self.names.index(name), 1

    def _rename(self, old: str, typed: str) -> None:
        name = checked_name(typed, [other for other in self.names if other != old])
        self._store({key: renamed(own, old, name) for key, own in self._holding(old).items()})
        self._order[self._order.index(old)] = name

    def _remove(self, name: str) -> None:
        self._store({key: set_or_left_out(own, name, OMITTED) for key, own in self._holding(name).items()})
        self._order.remove(name)

    def _environment_name(self, typed: str) -> str:
        if not (name := typed.strip()) or name in self._columns:
            raise WorkbenchError(
                f"'{name}' is here already" if name else "an environment needs a name", "Type another."
            )
        return name

    def _add_environment(self, typed: str) -> None:
        if typed.strip():
            name = self._environment_name(typed)
            self._store({name: {}})
            self._draft.wanted = (0, self._columns.index(name) + 1) if self.names else ("add", 0)

    def _rename_environment(self, old: str, typed: str) -> None:
        name, was_in_use = self._environment_name(typed), self._workspace.environment_for(self._draft.document) == old
        self._draft.update({"environments": renamed(self._environments, old, name)})
        if was_in_use:
            self._use(name)

    def _remove_environment(self, name: str) -> None:
        self._draft.update({"environments": set_or_left_out(self._environments, name, OMITTED) or OMITTED})

    def _use(self, name: str | None) -> None:
        self._workspace.use_environment(name)
        self._draft.ask_for(Request.SHOW_ENVIRONMENT)
