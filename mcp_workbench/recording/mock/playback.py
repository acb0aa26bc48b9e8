"""Answering calls from a recording."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

from mcp_workbench.core.diff import diff_lines, differences
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, to_json
from mcp_workbench.core.secrets import MASK
from mcp_workbench.core.text import clip, nearest
from mcp_workbench.recording.recording_file import RecordedCall

_SHOWN = 300
_DIFFERENCES = 10


def fits(recorded: Json, sent: Json) -> bool:
    """Equal, except that a masked secret stands for any value."""
    return all(
        kind == "changed" and isinstance(old, str) and _fits_text(old, new)
        for _, kind, old, new in differences(recorded, sent)
    )


def _fits_text(recorded: str, sent: Json) -> bool:
    if recorded == MASK or MASK not in recorded or not isinstance(sent, str):
        return recorded == MASK
    first, *middle, last = recorded.split(MASK)
    at = len(first)
    for piece in middle:
        if (found := sent.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return sent.startswith(first) and sent[at:].endswith(last)


def _form_answers(questions: Sequence[JsonObject]) -> list[Json]:
    """What a person replied. A model never says the same twice, so its answers do not tell calls apart."""
    answers = (
        as_object(question.get("answer")) for question in questions if question.get("method") == "elicitation/create"
    )
    return [{"action": answer.get("action", "cancel"), "content": answer.get("content") or {}} for answer in answers]


class Playback:
    """The mock's answers from a recording.

    Calls that were made more than once get their results in order, and then the last one again.
    """

    def __init__(self, calls: Sequence[RecordedCall]) -> None:
        self._by_method: defaultdict[str, list[RecordedCall]] = defaultdict(list)
        for call in calls:
            self._by_method[call.method].append(call)
        self._served: set[RecordedCall] = set()

    def rewind(self) -> None:
        self._served.clear()

    def next_for(self, wanted: RecordedCall) -> RecordedCall | None:
        """If `wanted` holds the client's answers, they must match too."""
        matches = [
            call
            for call in self._named(wanted)
            if fits(call.arguments, wanted.arguments)
            and (not wanted.questions or fits(_form_answers(call.questions), _form_answers(wanted.questions)))
        ]
        return next((call for call in matches if call not in self._served), matches[-1] if matches else None)

    def mark_served(self, call: RecordedCall) -> None:
        self._served.add(call)

    def _named(self, wanted: RecordedCall) -> list[RecordedCall]:
        return [
            call
            for call in self._by_method[wanted.method]
            if call.name == wanted.name or _fits_text(call.name, wanted.name)
        ]

    def mismatch_message(self, wanted: RecordedCall) -> str:
        """Says that nothing matches, and what comes nearest."""
        lines = [f"The recording has no such call of '{clip(wanted.name, _SHOWN)}'."]
        candidates = self._named(wanted)
        if not candidates:
            calls = self._by_method[wanted.method]
            if not calls:
                return f"{lines[0]} It holds no {wanted.method} at all."
            name = (
                nearest(wanted.name, {call.name for call in calls})
                or max(calls, key=lambda call: _likeness(call.name, wanted.name)).name
            )
            candidates = [call for call in calls if call.name == name]

        def compared(call: RecordedCall) -> JsonObject:
            return {"args": call.arguments, "answers": _form_answers(call.questions) if wanted.questions else []}

        sent = compared(wanted)
        closest = min(
            candidates,
            key=lambda call: (len(list(differences(compared(call), sent))), -_likeness(compared(call), sent)),
        )
        arguments = "" if closest.kind == "resources" else clip(to_json(closest.arguments), _SHOWN)
        lines.append(f"The nearest is: {closest.name} {arguments}".rstrip())
        if closest in self._named(wanted):
            lines += [
                "Recorded (-) and sent (+):",
                *diff_lines(compared(closest), _hidden(sent, compared(closest)), "", _DIFFERENCES),
            ]
        return "\n".join(lines)


def _likeness(left: Json, right: Json) -> float:
    return SequenceMatcher(None, to_json(left)[:_SHOWN], to_json(right)[:_SHOWN]).ratio()


def _hidden(sent: Json, recorded: Json) -> Json:
    """What stands where the recording has a secret is one too."""
    if isinstance(sent, dict):
        return {key: _hidden(item, as_object(recorded).get(key)) for key, item in sent.items()}
    if isinstance(sent, list) and isinstance(recorded, list):
        return [*map(_hidden, sent, recorded), *sent[len(recorded) :]]
    return recorded if isinstance(recorded, str) and _fits_text(recorded, sent) else sent
