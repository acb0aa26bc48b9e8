"""What names stand for at one point of a run."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mcp_workbench.collection.model import VALUE_NAMES, Collection
from mcp_workbench.collection.templates import Reference, fill, unique_word
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, describe_type
from mcp_workbench.core.text import suggest
from mcp_workbench.core.wording import variable_flag, worded
from mcp_workbench.engine.expressions import cel
from mcp_workbench.engine.expressions.paths import NoMatchError, descend, parse_path
from mcp_workbench.engine.results import timestamp
from mcp_workbench.schema.coercion import coerce

MAX_LOOP_ITEMS = 100_000
BUILT_INS = ("$uuid", "$unique", "$now", "$dir", "$cwd", "$tmp")


class UnknownNameError(WorkbenchError):
    pass


class UnavailableError(WorkbenchError):
    """A value is missing because the step that gives it did not pass. Whatever needs it is skipped."""


@dataclass(frozen=True, slots=True)
class Absent:
    """Stands where a step's value would have been."""

    step: str
    reason: str
    selected: bool = True
    values: JsonObject | None = None
    """The failed step's answer, which a `rescue` may look at."""

    def error(self, name: str) -> WorkbenchError:
        message = f"needs {name} from step '{self.step}', which {self.reason}"
        if self.selected:
            return UnavailableError(message)
        return WorkbenchError(message, f"Select that step too, or give the value {variable_flag('NAME')}.")


def unset_variable(name: str) -> UnknownNameError:
    hint = worded(
        f"Export {name}, or put it in a file given with --env-file.",
        agent=f"A collection sees {name} only if each of its servers is a registered target with that name in 'env'.",
    )
    return UnknownNameError(f"the environment variable {name} is not set", hint)


def unknown_environment(collection: Collection, name: str) -> WorkbenchError:
    hint = suggest(name, collection.environments, "It has") or "Add it under 'environments'."
    return WorkbenchError(
        f"the collection has no environment '{name}'", hint, collection.origin.child("environments").position()
    )


class Scope:
    """The variables and earlier answers that a step can see, and the filling of templates from them."""

    def __init__(self, folder: Path, environ: Mapping[str, str], temporary_folder: Callable[[], str]) -> None:
        self.folder = folder
        self.environ = environ
        self.environment: str | None = None
        self.variables: JsonObject = {}
        self.steps: dict[str, JsonObject | Absent] = {}
        self.previous: JsonObject | Absent | None = None
        """The values of the last step that had any, for `when` and `set`."""
        self._temporary_folder = temporary_folder
        self._pending: dict[str, tuple[Json, Path]] = {}
        """The variables still to be filled, each with the folder of the file that wrote it."""

    def start(self, collection: Collection, environment: str | None, given: JsonObject) -> None:
        """Set the file's variables. Later wins: parameter defaults, `vars`, the environment, `given`."""
        self.environment = environment
        self.variables = {param.name: param.default for param in collection.params if not param.required}
        written = {**collection.vars, **collection.environments.get(environment or "", {})}
        picked = collection.environments.get(environment or "", {})
        keys = {
            name: ("environments", environment or "", name) if name in picked else ("vars", name) for name in written
        }
        self._pending = {
            name: (value, collection.writer_of(*keys[name]).folder if collection.parent else self.folder)
            for name, value in written.items()
            if name not in given
        }
        self.variables |= given
        for name in list(self._pending):
            try:
                self._settle(name)
            except WorkbenchError as error:
                error.position = collection.origin_of(*keys[name]).position()
                raise

    def _settle(self, name: str) -> None:
        if name in self._pending:
            value, folder = self._pending.pop(name)
            with self.moved_to(folder):
                self.variables[name] = _settled(self.fill(value))

    @contextlib.contextmanager
    def moved_to(self, folder: Path) -> Iterator[None]:
        """For what another file wrote: its paths and its `{{$dir}}` start there."""
        own, self.folder = self.folder, folder
        try:
            yield
        finally:
            self.folder = own

    def reveal_failures(self) -> None:
        """Let the steps from here on see the answers of the steps that failed."""
        self.steps |= {key: held.values for key, held in self.steps.items() if isinstance(held, Absent) and held.values}
        if isinstance(self.previous, Absent) and self.previous.values:
            self.previous = self.previous.values

    def sibling(self, folder: Path) -> "Scope":
        """An empty scope in the same run."""
        return Scope(folder, self.environ, self._temporary_folder)

    def falling_back_on(self, collection: Collection) -> "Scope":
        """A copy in another file's folder, where that file sets what this scope does not, once it is asked for."""
        scope = self.fork()
        written = collection.vars | collection.environments.get(self.environment or "", {})
        defaults = {param.name: param.default for param in collection.params if not param.required}
        scope.folder, scope.variables = collection.folder, defaults | self.variables
        scope._pending = {name: (value, scope.folder) for name, value in written.items() if name not in self.variables}
        return scope

    def before_steps(self, collection: Collection) -> "Scope":
        """Only what is certain without running: no variable that a step sets, and no folder is made."""
        scope = Scope(self.folder, self.environ, lambda: "{{$tmp}}")
        changing = collection.assigned_names().union(*(test.vars for test in collection.tests))
        scope.variables = {name: value for name, value in self.variables.items() if name not in changing}
        return scope

    def fork(self) -> "Scope":
        forked = copy.copy(self)
        forked.variables, forked.steps = dict(self.variables), dict(self.steps)
        return forked

    def absorb(self, fork: "Scope", base: "Scope") -> None:
        """Take over what `fork` has set since it was like `base`."""
        for own, theirs, before in (
            (self.variables, fork.variables, base.variables),
            (self.steps, fork.steps, base.steps),
        ):
            own.update(
                {name: value for name, value in theirs.items() if name not in before or before[name] is not value}
            )

    def fill(self, value: Json, current: JsonObject | None = None) -> Json:
        """`current` holds the values of the step whose checks are being filled."""
        if isinstance(value, str) and "{{" not in value:
            return value
        return fill(value, lambda reference: self._look_up(reference, current))

    def fill_plain(self, value: Json, current: JsonObject | None = None) -> Json:
        """For places where no schema decides what the filled text is."""
        return _settled(self.fill(value, current))

    def loop_items(self, loop: Json) -> list[Json]:
        items = coerce(self.fill(loop), {"type": "array"})
        if not isinstance(items, list):
            raise WorkbenchError(
                f"'loop' needs a list, but its template gives {describe_type(items)}", "Make the value a list."
            )
        if len(items) > MAX_LOOP_ITEMS:
            raise WorkbenchError(
                f"the loop has {len(items):,} items; the limit is {MAX_LOOP_ITEMS:,}", "Loop over a slice."
            )
        return items

    def find(self, path: str, current: JsonObject) -> Json:
        return parse_path(path).find(lambda root, keys: self._steps_for(keys) if root == "steps" else current[root])

    def cel_variables(self, expression: str, current: JsonObject | None) -> JsonObject:
        """Only what the expression mentions: values are copied into the evaluator."""
        variables: JsonObject = {}
        for name, member in cel.mentions(expression):
            if name == "steps":
                variables.setdefault(name, {}).update(self._steps_for((member,) if member else ()))
            elif name == "env":
                variables.setdefault(name, {}).update(
                    {key: value for key, value in self.environ.items() if member in (None, key)}
                )
            elif name in self.variables:
                variables[name] = self._variable(name)
            elif name in VALUE_NAMES and (values := self.previous if current is None else current):
                if isinstance(values, Absent):
                    raise values.error(f"'{name}'")
                variables[name] = values[name]
        return variables

    def step_values(self, step_id: str) -> JsonObject:
        values = self.steps.get(step_id)
        if values is None:
            raise UnknownNameError(
                f"no earlier step has the id '{step_id}'", suggest(step_id, self.steps, "Earlier ids")
            )
        if isinstance(values, Absent):
            raise values.error("the answer")
        return values

    def _steps_for(self, keys: KeyPath) -> JsonObject:
        if keys:
            return {str(keys[0]): self.step_values(str(keys[0]))}
        return {step_id: values for step_id, values in self.steps.items() if not isinstance(values, Absent)}

    def _variable(self, name: str) -> Json:
        value = self.variables[name]
        if isinstance(value, Absent):
            raise value.error(f"'{name}'")
        return value

    def _look_up(self, reference: Reference, current: JsonObject | None) -> Json:
        name, keys = reference.name, reference.keys
        self._settle(name)
        if name == "env":
            if len(keys) != 1:
                raise WorkbenchError(
                    f"{{{{{reference.text}}}}} does not name one environment variable", "Write {{env.NAME}}."
                )
            if keys[0] not in self.environ and not reference.may_be_unset:
                raise unset_variable(str(keys[0]))
            return self.environ.get(str(keys[0]), "")
        if name == "steps":
            start: Json = self._steps_for(keys)
        elif name in self.variables:
            start = self._variable(name)
        elif current is not None and name in current:
            start = current[name]
        elif name in BUILT_INS:
            start = self._built_in(name)
        else:
            raise UnknownNameError(f"the variable '{name}' is not set", suggest(name, self.variables, "Set so far"))
        try:
            return descend(start, keys, name)
        except NoMatchError as error:
            raise WorkbenchError(f"cannot fill {{{{{reference.text}}}}}: {error.message}", error.hint) from None

    def _built_in(self, name: str) -> str:
        if name == "$uuid":
            import uuid

            return str(uuid.uuid4())
        if name == "$unique":
            return unique_word()
        if name == "$now":
            return timestamp()
        if name == "$cwd":
            return str(Path.cwd())
        return str(self.folder) if name == "$dir" else self._temporary_folder()


def _settled(value: Json) -> Json:
    """With the marks that filling leaves on text removed."""
    if isinstance(value, dict):
        return {key: _settled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_settled(item) for item in value]
    return str(value) if isinstance(value, str) else value
