"""A collection as the engine sees it. Templates are still unfilled, and durations are seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, TypeAlias

from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object
from mcp_workbench.yamlio.source import Origin

FORMAT_VERSION = 1
LOCK_KEY = "workbench_lock"
DEFAULT_SERVER = "default"
DEFAULT_TIMEOUT = 30.0
DEFAULT_DEADLINE = 600.0
ONLY_REQUIRED = "required"
"""The precheck that looks only for an unknown tool and for missing arguments."""
VALUE_NAMES = ("output", "text", "result", "error", "duration_ms", "progress", "logs", "questions", "http")
FIXTURES = ("before_all", "before_each", "after_each", "after_all")

NOWHERE = Origin.unwritten()


@dataclass(slots=True)
class ServerSpec:
    """A server as it was written: a target string, or the keys of a server mapping."""

    settings: str | JsonObject
    folder: Path = field(default_factory=Path.cwd)
    origin: Origin = NOWHERE
    overrides: JsonObject = field(default_factory=dict)
    key: str | None = None
    """Its name in a file that has several."""
    is_inherited: bool = False
    home: "Collection | None" = field(default=None, repr=False, compare=False)
    """For a TARGET that names a file: that file, whose variables it may use in another file's run."""
    warnings: Sequence[Problem] = field(default=(), repr=False, compare=False)
    """From reading a host's config."""

    @property
    def target(self) -> str:
        """What a command line would call it; empty if nothing would."""
        if isinstance(self.settings, str) and "{{" not in self.settings:
            return self.settings
        file = self.origin.source.name
        return f"{file}#{self.key}" if file and self.key else file


@dataclass(slots=True)
class Check:
    """One assertion about a step's answer."""

    operators: JsonObject
    path: str | None = None
    negated: bool = False
    message: str | None = None
    origin: Origin = NOWHERE
    trim: bool = False
    unordered: bool = False
    within: Json = None
    for_items: "dict[str, list[Check]]" = field(default_factory=dict)
    """The checks under `each` and `any`, which `operators` holds as they were written."""


@dataclass(slots=True)
class Retry:
    """When a step is tried again, how often, and after what wait."""

    retries: int = 3
    delay: float = 1.0
    backoff: float = 1.0
    max_delay: float | None = None
    until: str | None = None
    checks: bool = True


@dataclass(slots=True)
class Paging:
    """How a step follows a cursor: the paths into each page, and the argument that takes the cursor."""

    items: str
    cursor: str
    arg: str = "cursor"
    more: str | None = None
    max_pages: int = 100


@dataclass(slots=True)
class Defaults:
    """The settings of every step that has none of its own."""

    timeout: float = DEFAULT_TIMEOUT
    deadline: float = DEFAULT_DEADLINE
    retry: Retry | None = None
    delay: float = 0.0
    precheck: bool | str = True


@dataclass(slots=True)
class ToolCall:
    kind: ClassVar[str] = "tool"
    target: str
    args: Json = field(default_factory=dict)


@dataclass(slots=True)
class ResourceRead:
    kind: ClassVar[str] = "resource"
    target: str


@dataclass(slots=True)
class PromptGet:
    kind: ClassVar[str] = "prompt"
    target: str
    args: Json = field(default_factory=dict)


@dataclass(slots=True)
class Listing:
    """The action that lists a server's tools, prompts, resources or templates."""

    kind: ClassVar[str] = "list"
    target: str


@dataclass(slots=True)
class RawRequest:
    kind: ClassVar[str] = "request"
    target: str
    params: Json = field(default_factory=dict)


@dataclass(slots=True)
class Completion:
    """The action that asks what an argument of a prompt or a template might be."""

    kind: ClassVar[str] = "complete"
    target: str
    argument: JsonObject = field(default_factory=dict)
    args: Json = field(default_factory=dict)


@dataclass(slots=True)
class Subscribe:
    """The action that starts keeping the notifications about a topic."""

    kind: ClassVar[str] = "subscribe"
    target: str


@dataclass(slots=True)
class Unsubscribe:
    """The action that ends a subscription."""

    kind: ClassVar[str] = "unsubscribe"
    target: str


@dataclass(slots=True)
class Notification:
    """The action that takes the next notification about a topic."""

    kind: ClassVar[str] = "notification"
    target: str


@dataclass(slots=True)
class NoNotification:
    """The action that fails if a notification about a topic has come, or comes soon."""

    kind: ClassVar[str] = "no_notification"
    target: str
    seconds: float


@dataclass(slots=True)
class FromStep:
    """The action that takes an earlier step's answer, and calls nothing."""

    kind: ClassVar[str] = "from"
    target: str


@dataclass(slots=True)
class Exec:
    kind: ClassVar[str] = "exec"
    words: list[str]


@dataclass(slots=True)
class Write:
    """The action that writes a file."""

    kind: ClassVar[str] = "write"
    target: str
    content: str = ""
    is_base64: bool = False

    @property
    def is_temporary(self) -> bool:
        """Whether it is written as a place in `{{$tmp}}`, which it then may not leave."""
        return self.target.replace(" ", "").startswith("{{$tmp}}/")


@dataclass(slots=True)
class Assign:
    """The action that sets variables."""

    kind: ClassVar[str] = "set"
    expressions: dict[str, str]


@dataclass(slots=True)
class Sleep:
    kind: ClassVar[str] = "sleep"
    seconds: float


@dataclass(slots=True)
class Include:
    """The action that runs another collection's steps."""

    kind: ClassVar[str] = "include"
    target: str
    variables: JsonObject = field(default_factory=dict)
    collection: "Collection | None" = None


@dataclass(slots=True)
class Block:
    """The action that groups steps, with others for after a failure and for cleaning up."""

    kind: ClassVar[str] = "block"
    steps: "list[Step]"
    rescue: "list[Step]" = field(default_factory=list)
    always: "list[Step]" = field(default_factory=list)


@dataclass(slots=True)
class Stream:
    """One sequence of steps in a `Parallel`."""

    id: str
    steps: "list[Step]"
    needs: list[str] = field(default_factory=list)
    deadline: float | None = None
    origin: Origin = NOWHERE


@dataclass(slots=True)
class Parallel:
    """The action that runs streams at the same time."""

    kind: ClassVar[str] = "parallel"
    streams: list[Stream]
    max_parallel: int | None = None


Listening: TypeAlias = Subscribe | Unsubscribe | Notification | NoNotification
ServerAction: TypeAlias = ToolCall | ResourceRead | PromptGet | Listing | RawRequest | Completion | Listening
Action: TypeAlias = ServerAction | FromStep | Exec | Write | Assign | Sleep | Include | Block | Parallel

Outward: TypeAlias = ServerAction | Exec
"""The actions that reach outside, and that the defaults for retries and pauses apply to."""

_GROUPS = (Include, Block, Parallel)


@dataclass(slots=True, eq=False)
class Step:
    """One step of a collection: an action, with when it runs, what is checked and what is captured."""

    action: Action
    origin: Origin = NOWHERE
    id: str | None = None
    name: str | None = None
    tags: Sequence[str] = ()
    server: str | None = None
    expect: Sequence[Check] = ()
    capture: dict[str, str] = field(default_factory=dict)
    snapshot: JsonObject | bool | None = None
    when: str | None = None
    loop: Json = None
    timeout: float | None = None
    deadline: float | None = None
    retry: Retry | None = None
    delay: float | None = None
    ignore_errors: bool = False
    allow_destructive: bool = False
    precheck: bool | str | None = None
    answers: dict[str, list[Json]] = field(default_factory=dict)
    fault: str | None = None
    headers: JsonObject | None = None
    meta: Json = None
    cancel_after: float | str | None = None
    select: str | None = None
    gjson: str | None = None
    allow_error: str | None = None
    baseline: list[JsonObject] | None = None
    allow_warnings: Sequence[str] = ()
    capture_patterns: dict[str, str] = field(default_factory=dict)
    """The regular expression of each capture that has one."""
    paginate: Paging | None = None

    @property
    def target(self) -> str:
        """What the action acts on, in a few words."""
        if isinstance(self.action, ServerAction):
            return self.action.target
        match self.action:
            case Exec(words):
                return " ".join(words)
            case Assign(expressions):
                return ", ".join(expressions)
            case Sleep(seconds):
                return format_duration(seconds)
            case Block() | Parallel():
                return ""
        return self.action.target

    @property
    def label(self) -> str:
        if self.name or self.id:
            return self.name or self.id or ""
        return self.target if isinstance(self.action, ToolCall) else f"{self.action.kind} {self.target}".rstrip()

    @property
    def expects_error(self) -> bool:
        return any(check.operators.get("is_error", check.negated) != check.negated for check in self.expect)

    def accepts_error(self, rpc_error: Json, http: JsonObject | None = None) -> bool:
        """Whether an answer that is an error, of JSON-RPC or else of the tool, leaves the verdict to the checks."""
        allowed = self.allow_error == "any" or (self.allow_error == "tool" and rpc_error is None)
        allowed = allowed or (self.expects_refusal and http is not None and http["status"] >= 300)
        return allowed or self.expects_error or isinstance(self.action, FromStep)

    @property
    def expects_refusal(self) -> bool:
        """Whether it checks for an HTTP status that may be other than a success."""
        for check in self.expect:
            status = check.operators.get("http_status", 200)
            if not check.negated and (isinstance(status, str) or status >= 300):
                return True
        return False

    @property
    def judges_its_include(self) -> bool:
        """Then it has a result of its own, after those of the included steps."""
        has_work = self.expect or self.capture or (self.id and (self.select or self.gjson))
        return isinstance(self.action, Include) and bool(has_work)

    @property
    def assigned_names(self) -> list[str]:
        return [*self.capture, *(self.action.expressions if isinstance(self.action, Assign) else ())]

    def children(self) -> "Iterator[tuple[KeyPath, Step]]":
        """The steps directly inside this one, each with its address from here."""
        if not isinstance(self.action, _GROUPS):
            return
        groups: list[tuple[KeyPath, list[Step]]] = []
        match self.action:
            case Block(steps, rescue, always):
                groups = [(("block",), steps), (("rescue",), rescue), (("always",), always)]
            case Parallel(streams):
                groups = [(("parallel", index, "steps"), stream.steps) for index, stream in enumerate(streams)]
            case Include(collection=Collection() as included):
                groups = [(("include",), included.steps)]
        for prefix, group in groups:
            for index, step in enumerate(group):
                yield (*prefix, index), step


@dataclass(slots=True)
class Param:
    """A variable that a collection's caller may give."""

    name: str
    type: str = "string"
    description: str = ""
    required: bool = False
    default: Json = None


@dataclass(slots=True, eq=False)
class Test:
    """Steps that pass or fail together, apart from the file's other tests."""

    __test__: ClassVar[bool] = False  # Not one of pytest's.

    name: str
    steps: list[Step]
    tags: Sequence[str] = ()
    vars: JsonObject = field(default_factory=dict)
    when: str | None = None
    loop: Json = None
    skip: str | None = None
    expected_failure: str | None = None
    deadline: float | None = None
    origin: Origin = NOWHERE


class Isolation(StrEnum):
    """Who shares a running server."""

    TEST = "test"
    FILE = "file"
    SUITE = "suite"


@dataclass(slots=True, eq=False)
class Collection:
    """One file: its servers, its variables, and its tests or its steps. What it inherits is merged in."""

    name: str
    path: Path | None = None
    origin: Origin = NOWHERE
    description: str = ""
    tags: Sequence[str] = ()
    servers: dict[str, ServerSpec] = field(default_factory=dict)
    vars: JsonObject = field(default_factory=dict)
    environments: dict[str, JsonObject] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    defaults: Defaults = field(default_factory=Defaults)
    params: Sequence[Param] = ()
    returns: str | None = None
    steps: list[Step] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    fixtures: dict[str, list[Step]] = field(default_factory=dict)
    """By their keys, which are `FIXTURES`."""
    isolation: Isolation = Isolation.FILE
    parent: "Collection | None" = None
    """The file that it extends."""
    allow_warnings: Sequence[str] = ()
    dialect: str | None = None
    """The other tool whose format the file is in. `origin` then holds the translation, at the file's own lines."""

    @property
    def file(self) -> str:
        return self.origin.source.name

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path.cwd()

    def step_lists(self) -> Iterator[tuple[KeyPath, list[Step]]]:
        """The outermost lists of steps in running order, each with its address: set-up, steps or tests, tear-down."""
        yield from (((name,), self.fixtures[name]) for name in FIXTURES[:2] if name in self.fixtures)
        yield ("steps",), self.steps
        yield from ((("tests", index, "steps"), test.steps) for index, test in enumerate(self.tests))
        yield from (((name,), self.fixtures[name]) for name in FIXTURES[2:] if name in self.fixtures)

    @property
    def top_steps(self) -> list[Step]:
        """The steps that no other step holds, those of fixtures and tests included."""
        return [step for _, steps in self.step_lists() for step in steps]

    @property
    def steps_meant_to_work(self) -> list[Step]:
        """The `top_steps` that a server can be held to: not those of tests that are skipped or expected to fail."""
        excused = {step for test in self.tests if test.skip or test.expected_failure for step in test.steps}
        return [step for step in self.top_steps if step not in excused]

    def walk(self) -> Iterator[tuple[KeyPath, Step]]:
        """Every step in running order, included ones too, with its address: the keys that lead to it."""
        for prefix, steps in self.step_lists():
            for index, step in enumerate(steps):
                if isinstance(step.action, _GROUPS):
                    yield from walk(step, (*prefix, index))
                else:
                    yield (*prefix, index), step

    def lineage(self) -> "list[Collection]":
        """This file and those that it extends, nearest first."""
        return [self, *(self.parent.lineage() if self.parent else ())]

    def writer_of(self, *keys: str) -> "Collection":
        """The nearest file of the lineage in which these keys are written; failing that, this one."""
        for file in self.lineage():
            value = file.origin.value
            for key in keys[:-1]:
                value = as_object(value).get(key)
            if keys[-1] in as_object(value):
                return file
        return self

    def origin_of(self, *keys: str) -> Origin:
        return self.writer_of(*keys).origin.child(*keys)

    def tags_of(self, test: Test) -> set[str]:
        """A test runs whole, so it has the tags of its steps too."""
        steps = [step for top in test.steps for _, step in walk(top)]
        files = [step.action.collection for step in steps if isinstance(step.action, Include)]
        return {*self.tags, *test.tags}.union(*(step.tags for step in steps), *(file.tags for file in files if file))

    def included(self) -> "list[Collection]":
        """The files that it includes, at any depth."""
        actions = (step.action for _, step in self.walk())
        return [action.collection for action in actions if isinstance(action, Include) and action.collection]

    def assigned_names(self) -> set[str]:
        return {name for _, step in self.walk() for name in step.assigned_names}

    def answer_kinds(self) -> set[str]:
        """The kinds of question that some step has answers for."""
        return {kind for _, step in self.walk() for kind in step.answers}


def walk(step: Step, address: KeyPath = ()) -> Iterator[tuple[KeyPath, Step]]:
    yield address, step
    for path, child in step.children():
        yield from walk(child, address + path)


def own_steps(step: Step) -> Iterator[Step]:
    """The step and those inside it that share its names, which an included file's do not."""
    if not isinstance(step.action, _GROUPS):
        return iter((step,))
    return (inner for address, inner in walk(step) if "include" not in address)


def waves(streams: Sequence[Stream]) -> list[list[Stream]]:
    """The streams in groups, each needing only earlier groups. Streams on or behind a cycle are left out."""
    known = {stream.id for stream in streams}
    groups: list[list[Stream]] = []
    done: set[str] = set()
    while ready := [stream for stream in streams if stream.id not in done and done >= known.intersection(stream.needs)]:
        groups.append(ready)
        done.update(stream.id for stream in ready)
    return groups
