"""Writing recorded calls as steps. They are drafted as any others are, and a snapshot then pins what is stable."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_workbench.authoring.drafting.bodies import body_of
from mcp_workbench.authoring.drafting.draft import Draft
from mcp_workbench.authoring.drafting.links import ObservedCall
from mcp_workbench.authoring.naming import unique_name
from mcp_workbench.authoring.volatility import VolatileValues, is_generated
from mcp_workbench.client.call import QUESTION_KINDS
from mcp_workbench.client.precheck import PrecheckError, Validators, check_arguments, misspelt
from mcp_workbench.client.protocol.error_codes import INVALID_PARAMS, MISSING_RESOURCE
from mcp_workbench.collection.model import DEFAULT_DEADLINE, DEFAULT_TIMEOUT
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_list, as_object, to_json
from mcp_workbench.core.secrets import MASK, Masker
from mcp_workbench.engine.analysis import Ignoring, rest_of
from mcp_workbench.engine.answers import Answer, answer_from_error, answer_from_result
from mcp_workbench.recording.recorded_snapshots import beside_a_snapshot, snapshot_key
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
    baseline: Baseline
    ids: set[str] = field(default_factory=set)
    """Those that it took from earlier steps, or that later ones take from it."""


class RecordedSteps(Draft):
    """The draft of a recorded collection, which grows call by call, and writes a variable for each secret."""

    has_schemas = False

    def __init__(
        self, traffic: Traffic, secrets: TrafficSecrets, folder: Path, taken: set[str], *, with_results: bool
    ) -> None:
        """`folder` is the collection's, and `taken` are the names of its own variables."""
        known = {} if folder == Path(folder.anchor) else {"$dir": str(folder)}
        super().__init__([], known, {*taken, BACKSLASH}, secrets.masked)
        self.linker.rely_on(secrets.issued)
        self.recorded: list[RecordedStep] = []
        self.variables_read: set[str] = set()
        """Of the environment."""
        self.needs_backslash = False
        self.uses_folder = False
        self._traffic, self._secrets, self._with_results = traffic, secrets, with_results
        self._ids: set[str] = set()
        self._last_ids: dict[str, int] = {}
        self._generated: set[str] = set()
        self._mentions: defaultdict[str, set[int]] = defaultdict(set)
        """For each longer word, the steps that returned it."""
        self._validators = Validators()

    def record(self, call: RecordedCall) -> set[int]:
        """Returns the indexes of the steps that may read differently now, with the new one's."""
        observed, secrets = _observed(call), self._secrets
        baseline = _baseline(call, observed.answer)
        secrets.learn_sent(observed.parts)
        unstructured = {**(call.result or {}), "structuredContent": None}  # That is the output.
        asked = [question["params"] for question in call.questions]
        secrets.learn_returned([body_of(observed.answer).value, baseline.output, unstructured, call.error, asked])
        self.uses_folder |= self._shows_folder(to_json(call.as_json()))
        owner = "" if call.kind == "resources" else call.name
        step_id = unique_name(secrets.masked_contract(owner) or "read", self._ids, self._last_ids)
        step = RecordedStep(call, len(self.recorded), step_id, baseline)
        observed.keys, observed.is_checked = {"id": step_id}, self._with_results
        self._ids.add(step_id)
        changed = {step.index, *self.add(observed)}
        for link in self.links[-1]:
            value = str(link.value)
            step.ids.add(value)
            self.recorded[link.call].ids.add(value)
            if is_generated(value) and value not in secrets.issued and value not in self._generated:
                self._generated.add(value)
                changed |= self._showing(value)
        self.recorded.append(step)
        for word in _LONG_WORD.findall(to_json([baseline.output, baseline.rest])):
            self._mentions[word].add(step.index)
        return changed

    def _showing(self, value: str) -> set[int]:
        """The steps whose snapshots must now ignore a generated value."""
        if word := max(_LONG_WORD.findall(value), key=len, default=None):
            return self._mentions[word]
        return {step.index for step in self.recorded if value in _text_of(step)}

    def steps_of(self, index: int, *, with_checks: bool = True) -> list[JsonObject]:
        keys, *derived = super().steps_of(index, with_checks=with_checks)
        call = self.recorded[index].call
        for capture in as_object(keys.get("capture")).values():
            if isinstance(capture, dict):  # It may lead past something that was found to be a secret only later.
                capture["regex"] = self._secrets.masker.text(capture["regex"]).replace(MASK, ".+")
        if call.seconds > DEFAULT_TIMEOUT / 2:
            keys["timeout"] = f"{math.ceil(call.seconds * 2)}s"
            keys |= {"deadline": keys["timeout"]} if call.seconds > DEFAULT_DEADLINE / 2 else {}
        if call.kind == "tools" and not self._passes_precheck(call):
            keys["precheck"] = False
        return [keys, *derived]

    def checks(self, index: int) -> list[JsonObject]:
        call = self.recorded[index].call
        if not self._with_results:
            return [{"is_error": True}] * call.is_error
        checks = super().checks(index)
        if call.error and not (call.kind == "resources" and call.error["code"] in _NO_SUCH_RESOURCE):
            checks.append({"path": "error.code", "equals": call.error["code"]})
        return checks

    def written(self, step: RecordedStep) -> tuple[list[JsonObject], Baseline | None]:
        """The step with any that follow from it, and what its snapshot holds if it has one."""
        keys, *derived = self.steps_of(step.index)
        checks, is_unwrapped = as_list(keys.pop("expect", [])), "gjson" in keys
        answers = [self.calls[step.index].answer, *self.replayed_answers(step.index)]
        seen = [Baseline(body_of(each).value, {}) if is_unwrapped else _baseline(step.call, each) for each in answers]
        snapshot = self._with_results and self._snapshot(step, seen, checks)
        if snapshot:
            checks = beside_a_snapshot(checks)
            kinds = [as_object(block).get("type") for block in as_list(as_object(step.call.result).get("content"))]
            checks += [{"path": "result.content[*].type", "equals": escape(kinds)}] * any(k != "text" for k in kinds)
        last = {name: keys.pop(name) for name in ("timeout", "deadline", "precheck") if name in keys}
        keys |= {name: value for name, value in (("expect", checks), ("snapshot", snapshot)) if value} | last
        return [keys, *derived], seen[0] if snapshot else None

    def _snapshot(self, step: RecordedStep, seen: list[Baseline], checks: list[JsonObject]) -> JsonObject | bool:
        """It cannot hold a path of this machine, or what a replay showed to vary. There the checks alone serve."""
        if self._shows_folder(_text_of(step)):
            return False
        snapshot = snapshot_key(step.call, seen[0], checks, self._volatility(step))
        if len(seen) == 1:
            return snapshot
        first, *others = (Ignoring(snapshot).blanked(each.masked(self._secrets.masker)) for each in seen)
        return all(other == first for other in others) and snapshot

    def _shows_folder(self, json: str) -> bool:
        return any(to_json(folder)[1:-1] in json for folder in self.known.values())

    def _volatility(self, step: RecordedStep) -> VolatileValues:
        issued, text = Masker(), _text_of(step)
        issued.add([secret for secret in self._secrets.issued if to_json(secret)[1:-1] in text])
        own = step.ids | {value for value in self._generated if value in text}
        known = self.linker.finder.known_to_client
        return VolatileValues(lambda text: known.get(text, math.inf) <= step.index, own, issued, self._secrets.masker)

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

    def written_key(self, key: str) -> str:
        return super().written_key(self._secrets.masked_contract(key))

    def written_value(self, value: Json, path: KeyPath) -> Json:
        if type(value) not in (str, int):
            return value
        text, masker, plain = str(value), self._secrets.masker, super().written_value
        spans = [
            (*match.span(), variable)
            for secret, variable in self._secrets.variables.items()
            if secret == text or (secret in text and isinstance(value, str) and path[-1] != "action")
            for match in re.finditer(re.escape(secret), text)
        ]
        if not spans:
            return plain(masker.value(value), path)
        pieces, at = [], 0
        for start, end, variable in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= at:
                literal = plain(masker.text(text[at:start]), path)
                if backslashes := len(literal) - len(literal.rstrip("\\")):
                    literal, self.needs_backslash = literal[:-backslashes] + f"{{{{{BACKSLASH}}}}}" * backslashes, True
                pieces += [literal, f"{{{{env.{variable}}}}}"]
                self.variables_read.add(variable)
                at = end
        return "".join([*pieces, plain(masker.text(text[at:]), path)])


def _observed(call: RecordedCall) -> ObservedCall:
    answer = answer_from_error(call.error) if call.error else answer_from_result(call.method, call.result or {})
    answer.values["questions"] = [
        {**asked, "kind": QUESTION_KINDS[asked["method"]], "message": as_object(asked["params"]).get("message")}
        for asked in call.questions
    ]
    kind: Any = call.kind.removesuffix("s")
    return ObservedCall(call.name, call.arguments, answer, kind)


def _baseline(call: RecordedCall, answer: Answer) -> Baseline:
    return Baseline(answer.values["output"], rest_of(answer.values, call.name if call.kind == "resources" else None))


def _text_of(step: RecordedStep) -> str:
    return to_json([step.baseline.output, step.baseline.rest])
