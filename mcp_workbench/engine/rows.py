"""Matching a data file's columns to the variables of collections, and naming its rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from mcp_workbench.collection.model import VALUE_NAMES, Collection, Include
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Position, Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, as_text, to_json
from mcp_workbench.core.secrets import Masker, is_credential_name, secrets_in_text
from mcp_workbench.core.text import listing, nearest
from mcp_workbench.engine.data.files import read_data
from mcp_workbench.engine.data.tables import folded
from mcp_workbench.engine.expressions.uses import all_uses, template_uses, uses_of_tests
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.variables import secret_names
from mcp_workbench.yamlio.source import Origin

_LABEL_COLUMNS = ("case", "label", "scenario", "name", "description")
_CELL_WIDTH = 40
_LABEL_WIDTH = 70


class DataRows:
    """Raises if the file cannot be read, is ambiguous, or has no column that any of the collections uses."""

    def __init__(self, collections: Sequence[Collection], options: RunOptions, masker: Masker) -> None:
        assert options.suite.data is not None
        self._options, self._masker = options, masker
        used = {collection: _variables(collection, options) for collection in collections}
        wanted = set().union(*used.values())
        self._table = table = read_data(options.suite.data, wanted)
        self._bindings = {collection: self._bind(names) for collection, names in used.items()}
        self._unused = [name for name in table.columns if not any(name in bound for bound in self._bindings.values())]
        if collections and not any(self._bindings.values()):
            # The columns are not quoted: without a header they are cells, which may be secret.
            hint = (
                f"Head the columns with variables: {listing(sorted(wanted))}."
                if wanted
                else "Use a column in a step as {{name}}."
            )
            raise table.error(table.line, "no column is named after a variable of the collection", hint)
        self._rows = {collection: self._rows_of(collection) for collection in collections}
        self._warn_of_slips(wanted.difference(*(bound.values() for bound in self._bindings.values())))

    @property
    def warnings(self) -> list[Problem]:
        return self._table.warnings

    def options_for(self, collection: Collection) -> list[RunOptions]:
        """One for each row. A collection that uses no column runs once."""
        return self._rows[collection]

    def _bind(self, variables: Set[str]) -> dict[str, str]:
        """The variable of each column that has one."""
        bound = {}
        for column in self._table.columns:
            alike = sorted(name for name in variables if folded(name) == folded(column))
            if column.strip() in alike:
                alike = [column.strip()]
            if len(alike) > 1:
                message = f"the column '{column}' could be the variable '{alike[0]}' or '{alike[1]}'"
                raise self._table.error(self._table.line, message, "Spell it exactly like one of them.")
            if alike:
                bound[column] = alike[0]
        for row in self._table.rows:
            seen: dict[str, str] = {}
            for column in filter(bound.__contains__, row):
                if (other := seen.setdefault(bound[column], column)) != column:
                    message = f"the columns '{other}' and '{column}' both stand for the variable '{bound[column]}'"
                    raise self._table.error(self._table.line, message, "Rename or remove one.")
        return bound

    def _warn_of_slips(self, unset: Set[str]) -> None:
        """With a default in `vars`, a misspelt column would go unnoticed and every row would pass."""
        for column in self._unused:
            if meant := nearest(column, sorted(unset)):
                message = f"the column '{self._masker.text(column)}' is not used"
                at = Position(self._table.file, self._table.line)
                self.warnings.append(
                    Problem.warning(WarningCode.UNUSED_COLUMN, message, f"Did you mean '{meant}'?", at)
                )

    def _rows_of(self, collection: Collection) -> list[RunOptions]:
        options, bound = self._options, self._bindings[collection]
        if not bound:
            return [options]
        secret = _feeding(secret_names(collection), collection)
        private = _feeding(secret | _in_credentials(collection, options), collection)
        rows = [{bound[name]: cell for name, cell in row.items() if name in bound} for row in self._table.rows]
        # Before the first run, since a server may show one row's secret while another row runs.
        self._masker.add([row.get(name) for row in rows for name in secret_names(collection)])
        naming = next((name for word in _LABEL_COLUMNS for name in self._unused if folded(name) == word), None)
        seen: Counter[str] = Counter()
        variants = []
        for number, (row, cells) in enumerate(zip(rows, self._table.rows, strict=True), 1):
            public = {name: cell for name, cell in row.items() if name not in private and self._is_public(name, cell)}
            title = " ".join(self._masker.text(as_text(cells.get(naming or "") or "")).split())
            label, is_whole = (title, True) if title else _label(public)
            # Baselines go by this, so it leaves out the number, which inserting a row would change.
            key = label if is_whole else f"{label} {hashlib.sha256(to_json(public).encode()).hexdigest()[:8]}".strip()
            seen[key] += 1
            row_label = key if key and seen[key] == 1 else f"{key} #{seen[key]}".strip()
            variants.append(
                replace(
                    options.with_inputs(variables={**row, **options.inputs.variables}),
                    variant=f"row {number}: {label}" if label else f"row {number}",
                    snapshots=replace(options.snapshots, row_label=row_label),
                )
            )
        return variants

    def _is_public(self, name: str, cell: Json) -> bool:
        text = as_text(cell)
        return not (
            any(map(is_credential_name, (name, *_keys_in(cell))))
            or any(secrets_in_text(text))
            or self._masker.text(text) != text
        )


def server_variables(collection: Collection, options: RunOptions) -> set[str]:
    """The variables that the servers' settings are made from."""
    return _feeding(_named_in(_server_settings(collection, options)), collection)


def _label(cells: JsonObject) -> tuple[str, bool]:
    """As many cells as fit, and whether that is all. None is cut short: half a secret can no longer be masked."""
    parts: list[str] = []
    for name, cell in cells.items():
        text = cell if isinstance(cell, str) and cell and cell == " ".join(cell.split()) else to_json(cell)
        if len(text) <= _CELL_WIDTH and len(", ".join([*parts, f"{name}={text}"])) <= _LABEL_WIDTH:
            parts.append(f"{name}={text}")
    return ", ".join(parts), len(parts) == len(cells)


def _keys_in(value: Json) -> Iterator[str]:
    yield from as_object(value)
    for item in value if isinstance(value, list) else as_object(value).values():
        yield from _keys_in(item)


def _named_in(value: Json) -> set[str]:
    return {use.name for use in template_uses(Origin.unwritten(value), []) if use.kind == "variable"}


def _server_settings(collection: Collection, options: RunOptions) -> list[Json]:
    specs = [*collection.servers.values(), *filter(None, [options.servers.replacement])]
    return [options.servers.overrides, *(spec.settings for spec in specs)]


def _variables(collection: Collection, options: RunOptions) -> set[str]:
    """Every name that a column could give a value to."""
    written = [collection.vars, *collection.environments.values()]
    names = {name for variables in written for name in variables} | {param.name for param in collection.params}
    names |= _named_in([written, _server_settings(collection, options)])
    names |= {use.name for use in uses_of_tests(collection) if use.kind == "variable"}
    names |= {name for test in collection.tests for name in test.vars}
    for address, step in collection.walk():
        for use in () if "include" in address else all_uses(step):
            # A column that happens to be headed "Result" must not hide the answer's `result` from a rule.
            if use.kind == "variable" and not (use.in_cel and use.name in (*VALUE_NAMES, "value")):
                names.add(use.name)
    return {name for name in names if not name.startswith("$")}


def _in_credentials(collection: Collection, options: RunOptions) -> set[str]:
    settings = map(as_object, _server_settings(collection, options))
    return _named_in([keys.get(name) for keys in settings for name in ("auth", "headers")])


def _feeding(names: Iterable[str], collection: Collection) -> set[str]:
    """The names, and the variables that their values are made from."""
    includes = (step.action.variables for _, step in collection.walk() if isinstance(step.action, Include))
    definitions = [collection.vars, *collection.environments.values(), *includes]
    definitions += [test.vars for test in collection.tests]
    found = set(names)
    while more := _named_in([variables.get(name) for variables in definitions for name in found]) - found:
        found |= more
    return found
