"""Answering calls from a recording."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from difflib import SequenceMatcher

from mcp_workbench.core.diff import diff_lines, differences
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, leaves, to_json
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


def _outline(value: Json, open_places: Set[KeyPath], path: KeyPath = ()) -> Hashable:
    """The same for all values that differ only at those places."""
    if path in open_places:
        return None
    if isinstance(value, dict):
        return frozenset((key, _outline(item, open_places, (*path, key))) for key, item in value.items())
    if isinstance(value, list):
        return tuple(_outline(item, open_places, (*path, index)) for index, item in enumerate(value))
    return value  # type: ignore[no-any-return]


def _request(call: RecordedCall) -> JsonObject:
    return {"method": call.method, "name": call.name, "arguments": call.arguments}


class Playback:
    """The mock's answers from a recording.

    Calls that were made more than once get their results in order, and then the last one again.
    """

    def __init__(self, calls: Sequence[RecordedCall]) -> None:
        self._by_method: defaultdict[str, list[RecordedCall]] = defaultdict(list)
        self._positions = {call: position for position, call in enumerate(calls)}
        self._alike: defaultdict[frozenset[KeyPath], dict[Hashable, list[RecordedCall]]] = defaultdict(dict)
        """By where they hold secrets, and then by all the rest, so that finding a call takes no search."""
        for call in calls:
            self._by_method[call.method].append(call)
            request = _request(call)
            places = frozenset(path for path, leaf in leaves(request) if isinstance(leaf, str) and MASK in leaf)
            self._alike[places].setdefault(_outline(request, places), []).append(call)
        self._served: set[RecordedCall] = set()
        self._passed: dict[RecordedCall, int] = {}
        """How many at the start of a list of like calls have been served, by its first."""

    def rewind(self) -> None:
        self._served.clear()
        self._passed.clear()

    def next_for(self, wanted: RecordedCall) -> RecordedCall | None:
        """If `wanted` holds the client's answers, they must match too."""
        request = _request(wanted)

        def first_match(calls: Iterable[RecordedCall]) -> RecordedCall | None:
            for call in calls:
                if fits(_request(call), request) and (
                    not wanted.questions or fits(_form_answers(call.questions), _form_answers(wanted.questions))
                ):
                    return call
            return None

        lists = [calls for places, alike in self._alike.items() if (calls := alike.get(_outline(request, places)))]
        if waiting := [call for calls in lists if (call := first_match(self._unserved(calls)))]:
            return min(waiting, key=self._positions.__getitem__)
        last = [call for calls in lists if (call := first_match(reversed(calls)))]
        return max(last, key=self._positions.__getitem__, default=None)

    def _unserved(self, calls: Sequence[RecordedCall]) -> Iterator[RecordedCall]:
        start = self._passed.get(calls[0], 0)
        while start < len(calls) and calls[start] in self._served:
            start += 1
        self._passed[calls[0]] = start
        return (calls[at] for at in range(start, len(calls)) if calls[at] not in self._served)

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
