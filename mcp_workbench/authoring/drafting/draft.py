"""A sequence of observed calls on its way to becoming steps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mcp_workbench.authoring.drafting.bodies import body_of, failure_in
from mcp_workbench.authoring.drafting.checks import checks_for
from mcp_workbench.authoring.drafting.locators import Locator, piece_locator
from mcp_workbench.authoring.drafting.samples import Sample
from mcp_workbench.authoring.linking import LinkFinder, Source
from mcp_workbench.authoring.naming import unique_name, variable_name
from mcp_workbench.authoring.volatility import key_words
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, as_text, leaves, to_json
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.engine.answers import Answer


class Link(NamedTuple):
    """An argument, or a part of one, that an earlier call returned."""

    argument: KeyPath
    """Empty for a resource's URI."""
    call: int
    locator: Locator
    words: Sequence[str] = ()
    """What the value was called where it came back."""
    span: tuple[int, int] | None = None
    """Which part of the argument, if not all."""


@dataclass(eq=False)
class ObservedCall:
    """One call as it was made, and its answer."""

    name: str
    """Of the tool or prompt, or the resource's URI."""
    args: JsonObject
    answer: Answer
    kind: Literal["tool", "prompt", "resource"] = "tool"
    links: Sequence[Link] | None = None
    """None if it is not known where the arguments came from, and that is to be inferred."""
    captured: Sequence[Locator] = ()
    """Values to capture although no later call sends them, so that a later answer can be held against them."""
    is_checked: bool = True
    """A call that only sets things up gets no checks."""
    before: Answer | None = None
    """What the same call answered before a write. Only what that changed is then checked."""
    keys: JsonObject = field(default_factory=dict)
    """More keys for its step, such as `id`, `name`, `server` or `timeout`."""

    @property
    def sent(self) -> Json:
        return self.name if self.kind == "resource" else self.args


@dataclass
class _Observation:
    answers: Sequence[Answer]
    known: Mapping[str, Json]
    sent: Sequence[Json]


class Draft:
    """The steps for a sequence of calls. They get looser, and only as far as needed, with each replay that it sees.

    `known` gives the values of templates that the steps may use, by name: `{"$dir": "/project", "tag": "wbxkcdfg"}`.
    `taken` are names that captures must avoid.
    """

    def __init__(
        self, calls: Sequence[ObservedCall], known: Mapping[str, Json] | None = None, taken: Sequence[str] = ()
    ) -> None:
        self.calls = list(calls)
        self._observations = [_Observation([call.answer for call in calls], dict(known or {}), [c.sent for c in calls])]
        self.links = list(_links(self.calls, self._observations[0].known))
        """For each call. A front end may strike some out, which leaves those arguments as they were sent."""
        self._taken = {*taken, *self._observations[0].known}

    def observe(self, answers: Sequence[Answer], known: Mapping[str, Json], sent: Sequence[Json] = ()) -> None:
        """Take in the answers of a replay, or of its first calls. `sent` are the arguments that it sent."""
        self._observations.append(_Observation(answers, known, sent))

    @property
    def known(self) -> Mapping[str, Json]:
        return self._observations[0].known

    @property
    def variables(self) -> dict[tuple[int, Locator], str]:
        """The name of each capture, by the call that it is taken from and its place there."""
        names: dict[tuple[int, Locator], str] = {}
        for link in (link for links in self.links for link in links):
            if (link.call, link.locator) not in names:
                source = self.calls[link.call]
                place = link.locator.path
                if link.locator.regex:  # The words around it say less than the parameter that takes it.
                    place = link.argument if key_words(link.argument) else (*link.words[-1:], "id")
                owner = source.name if source.kind != "resource" else "resource"
                names[link.call, link.locator] = variable_name(owner, place, {*self._taken, *names.values()})
        for index, call in enumerate(self.calls):
            for locator in (locator for locator in call.captured if (index, locator) not in names):
                place = ("id",) if locator.regex else locator.path
                names[index, locator] = variable_name(call.name, place, {*self._taken, *names.values()})
        return names

    @property
    def secrets(self) -> list[str]:
        """The captures that a collection should list under `secrets`."""
        return [name for name in self.variables.values() if is_credential_name(name) and not name.endswith("key")]

    def steps(self, *, with_checks: bool = True) -> list[JsonObject]:
        """Without checks, the steps only replay the calls."""
        return [step for group in self.steps_by_call(with_checks=with_checks) for step in group]

    def steps_by_call(self, *, with_checks: bool = True) -> list[list[JsonObject]]:
        """For each call its step, and after it a `set` step if a capture takes one."""
        names, groups = self.variables, []
        as_text_names = self._text_variables(names)
        for index, call in enumerate(self.calls):
            sent = self._templated(index, call.sent, (), names, as_text_names)
            own = {name: locator for (source, locator), name in names.items() if source == index}
            checks = self.checks(index) if with_checks else []
            is_read = bool(own) or (call.is_checked and failure_in(call.answer) is None) or bool(checks)
            step: JsonObject = {
                **{key: value for key, value in call.keys.items() if key in ("id", "name", "server")},
                call.kind: sent if call.kind == "resource" else escape(call.name),
                "args": None if call.kind == "resource" else sent,
                "answers": scripted_answers(call.answer),
                "gjson": "." if is_read and body_of(call.answer).needs_unwrapping else None,
                "capture": {name: locator.as_capture() for name, locator in own.items() if not locator.item},
                "expect": checks,
                "allow_error": "any" if call.answer.is_error and not checks else None,
            }
            derived = {name: locator.as_expression() for name, locator in own.items() if locator.item}
            derived |= {text: f"string({name})" for name, text in as_text_names.items() if name in own}
            step = {key: value for key, value in step.items() if value} | call.keys
            groups.append([step, *({"set": {name: value}} for name, value in derived.items())])
        return groups

    def checks(self, index: int) -> list[JsonObject]:
        call = self.calls[index]
        if not call.is_checked:
            return []
        failed = failure_in(call.answer) is not None
        samples = [
            self._sample(seen, index, seen.answers[index])
            for seen in self._observations
            if index < len(seen.answers) and (failure_in(seen.answers[index]) is not None) == failed
        ]
        before = self._sample(self._observations[0], index, call.before) if call.before and not failed else None
        return checks_for(samples, before)

    def _sample(self, seen: _Observation, index: int, answer: Answer) -> Sample:
        variables = dict(seen.known)
        for (source, locator), name in self.variables.items():
            if source < index and (value := locator.read(seen.answers[source], seen.known)) is not None:
                variables[name] = value
        sent = seen.sent or self._observations[0].sent
        return Sample(answer, variables, frozenset(_as_sent(sent[: index + 1])))

    def _text_variables(self, names: Mapping[tuple[int, Locator], str]) -> dict[str, str]:
        """A template alone keeps its value's type, so a number that was sent as text needs a second variable."""
        texts: dict[str, str] = {}
        first = self._observations[0]
        for call, links in zip(self.calls, self.links, strict=True):
            sent = dict(leaves(call.sent))
            for link in links:
                name, value = names[link.call, link.locator], link.locator.read(first.answers[link.call], first.known)
                is_text = call.kind == "tool" and link.span is None and isinstance(sent.get(link.argument), str)
                if is_text and isinstance(value, int) and name not in texts:
                    texts[name] = unique_name(f"{name}_text", {*self._taken, *names.values()})
        return texts

    def _templated(
        self, index: int, value: Json, path: KeyPath, names: Mapping[tuple[int, Locator], str], texts: Mapping[str, str]
    ) -> Json:
        if isinstance(value, dict):
            return {
                self._with_known(key): self._templated(index, item, (*path, key), names, texts)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._templated(index, item, (*path, at), names, texts) for at, item in enumerate(value)]
        written, at = "", 0
        for link in sorted(
            (link for link in self.links[index] if link.argument == path), key=lambda own: own.span or ()
        ):
            name = names[link.call, link.locator]
            if link.span is None:
                return f"{{{{{texts.get(name, name) if isinstance(value, str) else name}}}}}"
            if not value[: link.span[0]].endswith("\\"):
                written, at = f"{written}{self._with_known(value[at : link.span[0]])}{{{{{name}}}}}", link.span[1]
        return written + self._with_known(value[at:]) if isinstance(value, str) else value

    def _with_known(self, text: str) -> str:
        """The text with templates for the known values in it. A path is written with `/`, which works everywhere."""
        first = self._observations[0]
        sample = Sample(first.answers[0], first.known)
        marked = sample.marked(text) if "\ue000" not in text else text
        if marked == text or "\ue000\ue001" in marked:
            return str(escape(text))
        marked = marked.replace("\\", "/") if "\\\ue000" in marked or "\ue001\\" in marked else marked
        return re.sub("\ue000([^\ue001]*)\ue001", r"{{\1}}", escape(marked))


def _as_sent(calls: Sequence[Json]) -> Iterator[str]:
    """Each value as text; each list as JSON, also sorted; and the last call's values with their keys' last words."""

    def lists_in(value: Json) -> Iterator[list[Json]]:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            yield value
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from lists_in(item)

    yield from (as_text(value) for _, value in leaves(list(calls)))
    yield from (
        text for items in lists_in(list(calls)) for text in (to_json(items), f"{to_json(sorted(items))} sorted")
    )
    yield from (f"{''.join(key_words(path)[-1:])}={value}" for path, value in leaves(calls[-1] if calls else {}))


def _links(calls: Sequence[ObservedCall], known: Mapping[str, Json]) -> Iterator[list[Link]]:
    if all(call.links is not None for call in calls):
        yield from (list(call.links or ()) for call in calls)
        return
    finder = LinkFinder()
    for index, call in enumerate(calls):
        owner, succeeded = "" if call.kind == "resource" else call.name, failure_in(call.answer) is None
        issued = {
            value
            for earlier in calls[: index + 1]
            for path, value in leaves(body_of(earlier.answer).value)
            if isinstance(value, str) and len(value) >= 8 and path and is_credential_name(str(path[-1]))
        }
        sent, links = dict(leaves(call.sent)), []
        for use in finder.uses(index, owner, {"sent": call.sent}, issued, accepted=succeeded):
            path = use.path[1:]
            span = None if use.end - use.start == len(str(sent[path])) else (use.start, use.end)
            source = calls[use.source.call]
            is_echo = isinstance(use.source.value, str) and any(
                use.source.value == own for _, own in leaves(source.args)
            )
            if not is_echo and (locator := _locator(use.source, Sample(source.answer, known))):
                links.append(Link(path, use.source.call, locator, use.source.words, span))
        yield links if call.links is None else list(call.links)
        if succeeded:
            finder.add_resource_links(index, owner, call.answer.values["result"])
            finder.add(index, owner, body_of(call.answer).value, issued)


def _locator(source: Source, sample: Sample) -> Locator | None:
    if source.text is not None:
        return piece_locator(sample, source.text, source.start, str(source.value), source.path)
    is_all_the_text = not source.path and source.root == "$"
    return Locator(root="text") if is_all_the_text else Locator(source.path, root=source.root)


def scripted_answers(answer: Answer) -> JsonObject:
    """A step's `answers`, which reply to the server's questions as they were replied to."""
    given: dict[str, list[Json]] = {}
    for question in map(as_object, answer.values["questions"]):
        reply = as_object(question.get("answer"))
        if question.get("kind") == "sampling":
            content = reply.get("content")
            blocks = map(as_object, content if isinstance(content, list) else [content])
            scripted: Json = "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
        else:
            action = reply.get("action") if reply.get("action") in ("accept", "decline") else "cancel"
            content = as_object(reply.get("content"))
            scripted = {"action": action, **({"content": content} if content and action == "accept" else {})}
        given.setdefault(str(question.get("kind")), []).append(escape(scripted))
    return {kind: replies[0] if len(replies) == 1 else replies for kind, replies in given.items()}
