"""From a file to a `Collection`, with every problem of form that it has."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.dialects.detect import dialect_of, translate
from mcp_workbench.collection.format.file_keys import COLLECTION
from mcp_workbench.collection.inheritance import inherit
from mcp_workbench.collection.model import (
    DEFAULT_SERVER,
    FIXTURES,
    FORMAT_VERSION,
    LOCK_KEY,
    Collection,
    Include,
    Isolation,
    ServerSpec,
    Step,
    ToolCall,
)
from mcp_workbench.collection.shared_processes import link_processes
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.codes import ErrorCode, WarningCode
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import JsonObject, describe_type, is_number
from mcp_workbench.core.wording import worded
from mcp_workbench.yamlio.source import Origin, Source

MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 2000


@dataclass
class Loaded:
    """The result of loading: as much of the collection as could be read, and its problems.

    With errors, it is fit only for finding more of them.
    """

    collection: Collection | None
    problems: list[Problem]

    def valid(self) -> Collection:
        if self.collection is None or has_errors(self.problems):
            raise InvalidFileError(self.problems)
        return self.collection


def load(path: Path, text: str | None = None, read: Callable[[Path], str] = read_text) -> Loaded:
    """Read a collection. `text` stands in for the file's content, for edits that are not saved yet.

    Every file, included ones too, comes through `read`, which may refuse it.
    """
    loader = _Loader(read)
    try:
        collection = loader.load(Path(os.path.abspath(path)), text, ())
        link_processes(collection.servers, loader.problems)
    except WorkbenchError as error:
        return Loaded(None, [*loader.problems, *error.problems])
    return Loaded(collection, in_file_order(without_allowed(loader.problems, collection)))


def from_data(data: JsonObject) -> Collection:
    """A collection that no file holds, such as the one step of an explored call."""
    problems: list[Problem] = []
    root = Origin.unwritten(data)
    collection = _build(COLLECTION.read(root, "the collection", problems), root, None, problems)
    if "extends" in data:
        problems.append(root.problem("only a file can extend another", "Write out what 'extends' would bring."))
    _hand_down_precheck(collection)
    return Loaded(collection, problems).valid()


class _Loader:
    def __init__(self, read: Callable[[Path], str]) -> None:
        self.read = read
        self.problems: list[Problem] = []
        self.includes = 0

    def load(self, path: Path, text: str | None, includers: tuple[Path, ...], context: str | None = None) -> Collection:
        """`context` is the dialect of the including file."""
        collection = self._read(path, text, includers, context)
        _hand_down_precheck(collection)
        return collection

    def _read(self, path: Path, text: str | None, includers: tuple[Path, ...], context: str | None) -> Collection:
        from mcp_workbench.yamlio.reader import read_yaml

        root = read_yaml(Source(display_path(path), self.read(path) if text is None else text), self.problems)
        _require_known_format(root)
        # A fragment may be too short to show its format.
        dialect = dialect_of(root.value) or (None if "workbench" in root.value else context)
        if dialect:
            root = translate(root, dialect, self.problems).root
        collection = _build(COLLECTION.read(root, "the collection", self.problems), root, path, self.problems)
        collection.dialect = dialect
        for step in [step for _, step in collection.walk() if isinstance(step.action, Include)]:
            self._include(step, (*includers, path), dialect)
        if isinstance(root.value.get("extends"), str) and root.value["extends"].strip():
            self._extend(collection, root.child("extends"), (*includers, path))
        return collection

    def _extend(self, collection: Collection, at: Origin, chain: Sequence[Path]) -> None:
        """Raises if the other file cannot be had: without it, much in this one would be blamed wrongly."""
        path = Path(os.path.abspath(chain[-1].parent / at.value.replace("\0", "")))
        if has_template(at.value):
            raise InvalidFileError([at.problem("the path in 'extends' cannot be a template", "Write the path out.")])
        if os.path.realpath(path) in map(os.path.realpath, chain):
            cycle = " → ".join(display_path(link) for link in (*chain, path))
            message, hint = f"the files extend each other in a cycle: {cycle}", "Remove one 'extends'."
            raise InvalidFileError([at.problem(message, hint, code=ErrorCode.EXTENDS_CYCLE)])
        if len(chain) > MAX_INCLUDE_DEPTH:
            message = f"'extends' goes more than {MAX_INCLUDE_DEPTH} deep"
            raise InvalidFileError([at.problem(message, "Merge some of the files.")])
        try:
            parent = self._read(path, None, tuple(chain), None)
        except WorkbenchError as error:
            hint = "The path starts at this file's folder."
            raise InvalidFileError(
                [item if item.position else at.problem(item.message, item.hint or hint) for item in error.problems]
            ) from None
        if parent.steps or parent.tests:
            kind = "tests" if parent.tests else "steps"
            message = f"the {kind} of {parent.file} are not inherited, and a file that is extended is not run by itself"
            hint = "Move them to a file of their own that extends it, or under 'before_each'."
            self.problems.append(at.warning(WarningCode.NOTHING_TESTED, message, hint))
        inherit(collection, parent)

    def _include(self, step: Step, chain: Sequence[Path], dialect: str | None) -> None:
        assert isinstance(step.action, Include)
        at = step.origin.child("include")
        named = chain[-1].parent / step.action.target.replace("\0", "")
        path = Path(os.path.abspath(named))
        if not os.path.lexists(path) and os.path.exists(named):  # From a linked folder, `..` leads elsewhere.
            path = named.resolve()
        self.includes += 1
        if has_template(step.action.target):
            hint = "Includes are read before the run starts. Use 'when' to choose between two."
            self.problems.append(at.problem("the path of an include cannot be a template", hint))
        elif os.path.realpath(path) in map(os.path.realpath, chain):
            cycle = " → ".join(display_path(link) for link in (*chain, path))
            self.problems.append(
                at.problem(f"the includes form a cycle: {cycle}", "Remove one of them.", code=ErrorCode.INCLUDE_CYCLE)
            )
        elif len(chain) > MAX_INCLUDE_DEPTH or self.includes > MAX_INCLUDES:
            message = f"includes go more than {MAX_INCLUDE_DEPTH} deep, or number more than {MAX_INCLUDES:,}"
            raise InvalidFileError([at.problem(message, "Use 'loop' to repeat steps.")])
        else:
            try:
                step.action.collection = included = self.load(path, None, tuple(chain), dialect)
                if unrun := next((key for key in ("tests", *FIXTURES) if key in included.origin.value), None):
                    message = f"{included.file} has '{unrun}', but an include runs only a file's 'steps'"
                    hint = "Put the steps to share in a file of their own. To inherit fixtures, use 'extends'."
                    self.problems.append(at.problem(message, hint))
            except WorkbenchError as error:
                if self.includes > MAX_INCLUDES:
                    raise
                self.problems += [
                    item if item.position else at.problem(item.message, item.hint) for item in error.problems
                ]


def _starter() -> str:
    inspect = worded("'workbench inspect TARGET'", agent="inspect_target")
    return f"A collection has a 'server', and 'tests' or 'steps'. {inspect} prints steps to paste."


def _require_known_format(root: Origin) -> None:
    if root.value is None or root.value == {}:
        raise InvalidFileError([root.problem("the file is empty", _starter())])
    if not isinstance(root.value, dict):
        raise InvalidFileError(
            [root.problem(f"the file holds {describe_type(root.value)}, not a collection", _starter())]
        )
    if LOCK_KEY in root.value:
        hint = f"'workbench lock TARGET --check --out {root.source.name}' holds a server against it."
        raise InvalidFileError([root.problem("the file is a lock, not a collection", hint)])
    version = root.value.get("workbench")
    if is_number(version) and version > FORMAT_VERSION:
        message = f"the file is in format {version}, and this MCP Workbench reads format {FORMAT_VERSION}"
        raise InvalidFileError([root.child("workbench").problem(message, "Upgrade MCP Workbench.")])


def _build(values: JsonObject, root: Origin, path: Path | None, problems: list[Problem]) -> Collection:
    if "server" in root.value and "servers" in root.value:
        message = "a collection has 'server' or 'servers', not both"
        problems.append(root.child("server").problem(message, "Move this one under 'servers'.", key=True))
    if "steps" in root.value and "tests" in root.value:
        hint = "Move these under 'before_all' or 'before_each' if they set things up, or else into a test."
        problems.append(root.child("steps").problem("a collection has 'steps' or 'tests', not both", hint, key=True))
    # A server that could not be read keeps its name, so that the steps that use it are not blamed.
    places = {DEFAULT_SERVER: root.child("server")} if "server" in root.value else {}
    if isinstance(root.value.get("servers"), dict):
        places |= {name: root.child("servers", name) for name in root.value["servers"]}
    settings = {DEFAULT_SERVER: values.get("server", {}), **values.get("servers", {})}
    folder = path.parent if path else Path.cwd()
    direct = ("description", "tags", "vars", "environments", "secrets", "defaults", "params", "steps", "allow_warnings")
    return Collection(
        name=values.get("name", path.stem.removesuffix(".mcp") if path else ""),
        path=path,
        origin=root,
        servers={
            name: ServerSpec(settings.get(name, {}), folder, at, key=name if len(places) > 1 else None)
            for name, at in places.items()
        },
        returns=values.get("return"),
        tests=values.get("tests", []),
        fixtures={name: values[name] for name in FIXTURES if name in values},
        isolation=Isolation(values.get("isolation", Isolation.FILE)),
        **{key: values[key] for key in direct if key in values},
    )


def _hand_down_precheck(collection: Collection) -> None:
    if collection.defaults.precheck is not True:
        for address, step in collection.walk():
            if step.precheck is None and isinstance(step.action, ToolCall) and "include" not in address:
                step.precheck = collection.defaults.precheck
