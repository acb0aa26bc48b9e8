"""The rows of a form that a JSON Schema describes: a tool's arguments, or the rarer keys of the format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from mcp_workbench.authoring.typed_values import spelled, typed_value
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_text, to_json
from mcp_workbench.core.text import one_line
from mcp_workbench.schema import references as refs
from mcp_workbench.schema.form import OMITTED, OWN_ROOT, Field, Mode
from mcp_workbench.schema.parameters import limits
from mcp_workbench.workspace.editing.cells import Cell, Command, Proposal, Row, choices, label
from mcp_workbench.workspace.editing.draft import Draft

_HOLDERS = ("object", "list")
_EMPTY: dict[str, Json] = {"text": "", "lines": "", "list": [], "object": {}}
_LABEL_WIDTH = 24


class FieldRows:
    """The rows of some of a part's keys. A member that is `flattened` has its own members at the top."""

    def __init__(
        self,
        draft: Draft,
        schema: JsonObject,
        *,
        flattened: str = "",
        omitted: str = "not set",
        others: Sequence[str] = (),
        proposals: Mapping[str, Callable[[], Sequence[Proposal]]] | None = None,
    ) -> None:
        """`others` are keys that the schema does not name, and that are to be shown all the same."""
        self._draft, self._omitted, self._proposals = draft, omitted, proposals or {}
        self._keys = [*schema["properties"], *others]
        self._opened: dict[KeyPath, bool] = {}
        self._inline: set[Field] = set()
        """Lists and objects that were typed on one line, and stay there."""
        self._errors: dict[Field, str] = {}
        self._flattened, self._was_written = flattened, flattened in draft.value
        given = {key: draft.value[key] for key in self._keys if key in draft.value}
        self.root = Field(schema)
        self.root.load({flattened: {}, **given} if flattened else given)

    def _save(self) -> None:
        for field, fault in self.root.faults().items():
            raise WorkbenchError(f"'{field.name}' {fault}" if field.name else f"this {fault}")
        entered = self.root.value()
        if entered.get(self._flattened) == {} and not self._was_written:
            del entered[self._flattened]
        self._keys += [key for key in entered if key not in self._keys]
        self._draft.update({key: entered.get(key, OMITTED) for key in self._keys})

    def rows(self) -> list[Row]:
        flat = self.root.members.get(self._flattened)
        self._errors = self.root.violations(by_schema=False)
        if flat and flat.mode.kind == "object" and OWN_ROOT in flat.schema:
            self._errors |= flat.violations()
        rows: list[Row] = []
        for field in (*self.root.members.values(), *self.root.rows):
            if field is flat and field.mode.kind == "object" and len(_variants(field)) == 1:
                rows += self._inside(field, 0)
                if rows and field in self._errors:
                    rows[0].error = self._errors[field]
            else:
                rows += self._rows(field, 0)
        width = min(max((len(row.cells[0].text) + len(row.cells[1].text) for row in rows), default=0), _LABEL_WIDTH)
        for row in rows:
            row.cells[1].width = max(width + 1, 8) - row.cells[0].width
        return rows

    def _is_open(self, field: Field) -> bool:
        if field.mode.kind not in _HOLDERS or field in self._inline:
            return False
        by_itself = field.is_set or (field.required and field.unfolds_by_itself)
        return self._opened.get(_place(field), by_itself)

    def _rows(self, field: Field, depth: int) -> Iterator[Row]:
        parent = field.parent
        assert parent is not None
        is_required = field.name in refs.required_names(parent.mode.branch) and not field.is_row
        about = (one_line(field.description, 400), *limits(field.mode.branch), field.warning)
        yield Row(
            _place(field),
            [_indent(depth), self._label(field, is_required), self._value(field, is_required)],
            about=" · ".join(filter(None, about)),
            kind=field.mode.label,
            error=self._errors.get(field, "") if field.is_set else "",
            is_required=is_required,
            add=self._adder(field),
            remove=partial(self._remove, field),
            move=partial(self._move, field) if field.is_row else None,
            commands=partial(self._commands, field),
        )
        if self._is_open(field):
            yield from self._inside(field, depth + 1)

    def _inside(self, field: Field, depth: int) -> Iterator[Row]:
        for child in (*field.members.values(), *field.rows):
            yield from self._rows(child, depth)
        if field.takes_rows and not depth:  # Anywhere else, the holder's own row adds to it.
            add = partial(self._add, field)
            button = Cell("+ argument", "cyan", name="the arguments", press=add, starts_typing=True)
            yield Row("add", [_indent(0), button, Cell()], 1, "Type its name.", add=add)

    def _label(self, field: Field, is_required: bool) -> Cell:
        assert field.parent is not None
        if not field.is_row:
            return label(field.name + "*" * is_required, 1, "bold" if is_required else "" if field.is_set else "dim")
        if field.parent.mode.kind == "list":
            return label(f"{field.parent.rows.index(field) + 1}.", 1, "dim")
        rename = partial(self._rename, field)
        return Cell(field.name, width=1, placeholder="name", name="a name", write=rename, is_live=False)

    def _placeholder(self, field: Field, is_required: bool) -> str:
        if field.mode.kind == "template":
            return "{{name}}"
        if field.mode.kind in ("text", "lines") and field.value() == "":
            return '""'
        default = field.schema.get("default")
        if is_required or default in (None, "", [], {}):
            return "required" if is_required else self._omitted
        return f"default {one_line(as_text(default), 40)}"

    def _value(self, field: Field, is_required: bool) -> Cell:
        kind, name = field.mode.kind, _name(field)
        cell = Cell(placeholder=self._placeholder(field, is_required), name=name, takes_templates=True)
        if _takes_anything(field) and kind not in ("lines", "json") and (kind not in _HOLDERS or field in self._inline):
            cell.text = spelled(field.value()) if field.is_set else ""
            cell.write = partial(self._write_anything, field)
        elif kind in _HOLDERS:
            return self._holder(field)
        elif kind == "choice":
            options = [as_text(option) or '""' for option in field.mode.options]
            cell.text = "" if field.choice is None else options[field.choice]
            cell.is_choice, cell.proposals = True, choices(*options)
            cell.write = partial(self._choose, field, options)
        else:
            cell.text, cell.write = "null" if kind == "null" else field.text, partial(self._type, field)
            cell.style, cell.is_multiline = "magenta" * (kind == "null"), kind in ("lines", "json")
            cell.is_secret = field.schema.get("writeOnly") is True and "{{" not in field.text
            if field.parent is self.root and field.name in self._proposals:
                cell.proposals, cell.is_live = self._proposals[field.name], False
        return cell

    def _holder(self, field: Field) -> Cell:
        name = _name(field)
        if field.takes_rows and not field.members:
            words = "+ item" if field.mode.kind == "list" else "+ key"
            empty = f"{to_json(field.value())}  " if field.explicit and not field.rows else ""
            return Cell(empty + words, "cyan", name=name, press=partial(self._add, field), starts_typing=True)
        is_open = self._is_open(field)
        variant = field.mode.label if len(_variants(field)) > 1 else ""
        shown = variant if is_open else spelled(field.value()) if field.is_set else ", ".join(list(field.members)[:6])
        fold = partial(self._fold, field, is_open=not is_open)
        return Cell(f"{'▾' if is_open else '▸'} {shown}", "dim", name=name, press=fold, starts_typing=not is_open)

    def _fold(self, field: Field, *, is_open: bool) -> None:
        self._opened[_place(field)] = is_open
        if is_open and field.members:
            self._draft.wanted = _place(next(iter(field.members.values()))), None

    def _write_anything(self, field: Field, text: str) -> None:
        field.load(typed_value(text) if text else OMITTED)
        self._inline.add(field)
        self._save()

    def _type(self, field: Field, text: str) -> None:
        if field.mode.kind == "null" or (field.mode.kind == "template" and not text):
            field.clear()
        if "\n" in text and field.mode.kind not in ("lines", "json"):
            field.switch(next(mode for mode in field.modes if mode.kind in ("lines", "json")))
        if field.mode.kind in ("choice", *_HOLDERS):
            field.load(typed_value(text) if text else OMITTED)
        else:
            field.type(text)
        self._save()

    def _choose(self, field: Field, options: list[str], text: str) -> None:
        field.load(field.mode.options[options.index(text)] if text in options else text or OMITTED)
        self._save()

    def _rename(self, field: Field, name: str) -> None:
        field.name = name.strip()
        self._save()

    def _adder(self, field: Field | None) -> Callable[[], None] | None:
        while field and field.parent and not field.takes_rows:
            field = field.parent
        return partial(self._add, field) if field and field.parent else None

    def _add(self, holder: Field) -> None:
        """Nothing is written until something is typed in it."""
        self._inline.discard(holder)
        self._opened[_place(holder)] = True
        added, column = holder.add_row(), 1 if holder.mode.kind == "object" else None
        if added.members and column is None:
            self._opened[_place(added)] = True
            added = next(iter(added.members.values()))
        self._draft.wanted = _place(added), column

    def _remove(self, field: Field) -> None:
        assert field.parent is not None
        field.parent.rows = [row for row in field.parent.rows if row is not field]
        field.clear()
        field.required = False
        self._opened.pop(_place(field), None)
        self._save()

    def _move(self, field: Field, by: int) -> None:
        field.move(by)
        self._draft.wanted = _place(field), None
        self._save()

    def _switch(self, field: Field, mode: Mode) -> None:
        field.switch(mode)
        self._inline.discard(field)
        self._opened[_place(field)] = True
        self._save()

    def _empty(self, field: Field) -> None:
        field.load(_EMPTY[field.mode.kind])
        self._save()

    def _commands(self, field: Field) -> list[Command]:
        commands = [
            Command(mode.label, "now" * (mode is field.mode), partial(self._switch, field, mode))
            for mode in field.modes
        ]
        if field.mode.kind in _EMPTY:
            commands.append(Command("empty", f"write {to_json(_EMPTY[field.mode.kind])}", partial(self._empty, field)))
        if field.is_row:
            commands.append(Command("move the item up", "^↑", partial(self._move, field, -1)))
            commands.append(Command("move the item down", "^↓", partial(self._move, field, 1)))
        remove = Command("remove the item" if field.is_row else "leave out", "^Del", partial(self._remove, field))
        return [*commands, remove]


def _indent(depth: int) -> Cell:
    return label("  " * min(depth, 6), 2 * min(depth, 6))


def _place(field: Field) -> KeyPath:
    parent = field.parent
    if parent is None:
        return ()
    return (*_place(parent), parent.rows.index(field) if field.is_row else field.name)


def _name(field: Field) -> str:
    return f"'{field.name}'" if field.name or field.parent is None else f"an item of {_name(field.parent)}"


def _variants(field: Field) -> list[Mode]:
    return [mode for mode in field.modes if mode.kind == "object"]


def _takes_anything(field: Field) -> bool:
    """Then what is typed decides its type."""
    return {"text", "number", "choice", "object", "list", "null"} <= {mode.kind for mode in field.modes}
