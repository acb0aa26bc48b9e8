"""The keys of a step, and which of them go with which action."""

from collections.abc import Callable
from typing import NamedTuple

from mcp_workbench.collection import model
from mcp_workbench.collection.format.check_keys import CAPTURE, CHECK
from mcp_workbench.collection.format.paging_keys import PAGING
from mcp_workbench.collection.format.server_keys import HEADER_NAME
from mcp_workbench.collection.format.shapes import (
    Anything,
    ByType,
    Choice,
    Duration,
    Flag,
    Key,
    ListOf,
    MapOf,
    Named,
    Number,
    OrTemplate,
    OrWord,
    Record,
    Text,
)
from mcp_workbench.collection.templates import NAME_PATTERN, split_command
from mcp_workbench.collection.topics import TOPIC_PATTERN
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import listing
from mcp_workbench.yamlio.source import Origin

LIST_KINDS = ("tools", "resources", "templates", "prompts")

VARIABLE_NAME = Text(
    rf"(?!(?:env|steps)\Z){NAME_PATTERN}",
    "Use letters, digits, _ and -, starting with a letter. 'env' and 'steps' are taken.",
)
VARIABLES = MapOf(Anything(), VARIABLE_NAME)
TAGS = ListOf(Text(), one_will_do=True)
ALLOWED_WARNINGS = ListOf(Choice(tuple(code.value for code in WarningCode)), one_will_do=True)
STEPS = ListOf(Named("step", lambda: STEP), "a step")

_ID = Text(r"[\w-]+", "Use letters, digits, _ and -. Put longer wording in 'name'.")
_SOME_STEPS = ListOf(STEPS.item, "a step", may_be_empty=False)
_OBJECT = OrTemplate(MapOf(Anything()))
_TOPIC = Text(
    TOPIC_PATTERN + r"|.*\{\{.*", "Write a resource's URI; tools, prompts or resources; or notifications/METHOD."
)

RETRY = Record(
    {
        "retries": Key(Number(whole=True, minimum=0), "How many more attempts may follow the first. Default: 3."),
        "delay": Key(Duration(), "The pause before the next attempt. Default: 1s."),
        "backoff": Key(Number(minimum=1), "What each pause is multiplied by. Default: 1."),
        "max_delay": Key(Duration(), "The longest pause."),
        "until": Key(Text(), "A CEL expression: repeat until it is true, instead of while the step fails."),
        "checks": Key(Flag(), "Whether a failed check is a reason to repeat, as an error is. Default: true."),
    },
    lambda values, at, problems: model.Retry(**values),
    mistakes=dict.fromkeys(("attempts", "times", "count", "max"), "Did you mean 'retries'?"),
)
TIMING = {
    "timeout": Key(Duration(may_be_zero=False), "The longest silence; progress restarts it. Default: 30s."),
    "deadline": Key(Duration(may_be_zero=False), "The longest that one attempt may take in all. Default: 10m."),
    "retry": Key(RETRY, "Repeats the step while it fails, or until a condition holds."),
    "delay": Key(Duration(), "A pause after the step."),
}
PRECHECK = Key(
    Choice((True, False, model.ONLY_REQUIRED)),
    "Whether to check the tool and its arguments first; 'required' looks only for missing ones. Default: true.",
)
BASELINE = ListOf(
    Record(
        {
            "type": Key(Text(), "The block's type, such as text.", required=True),
            "text": Key(Text(may_be_blank=True), "The block's text."),
        }
    ),
    "a block",
)

_ELICITATION = Record(
    {
        "action": Key(Choice(("accept", "decline", "cancel")), "What the user does. Default: accept."),
        "content": Key(_OBJECT, "What the user fills in."),
    }
)
_ANSWERS = Record(
    {
        "elicitation": Key(ListOf(_ELICITATION, "an answer", one_will_do=True), "Replies to forms, in turn."),
        "sampling": Key(ListOf(Text(may_be_blank=True), one_will_do=True), "What the model says, in turn."),
    }
)
_SNAPSHOT = Record(
    {
        "ignore": Key(ListOf(Text(), one_will_do=True), "Paths whose values may change."),
        "optional": Key(ListOf(Text(), one_will_do=True), "Paths whose values may change, or be missing."),
        "ignore_text": Key(ListOf(Text(), one_will_do=True), "Regular expressions for pieces of text that may change."),
    }
)
_STREAM = Record(
    {
        "id": Key(_ID, "The stream's name.", required=True),
        "needs": Key(ListOf(_ID, one_will_do=True), "The streams that must pass before this one starts."),
        "deadline": Key(Duration(may_be_zero=False), "The longest that its steps may take together."),
        "steps": Key(_SOME_STEPS, "The stream's steps.", required=True),
    },
    lambda values, at, problems: model.Stream(**values, origin=at),
)


class ActionKind(NamedTuple):
    """How one action is written, and how its model is built."""

    key: Key
    companions: tuple[str, ...]
    """The other keys that may stand beside it, besides those that every step may have."""
    build: Callable[[JsonObject], model.Action]


def _build_exec(values: JsonObject) -> model.Exec:
    command = values["exec"]
    return model.Exec(split_command(command) if isinstance(command, str) else command)


def _build_write(values: JsonObject) -> model.Write:
    if "text" in values and "base64" in values:
        raise WorkbenchError("'write' takes 'text' or 'base64', not both", "Leave one of them out.")
    return model.Write(values["write"], values.get("base64") or values.get("text", ""), "base64" in values)


def _build_completion(values: JsonObject) -> model.Completion:
    if len(values.get("argument", ())) != 1:
        raise WorkbenchError("'complete' needs one 'argument'", "Write argument: {NAME: what is typed so far}.")
    return model.Completion(values["complete"], values["argument"], values.get("args", {}))


EVERY_STEP = ("id", "name", "tags", "when", "loop", "delay", "ignore_errors", "allow_warnings")
_NARROWED = ("select", "gjson")
_JUDGED = ("expect", "capture", "snapshot", *_NARROWED)
_SENT = ("headers", "meta")
_CALL = (
    "server",
    *_SENT,
    "cancel_after",
    *_JUDGED,
    "baseline",
    "timeout",
    "deadline",
    "retry",
    "answers",
    "fault",
    "allow_error",
)
_GROUP = ("server", "allow_destructive")

ACTIONS = {
    "tool": ActionKind(
        Key(Text(), "Calls the tool with this name."),
        ("args", *_CALL, "precheck", "paginate", "allow_destructive"),
        lambda values: model.ToolCall(values["tool"], values.get("args", {})),
    ),
    "resource": ActionKind(
        Key(Text(), "Reads the resource with this URI."), _CALL, lambda values: model.ResourceRead(values["resource"])
    ),
    "prompt": ActionKind(
        Key(Text(), "Gets the prompt with this name."),
        ("args", *_CALL),
        lambda values: model.PromptGet(values["prompt"], values.get("args", {})),
    ),
    "list": ActionKind(
        Key(Choice(LIST_KINDS), "Reads every page of a list."),
        ("server", *_SENT, *_JUDGED, "baseline", "timeout", "deadline", "retry"),
        lambda values: model.Listing(values["list"]),
    ),
    "request": ActionKind(
        Key(Text(), "Sends any method, such as ping."),
        ("params", *_CALL, "allow_destructive"),
        lambda values: model.RawRequest(values["request"], values.get("params", {})),
    ),
    "complete": ActionKind(
        Key(Text(), "Asks for completions of an argument of this prompt, or of this resource template."),
        ("argument", "args", *_CALL),
        _build_completion,
    ),
    "subscribe": ActionKind(
        Key(_TOPIC, "Subscribes to a resource's URI, or to the list of tools, prompts or resources."),
        ("server", *_SENT, "expect", "timeout", "retry"),
        lambda values: model.Subscribe(values["subscribe"]),
    ),
    "unsubscribe": ActionKind(
        Key(_TOPIC, "Ends a subscription."),
        ("server", "timeout"),
        lambda values: model.Unsubscribe(values["unsubscribe"]),
    ),
    "notification": ActionKind(
        Key(_TOPIC, "Takes the next notification about what was subscribed to, waiting up to 'timeout'."),
        ("server", *_JUDGED, "timeout", "retry"),
        lambda values: model.Notification(values["notification"]),
    ),
    "no_notification": ActionKind(
        Key(_TOPIC, "Fails if a notification about this has come and was not taken, or comes during 'for'."),
        ("server", "for"),
        lambda values: model.NoNotification(values["no_notification"], values.get("for", 0.5)),
    ),
    "from": ActionKind(
        Key(_ID, "Calls nothing: checks and captures from the earlier step with this id."),
        _JUDGED,
        lambda values: model.FromStep(values["from"]),
    ),
    "exec": ActionKind(
        Key(
            ByType(Text(), sequence=ListOf(Text(may_be_blank=True), may_be_empty=False)),
            "Runs a program, without a shell: a list, or a line that is split before templates are filled.",
        ),
        (*_JUDGED, "timeout", "deadline", "retry", "allow_destructive"),
        _build_exec,
    ),
    "write": ActionKind(
        Key(Text(), "Writes a file at this path, for the server to work on. Only one in {{$tmp}} is replaced."),
        ("text", "base64", "allow_destructive"),
        _build_write,
    ),
    "set": ActionKind(
        Key(MapOf(Text(), VARIABLE_NAME), "Assigns variables from CEL expressions, in order."),
        ("expect",),
        lambda values: model.Assign(values["set"]),
    ),
    "sleep": ActionKind(Key(Duration(), "Waits this long."), (), lambda values: model.Sleep(values["sleep"])),
    "include": ActionKind(
        Key(Text(), "Runs another file's steps on this file's servers."),
        ("with", *_GROUP, "expect", "capture", *_NARROWED),
        lambda values: model.Include(values["include"], values.get("with", {})),
    ),
    "block": ActionKind(
        Key(_SOME_STEPS, "Runs these steps up to the first failure."),
        ("rescue", "always", *_GROUP),
        lambda values: model.Block(values["block"], values.get("rescue", []), values.get("always", [])),
    ),
    "parallel": ActionKind(
        Key(ListOf(_STREAM, "a stream", may_be_empty=False), "Runs these streams of steps at the same time."),
        ("max_parallel", *_GROUP),
        lambda values: model.Parallel(values["parallel"], values.get("max_parallel")),
    ),
}

_ACTION_DETAILS = {
    "args": Key(_OBJECT, "The arguments."),
    "argument": Key(MapOf(Text(may_be_blank=True)), "The argument to complete, and what is typed so far."),
    "for": Key(Duration(), "How long to listen. Default: 500ms."),
    "params": Key(_OBJECT, "The request's parameters."),
    "text": Key(Text(may_be_blank=True), "What the file holds. It is written as UTF-8."),
    "base64": Key(Text(), "What the file holds, if that is not text."),
    "with": Key(VARIABLES, "Variables for the included file."),
    "rescue": Key(STEPS, "Runs if the block failed; passing clears the failure."),
    "always": Key(STEPS, "Runs whatever happened, Ctrl-C included."),
    "max_parallel": Key(Number(whole=True, minimum=1), "How many streams may run at once."),
}
_MODIFIERS = {
    "id": Key(_ID, "A name by which later steps can refer to this one."),
    "name": Key(Text(), "What reports call the step."),
    "tags": Key(TAGS, "Labels for --tags and --skip-tags."),
    "server": Key(Text(), "Which of the file's servers to use. Default: the first."),
    "expect": Key(ListOf(Named("check", lambda: CHECK), "a check", one_will_do=True), "Checks on the answer."),
    "capture": Key(MapOf(CAPTURE, VARIABLE_NAME), "Variables to set, each from a path or a regular expression."),
    "snapshot": Key(
        ByType(Flag(), mapping=_SNAPSHOT),
        "Compares the answer with a stored baseline.",
    ),
    "baseline": Key(BASELINE, "The answer's content blocks, compared under --snapshot and rewritten here by -u."),
    "paginate": Key(PAGING, "Follows the tool's cursor to its end. The output is the list of all pages' items."),
    "select": Key(Text(), "A path. What it matches becomes the step's output."),
    "gjson": Key(Text(), "A gjson path, or . for everything. What it matches becomes the step's text."),
    "when": Key(Text(), "A CEL expression; false skips the step."),
    "loop": Key(OrTemplate(ListOf(Anything())), "Runs the step once for each value, as {{item}}."),
    **TIMING,
    "ignore_errors": Key(Flag(), "A failure is reported but does not fail the run."),
    "allow_destructive": Key(Flag(), "Runs even under --safe."),
    "allow_error": Key(
        Choice(("tool", "any")), "Errors that do not fail the step: 'tool' for isError, 'any' for JSON-RPC errors too."
    ),
    "allow_warnings": Key(ALLOWED_WARNINGS, "The codes of warnings that are not to be given for this step."),
    "precheck": PRECHECK,
    "answers": Key(_ANSWERS, "Replies to the server's questions."),
    "headers": Key(
        MapOf(OrWord(None, Text(may_be_blank=True)), HEADER_NAME), "HTTP headers for this step; null takes one away."
    ),
    "meta": Key(_OBJECT, "Entries for the request's _meta."),
    "cancel_after": Key(
        OrWord("progress", Duration(may_be_zero=False)), "Cancels the call after this long, or at its first progress."
    ),
    "fault": Key(Choice(("lose_response", "disconnect")), "Delivers the first attempt and loses its answer."),
}
_ALLOWED = {kind: {kind, *EVERY_STEP, *action.companions} for kind, action in ACTIONS.items()}


def _build_step(values: JsonObject, at: Origin, problems: list[Problem]) -> model.Step:
    modifiers = {key: value for key, value in values.items() if key in _MODIFIERS}
    if captures := modifiers.get("capture"):
        long = {name: held for name, held in captures.items() if isinstance(held, dict)}
        modifiers["capture"] = captures | {name: held["path"] for name, held in long.items()}
        modifiers["capture_patterns"] = {name: held["regex"] for name, held in long.items() if "regex" in held}
    # A step without a usable action still sets its id and captures, so that one mistake is reported once.
    action = _read_action(values, at, problems) or model.Sleep(0)
    return model.Step(action, at, **modifiers)


def _read_action(values: JsonObject, at: Origin, problems: list[Problem]) -> model.Action | None:
    kinds = [key for key in at.value if key in ACTIONS]
    if not kinds:
        if all(key in STEP.keys or key.startswith("x-") for key in at.value):
            problems.append(at.problem("this step has no action", f"Add one of: {listing(ACTIONS)}."))
        return None
    kind = kinds[0]
    if len(kinds) > 1:
        message = f"a step has one action, but this one has '{kind}' and '{kinds[1]}'"
        problems.append(at.child(kinds[1]).problem(message, "Start a new step with '- '.", key=True))
        return None
    for key in values.keys() - _ALLOWED[kind]:
        hint = f"It goes with: {listing(other for other, allowed in _ALLOWED.items() if key in allowed)}."
        problems.append(at.child(key).problem(f"'{key}' does not apply to a '{kind}' step", hint, key=True))
    try:
        return ACTIONS[kind].build(values) if kind in values else None
    except WorkbenchError as error:
        problems.append(at.child(kind).problem(error.message, error.hint))
        return None


STEP: Record = Record(
    {**{kind: action.key for kind, action in ACTIONS.items()}, **_ACTION_DETAILS, **_MODIFIERS},
    _build_step,
    constraints={
        "oneOf": [
            {"required": [kind], "propertyNames": {"anyOf": [{"enum": sorted(allowed)}, {"pattern": "^x-"}]}}
            for kind, allowed in _ALLOWED.items()
        ],
        "dependentRequired": {"complete": ["argument"]},
        "allOf": [{"properties": {"argument": {"minProperties": 1, "maxProperties": 1}}}],
        "dependentSchemas": {
            "include": {"properties": {"include": {"not": {"type": "string", "pattern": r"\{\{"}}}},
            "text": {"not": {"required": ["base64"]}},
        },
    },
    mistakes={
        **dict.fromkeys(("arguments", "input"), "Did you mean 'args'?"),
        **dict.fromkeys(("assert", "checks", "check"), "Did you mean 'expect'?"),
        **dict.fromkeys(("save", "extract"), "Did you mean 'capture'?"),
        **dict.fromkeys(
            ("equals", "contains", "matches", "is_error", "http_status", "path"), "It belongs under 'expect'."
        ),
        "retries": "Write retry: {retries: N}.",
        **dict.fromkeys(("cursor", "pages", "follow"), "Write paginate: {items: $.items, cursor: $.next_cursor}."),
        **dict.fromkeys(("wait", "wait_for", "await"), "Did you mean 'notification', or 'sleep'?"),
        "cancel": "Write cancel_after: 200ms, or cancel_after: progress, in the step to cancel.",
        "if": "Did you mean 'when'?",
        "call": "Did you mean 'tool'?",
    },
)
