"""A sequence of observed calls on its way to becoming steps."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mcp_workbench.authoring.drafting.bodies import body_of, failure_in
from mcp_workbench.authoring.drafting.checks import checks_for
from mcp_workbench.authoring.drafting.links import Link, Linker, Mask, ObservedCall, names_a_secret
from mcp_workbench.authoring.drafting.locators import Locator
from mcp_workbench.authoring.drafting.samples import Sample
from mcp_workbench.authoring.naming import unique_name, variable_name
from mcp_workbench.authoring.volatility import is_generated, key_words
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_text, leaves, to_json
from mcp_workbench.core.secrets import MASK, is_credential_name
from mcp_workbench.engine.answers import Answer
from mcp_workbench.yamlio.editor import value_at

__all__ = ["Draft", "Link", "ObservedCall"]

_RECENT = 25
"""How many calls back an answer is searched for what they sent and captured, so that a long draft stays linear."""


@dataclass
class _Observation:
    answers: Sequence[Answer]
    known: Mapping[str, Json]
    sent: Sequence[Json]


class Draft:
    """The steps for a sequence of calls. They get looser, and only as far as needed, with each replay that it sees.

    `known` gives the values of templates that the steps may use, by name: `{"$dir": "/project", "tag": "wbxkcdfg"}`.
    `taken` are names that captures must avoid. `mask` is for answers that have not been masked yet.
    """

    has_schemas = True
    """Whether a run can tell from the tool's schema that a captured text is to be sent as a number."""

    def __init__(
        self,
        calls: Sequence[ObservedCall],
        known: Mapping[str, Json] | None = None,
        taken: Iterable[str] = (),
        mask: Mask = lambda value: value,
    ) -> None:
        self.known: Mapping[str, Json] = dict(known or {})
        self.calls: list[ObservedCall] = []
        self.links: list[list[Link]] = []
        """For each call."""
        self.captures: list[dict[Locator, str]] = []
        """For each call, the variables that it sets."""
        self.secrets: list[str] = []
        """The captures that a collection should list under `secrets`."""
        self.linker = Linker(self.known, mask)
        self._infers_links = not calls or any(call.links is None for call in calls)
        self._mask = mask
        self._answers: list[Answer] = []
        self._sent: list[Json] = []
        self._observations = [_Observation(self._answers, self.known, self._sent)]
        self._repeats: dict[int, list[Answer]] = {}
        self._taken = {*taken, *self.known, *(name for call in calls for name in call.named.values())}
        self._numbers: dict[str, int] = {}
        self._converted: dict[str, tuple[str, str]] = {}
        """For a capture that is sent as another type: the second variable, and its expression."""
        for call in calls:
            self.add(call)
        for index, call in enumerate(calls):
            for locator in call.captured:
                self._capture(index, locator, ("id",) if locator.regex else locator.path)

    def add(self, call: ObservedCall) -> set[int]:
        """Returns the earlier calls whose steps have changed, as they now capture something for this one."""
        inferred = self.linker.add(call) if self._infers_links else []
        links, changed = list(inferred if call.links is None else call.links), set()
        self.calls.append(call)
        self.links.append(links)
        self.captures.append(dict(call.named))
        self.secrets += filter(is_credential_name, call.named.values())
        self._answers.append(call.answer)
        self._sent.append(call.sent)
        for link in links:
            place, is_secret = link.locator.path, link.value in self.linker.issued
            if link.locator.regex:  # The words around it say less than the parameter that takes it.
                is_named = key_words(link.argument) not in ([], ["id"])
                place = link.argument if is_named else (*link.words[-1:], "id")
                place = ("token",) if is_secret else place
            if self._capture(link.call, link.locator, place, is_secret=is_secret) | self._convert(call, link):
                changed.add(link.call)
        return changed

    def _capture(self, index: int, locator: Locator, place: KeyPath, *, is_secret: bool = False) -> bool:
        if locator in self.captures[index]:
            return False
        source = self.calls[index]
        owner = self._mask(source.name) if source.kind != "resource" else "resource"
        place = tuple(key for key in place if not is_generated(str(key)))
        name = variable_name(owner, place[1:] if place == ("id", "id") else place, self._taken, self._numbers)
        self._taken.add(name)
        self.captures[index][locator] = name
        if is_secret or names_a_secret(name):
            self.secrets.append(name)
        return True

    def _conversion(self, call: ObservedCall, link: Link) -> str | None:
        """A template alone keeps its value's type. Only a prompt's arguments become text by themselves."""
        if call.kind != "tool" or link.span is not None:
            return None
        sent = value_at(call.parts[link.part], link.argument)
        value = link.locator.read(self._answers[link.call], self.known) if link.value is None else link.value
        if isinstance(sent, str) and isinstance(value, int):
            return "text"
        return "number" if isinstance(sent, int) and isinstance(value, str) and not self.has_schemas else None

    def _convert(self, call: ObservedCall, link: Link) -> bool:
        name = self.captures[link.call][link.locator]
        if name in self._converted or not (kind := self._conversion(call, link)):
            return False
        second = unique_name(f"{name}_{kind}", self._taken)
        self._taken.add(second)
        self._converted[name] = second, f"{'string' if kind == 'text' else 'int'}({name})"
        return True

    def observe(self, answers: Sequence[Answer], known: Mapping[str, Json], sent: Sequence[Json] = ()) -> None:
        """Take in the answers of a replay, or of its first calls. `sent` are the arguments that it sent."""
        self._observations.append(_Observation(answers, known, sent))

    def observe_repeat(self, index: int, answer: Answer) -> None:
        """Take in what one call answered when it alone was made again. On the same server, sameness proves little."""
        if answer.values["output"] != self._answers[index].values["output"]:
            self._repeats.setdefault(index, []).append(answer)

    def replayed_answers(self, index: int) -> list[Answer]:
        return [seen.answers[index] for seen in self._observations[1:] if index < len(seen.answers)]

    def steps(self, *, with_checks: bool = True) -> list[JsonObject]:
        """Without checks, the steps only replay the calls."""
        return [step for index in range(len(self.calls)) for step in self.steps_of(index, with_checks=with_checks)]

    def steps_of(self, index: int, *, with_checks: bool = True) -> list[JsonObject]:
        """One call's step, and after it a `set` step for each capture that takes one."""
        call, own = self.calls[index], self.captures[index]
        parts = {part: self._templated(index, value, (part,)) for part, value in call.parts.items()}
        checks = self.checks(index) if with_checks else []
        is_read = bool(own) or (call.is_checked and failure_in(call.answer) is None) or bool(checks)
        step: JsonObject = {
            **{key: value for key, value in call.keys.items() if key in ("id", "name", "server")},
            call.kind: parts["sent"] if call.kind == "resource" else escape(call.name),
            "args": None if call.kind == "resource" else parts["sent"],
            "answers": parts["answers"],
            "gjson": "." if is_read and body_of(call.answer).needs_unwrapping else None,
            "capture": {name: locator.as_capture() for locator, name in own.items() if not locator.item},
            "expect": checks,
            "allow_error": "any" if call.answer.is_error and not checks else None,
        }
        derived = [(name, locator.as_expression()) for locator, name in own.items() if locator.item]
        derived += [self._converted[name] for name in own.values() if name in self._converted]
        step = {key: value for key, value in step.items() if value} | call.keys
        return [step, *({"set": {name: value}} for name, value in derived)]

    def checks(self, index: int) -> list[JsonObject]:
        call = self.calls[index]
        if not call.is_checked:
            return []
        failed = failure_in(call.answer) is not None
        answers = [(seen, seen.answers[index]) for seen in self._observations if index < len(seen.answers)]
        answers += [(self._observations[0], answer) for answer in self._repeats.get(index, ())]
        samples = [self._sample(seen, index, own) for seen, own in answers if (failure_in(own) is not None) == failed]
        before = self._sample(self._observations[0], index, call.before) if call.before and not failed else None
        return checks_for(samples, before)

    def _sample(self, seen: _Observation, index: int, answer: Answer) -> Sample:
        start, variables = max(0, index - _RECENT), dict(seen.known)
        places = [(link.call, link.locator) for links in self.links[start : index + 1] for link in links]
        places += [(source, locator) for source in range(start, index) for locator in self.captures[source]]
        for source, locator in dict.fromkeys(places):
            value = self._mask(locator.read(seen.answers[source], seen.known))
            if value is not None and MASK not in as_text(value):
                variables[self.captures[source][locator]] = value
        sent = (seen.sent or self._sent)[start : index + 1]
        return Sample(replace(answer, values=self._mask(answer.values)), variables, frozenset(_as_sent(sent)))

    def _templated(self, index: int, value: Json, path: KeyPath) -> Json:
        """`path` starts with the part of the call."""
        if isinstance(value, dict):
            return {self.written_key(key): self._templated(index, item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._templated(index, item, (*path, at)) for at, item in enumerate(value)]
        written, at = "", 0
        links = (link for link in self.links[index] if (link.part, *link.argument) == path)
        for link in sorted(links, key=lambda own: own.span or ()):
            name = self.captures[link.call][link.locator]
            if link.span is None:
                return f"{{{{{self._converted[name][0] if self._conversion(self.calls[index], link) else name}}}}}"
            if at <= link.span[0] and not value[: link.span[0]].endswith("\\"):
                written += f"{self.written_value(value[at : link.span[0]], path)}{{{{{name}}}}}"
                at = link.span[1]
        return written + self.written_value(value[at:], path) if at else self.written_value(value, path)

    def written_key(self, key: str) -> str:
        return self._with_known(key)

    def written_value(self, value: Json, path: KeyPath) -> Json:
        """An argument, or a piece of one, that no earlier call returned."""
        return self._with_known(value) if isinstance(value, str) else value

    @cached_property
    def _marker(self) -> Sample:
        return Sample(self._answers[0], self.known)

    def _with_known(self, text: str) -> str:
        """The text with templates for the known values in it. A path is written with `/`, which works everywhere."""
        marked = self._marker.marked(text) if "\ue000" not in text else text
        if marked == text or "\ue000\ue001" in marked:
            return str(escape(text))
        marked = marked.replace("\\", "/") if "\\\ue000" in marked or "\ue001\\" in marked else marked
        return re.sub("\ue000([^\ue001]*)\ue001", r"{{\1}}", escape(marked))


def _as_sent(calls: Sequence[Json]) -> Iterator[str]:
    """Each value as text; each list as JSON, and sorted, also with its key's last word; and the last call's values
    with their keys' last words."""

    def lists_in(value: Json, key: str) -> Iterator[tuple[str, list[Json]]]:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            yield "".join(key_words((key,))[-1:]), value
        elif isinstance(value, dict | list):
            for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
                yield from lists_in(item, name)

    yield from (as_text(value) for _, value in leaves(list(calls)))
    for word, items in (found for call in calls for found in lists_in(call, "")):
        yield from (to_json(items), f"{to_json(sorted(items))} sorted", f"{to_json(sorted(items))} {word}=")
    yield from (f"{''.join(key_words(path)[-1:])}={value}" for path, value in leaves(calls[-1] if calls else {}))
