"""Writing recorded calls as steps, with captures and templates in place of the ids that passed between them."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

from mcp_workbench.authoring.linking import LinkFinder, Source, Use
from mcp_workbench.authoring.naming import unique_name, variable_name
from mcp_workbench.authoring.volatility import VolatileValues, is_generated, stable_text_before
from mcp_workbench.client.call import QUESTION_KINDS, sampling_answer
from mcp_workbench.client.precheck import PrecheckError, Validators, check_arguments, misspelt
from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.collection.model import DEFAULT_DEADLINE, DEFAULT_TIMEOUT
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
    as_list,
    as_object,
    format_path,
    leaves,
    to_json,
    type_name,
)
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.analysis import DIGEST, Ignoring, rest_of
from mcp_workbench.engine.answers import answer_from_error, answer_from_result
from mcp_workbench.recording.recording_file import RecordedCall
from mcp_workbench.recording.traffic import Traffic
from mcp_workbench.recording.traffic_secrets import TrafficSecrets

BACKSLASH = "backslash"
"""The variable for a backslash that stands before a template, where it would make the template text."""

_LONG_WORD = re.compile(r"[A-Za-z0-9]{4,}")
_NO_SUCH_RESOURCE = (MISSING_RESOURCE, INVALID_PARAMS)  # Which of them depends on the protocol era.


@dataclass(eq=False)
class RecordedStep:
    """One recorded call on its way to becoming a step."""

    call: RecordedCall
    index: int
    id: str
    sent: JsonObject
    """The step's `args` or `resource`, and its `answers`, as they were on the wire."""
    output: Json
    rest: JsonObject
    """What the answer says besides its output."""
    uses: list[Use]
    sources: list[Source] = field(default_factory=list)
    """What later steps need from this one."""
    converted: dict[Source, str] = field(default_factory=dict)
    """The variables that hold a captured number as text, or captured text as a number."""
    variables: set[str] = field(default_factory=set)
    """The environment variables that it reads."""


class RecordedSteps:
    """The steps of a recorded collection, which grow call by call."""

    def __init__(self, traffic: Traffic, secrets: TrafficSecrets, taken: set[str], *, with_results: bool) -> None:
        """`taken` are the names of the collection's own variables."""
        self.steps: list[RecordedStep] = []
        self.secret_captures: list[str] = []
        self.needs_backslash = False
        self._traffic, self._secrets, self._with_results = traffic, secrets, with_results
        self._links = LinkFinder()
        self._ids: set[str] = set()
        self._names = {*taken, BACKSLASH}
        self._last_ids: dict[str, int] = {}
        self._last_names: dict[str, int] = {}
        self._generated: set[str] = set()
        self._mentions: defaultdict[str, set[int]] = defaultdict(set)
        """For each longer word, the steps that returned it."""
        self._validators = Validators()

    def add(self, call: RecordedCall) -> set[int]:
        """Returns the indexes of the steps that may read differently now, with the new one's."""
        answer = answer_from_error(call.error) if call.error else answer_from_result(call.method, call.result or {})
        output, secrets = answer.values["output"], self._secrets
        sent: JsonObject = {"resource": call.name} if call.kind == "resources" else {"args": call.arguments}
        sent["answers"] = _answers(call)
        secrets.learn_sent(sent)
        unstructured = {**(call.result or {}), "structuredContent": None}  # That is the output.
        secrets.learn_returned([output, unstructured, call.error, [question["params"] for question in call.questions]])
        owner = "" if call.kind == "resources" else call.name
        uses = self._links.uses(len(self.steps), owner, sent, secrets.issued, accepted=not call.is_error)
        step_id = unique_name(secrets.masked_contract(owner) or "read", self._ids, self._last_ids)
        rest = rest_of(answer.values, call.name if call.kind == "resources" else None)
        step = RecordedStep(call, len(self.steps), step_id, sent, output, rest, uses)
        self._ids.add(step_id)
        values = dict(leaves(sent))
        changed = {step.index}
        for use in uses:
            if self._provide(use.source, _needs_converting(call, use, values[use.path])):
                changed |= {use.source.call, *self._showing(str(use.source.value))}
        self.steps.append(step)
        for word in _LONG_WORD.findall(to_json([output, rest])):
            self._mentions[word].add(step.index)
        if not call.is_error:
            self._links.add_resource_links(step.index, owner, call.result)
            self._links.add(step.index, owner, output, secrets.issued)
        return changed

    def _showing(self, value: str) -> set[int]:
        """The steps whose snapshots must now ignore a generated value."""
        if value not in self._generated:
            return set()
        if word := max(_LONG_WORD.findall(value), key=len, default=None):
            return self._mentions[word]
        return {step.index for step in self.steps if value in to_json([step.output, step.rest])}

    def _provide(self, source: Source, converted: bool) -> bool:
        """Have the source's step set a variable. Returns whether that changes the step."""
        origin = self.steps[source.call]
        is_new = not source.variable
        if is_new:
            place = source.path if source.text is None else (*source.words[-1:], "id")
            place = ("token",) if source.text and source.value in self._secrets.issued else place
            place = tuple(key for key in place if not is_generated(str(key)))
            source.variable = variable_name(
                origin.id, place[1:] if place == ("id", "id") else place, self._names, self._last_names
            )
            self._names.add(source.variable)
            origin.sources.append(source)
            if source.value in self._secrets.issued:
                self.secret_captures.append(source.variable)
            elif is_generated(str(source.value)):
                self._generated.add(str(source.value))
        if converted and source not in origin.converted:
            kind = "text" if isinstance(source.value, int) else "number"
            origin.converted[source] = unique_name(f"{source.variable}_{kind}", self._names)
            self._names.add(origin.converted[source])
            is_new = True
        return is_new

    def written(self, step: RecordedStep) -> list[JsonObject]:
        """The step, and after it any that work out variables from its answer."""
        call = step.call
        sent = self._templated(step, step.sent, ())
        keys: JsonObject = {
            "id": step.id,
            call.kind.removesuffix("s"): sent.get("resource") or escape(call.name),
            "args": sent.get("args"),
            "answers": sent["answers"],
            "capture": {
                source.variable: format_path(source.path, source.root) for source in step.sources if source.text is None
            },
        }
        snapshot = self._snapshot(step) if self._with_results else False
        keys |= {"expect": self._checks(step, has_snapshot=bool(snapshot)), "snapshot": snapshot}
        if call.seconds > DEFAULT_TIMEOUT / 2:
            keys["timeout"] = f"{math.ceil(call.seconds * 2)}s"
            keys["deadline"] = keys["timeout"] if call.seconds > DEFAULT_DEADLINE / 2 else None
        keys = {key: value for key, value in keys.items() if value}
        if call.kind == "tools" and not self._passes_precheck(call):
            keys["precheck"] = False
        derived = {source.variable: self._cut(step, source) for source in step.sources if source.text is not None}
        for source, name in step.converted.items():
            derived[name] = f"{'string' if isinstance(source.value, int) else 'int'}({source.variable})"
        return [keys, *([{"set": derived}] if derived else [])]

    def _snapshot(self, step: RecordedStep) -> JsonObject | bool:
        volatility = self._volatility(step)
        snapshot = volatility.snapshot(step.output, _model_patterns(step))
        if not (snapshot and step.rest):
            return snapshot
        kept = Ignoring(snapshot).blanked(Baseline(step.output, None)).output
        ignored = {str(value) for _, value in leaves(step.output)} - {str(value) for _, value in leaves(kept)}
        varying = []
        for path, value in leaves(step.rest):
            text = value if isinstance(value, str) else ""
            # A sentence beside structured content often repeats the id in it.
            repeats = " " in text and not ignored.isdisjoint(re.findall(r"[\w-]+", text))
            if not DIGEST.fullmatch(text) and (repeats or volatility.snapshot({str(path[-1]): value}, ()) is not True):
                keys = takewhile(lambda key: "{{" not in str(key) and self._secrets.masker.value(key) == key, path[1:])
                varying.append(format_path(tuple(keys), str(path[0])))
        options = as_object(snapshot)
        return (
            {**options, "ignore": list(dict.fromkeys([*options.get("ignore", ()), *varying]))} if varying else snapshot
        )

    def _volatility(self, step: RecordedStep) -> VolatileValues:
        own = {str(source.value) for source in (*step.sources, *(use.source for use in step.uses))}
        issued, text = Masker(), to_json([step.output, step.rest])
        issued.add([secret for secret in self._secrets.issued if to_json(secret)[1:-1] in text])
        own |= {value for value in self._generated if value in text}
        known = self._links.known_to_client
        return VolatileValues(lambda text: known.get(text, math.inf) <= step.index, own, issued, self._secrets.masker)

    def _checks(self, step: RecordedStep, *, has_snapshot: bool) -> list[JsonObject]:
        call = step.call
        checks: list[JsonObject] = [{"is_error": True}] if call.is_error else []
        if not self._with_results:
            return checks
        if call.error and not (call.kind == "resources" and call.error["code"] in _NO_SUCH_RESOURCE):
            checks.append({"path": "error.code", "equals": call.error["code"]})
        kinds = [as_object(block).get("type") for block in as_list(as_object(call.result).get("content"))]
        if any(kind != "text" for kind in kinds):
            checks.append({"path": "result.content[*].type", "equals": escape(kinds)})
        if not has_snapshot:
            checks.append({"type": type_name(step.output)})
        # The snapshot ignores an id, so one that was sent and comes back is checked here.
        for source in dict.fromkeys(use.source for use in step.uses if use.source.value not in self._secrets.issued):
            same = (
                path
                for path, value in leaves(step.output)
                if len(path) == 1
                and path == source.path[-1:]
                and type(value) is type(source.value)
                and value == source.value
            )
            checks += [{"path": format_path(path), "equals": _template(source.variable)} for path in same]
        return checks

    def _passes_precheck(self, call: RecordedCall) -> bool:
        tool = next((tool for name, tool in self._traffic.catalog.named("tools") if name == call.name), None)
        if tool is None:
            return "tools" not in self._traffic.listed
        if call.is_error:  # The run would warn that the error may be a slip.
            return not misspelt(tool, call.arguments)
        try:
            check_arguments(tool, call.arguments, self._validators)
        except PrecheckError:
            return False
        return True

    def _cut(self, step: RecordedStep, source: Source) -> str:
        """CEL that takes the source out of the text around it."""
        assert source.text is not None
        keys = "".join(f"[{to_json(key)}]" for key in source.path)
        expression, text, start = f"steps.{step.id}.output{keys}", source.text, source.start
        if start:
            before = stable_text_before(text, start) or text[start - 1]
            if self._secrets.masker.text(text[:start])[-len(before) :] != before or not text[:start].endswith(before):
                before = text[start - 1]
            expression += f".split({to_json(before)})[{text[:start].count(before)}]"
        after = text[start + len(str(source.value)) :][:1]
        return f"{expression}.split({to_json(after)})[0]" if after else expression

    def _templated(self, step: RecordedStep, value: Json, path: KeyPath) -> Json:
        if isinstance(value, dict):
            names = escape(self._secrets.masked_contract(list(value)))
            members = zip(names, value.items(), strict=True)
            return {name: self._templated(step, item, (*path, key)) for name, (key, item) in members}
        if isinstance(value, list):
            return [self._templated(step, item, (*path, index)) for index, item in enumerate(value)]
        if type(value) not in (str, int):
            return value
        text = str(value)
        spans = [(use.start, use.end, self._variable(step, use, value)) for use in step.uses if use.path == path]
        for secret, variable in self._secrets.variables.items():
            if secret == text or (secret in text and isinstance(value, str) and path[-1] != "action"):
                spans += [(*match.span(), f"env.{variable}") for match in re.finditer(re.escape(secret), text)]
        if not spans:
            return escape(self._secrets.masker.value(value))
        pieces, at = [], 0
        for start, end, variable in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= at:
                literal = escape(self._secrets.masker.text(text[at:start]))
                if backslashes := len(literal) - len(literal.rstrip("\\")):
                    literal, self.needs_backslash = literal[:-backslashes] + _template(BACKSLASH) * backslashes, True
                pieces += [literal, _template(variable)]
                step.variables.update([variable.removeprefix("env.")] if variable.startswith("env.") else [])
                at = end
        return "".join([*pieces, escape(self._secrets.masker.text(text[at:]))])

    def _variable(self, step: RecordedStep, use: Use, argument: Json) -> str:
        converted = self.steps[use.source.call].converted.get(use.source)
        return converted if converted and _needs_converting(step.call, use, argument) else use.source.variable


def _needs_converting(call: RecordedCall, use: Use, argument: Json) -> bool:
    """A template alone keeps its value's type. Only a prompt's arguments become text by themselves."""
    return call.kind == "tools" and argument != use.source.value and str(argument) == str(use.source.value)


def _template(name: str) -> str:
    return f"{{{{{name}}}}}"


def _model_patterns(step: RecordedStep) -> list[str]:
    """A server may repeat which model answered it, and on replay that is the workbench."""
    ours, shown = sampling_answer(""), to_json(step.output)
    answers = [as_object(question["answer"]) for question in step.call.questions]
    said = ((str(answer.get(key, "")), ours[key]) for answer in answers for key in ("model", "stopReason"))
    return [
        rf"\b({re.escape(theirs)}|{own})\b".replace("\\-", "-")
        for theirs, own in dict.fromkeys(said)
        if theirs not in ("", own) and re.search(rf"\b{re.escape(theirs)}\b", shown)
    ]


def _answers(call: RecordedCall) -> JsonObject:
    given: dict[str, list[Json]] = {}
    for question in call.questions:
        kind, answer = QUESTION_KINDS[question["method"]], as_object(question["answer"])
        if kind == "sampling":
            content = answer.get("content")
            blocks = map(as_object, content if isinstance(content, list) else [content])
            reply: Json = "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
        else:
            action = answer.get("action") if answer.get("action") in ("accept", "decline") else "cancel"
            content = as_object(answer.get("content"))
            reply = {"action": action, **({"content": content} if content and action == "accept" else {})}
        given.setdefault(kind, []).append(reply)
    return {kind: replies[0] if len(replies) == 1 else replies for kind, replies in given.items()}
