"""Calls as they were observed, and which of their arguments an earlier call returned."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mcp_workbench.authoring.drafting.bodies import body_of, failure_in
from mcp_workbench.authoring.drafting.locators import Locator, piece_locator
from mcp_workbench.authoring.drafting.samples import Sample
from mcp_workbench.authoring.linking import LinkFinder, Source
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, leaves
from mcp_workbench.core.secrets import is_credential_name
from mcp_workbench.engine.answers import Answer

Mask = Callable[[Json], Json]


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
    part: str = "sent"
    """Or `answers`, if it was given in reply to a question."""
    value: str | int | None = None
    """As it came back, if the link was inferred."""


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
    named: Mapping[Locator, str] = field(default_factory=dict)
    """Values to capture under names that a person gave them."""

    @property
    def sent(self) -> Json:
        return self.name if self.kind == "resource" else self.args

    @property
    def parts(self) -> JsonObject:
        """All that the client said: what it `sent`, and its `answers` to the server's questions."""
        return {"sent": self.sent, "answers": given_answers(self.answer)}


class Linker:
    """Infers the links of calls that come one by one, each at a cost that does not grow with their number."""

    def __init__(self, known: Mapping[str, Json], mask: Mask = lambda value: value) -> None:
        self.finder = LinkFinder()
        self.issued: set[str] = set()
        """The secrets that the server came up with."""
        self._looks_for_secrets = True
        self._known, self._mask = known, mask
        self._calls: list[ObservedCall] = []
        self._locators: dict[Source, Locator | None] = {}

    def rely_on(self, issued: set[str]) -> None:
        """For a caller that finds the server's secrets itself, and keeps this set up to date."""
        self.issued, self._looks_for_secrets = issued, False

    def add(self, call: ObservedCall) -> list[Link]:
        owner, succeeded = "" if call.kind == "resource" else call.name, failure_in(call.answer) is None
        index, body, parts, links = len(self._calls), body_of(call.answer).value, call.parts, []
        self._calls.append(call)
        if self._looks_for_secrets:
            texts = ((str(path[-1]), value) for path, value in leaves(body) if path and isinstance(value, str))
            self.issued.update(value for key, value in texts if len(value) >= 8 and names_a_secret(key))
        sent = dict(leaves(parts))
        for use in self.finder.uses(index, owner, parts, self.issued, accepted=succeeded):
            source = use.source
            span = None if use.end - use.start == len(str(sent[use.path])) else (use.start, use.end)
            if source not in self._locators:
                self._locators[source] = self._locator(source)
            if locator := self._locators[source]:
                path, part = use.path[1:], str(use.path[0])
                links.append(Link(path, source.call, locator, source.words, span, part, source.value))
        if succeeded:
            self.finder.add_resource_links(index, owner, call.answer.values["result"])
            self.finder.add(index, owner, body, self.issued)
        return links

    def _locator(self, source: Source) -> Locator | None:
        """None for a name that the client chose, and that merely came back."""
        origin = self._calls[source.call]
        if isinstance(source.value, str) and any(source.value == own for _, own in leaves(origin.args)):
            return None
        if source.text is None:
            is_all_the_text = not source.path and source.root == "$"
            return Locator(root="text") if is_all_the_text else Locator(source.path, root=source.root)
        before = self._mask(source.text[: source.start])  # The words that lead up to it are written down.
        sample, text = Sample(origin.answer, self._known), before + source.text[source.start :]
        return piece_locator(sample, text, len(before), str(source.value), source.path)


def names_a_secret(name: str) -> bool:
    """In data, `key` and `issue_key` are seldom credentials."""
    is_plain_key = name.lower().endswith("key") and not re.search(r"(?i)api|secret|private|access", name)
    return is_credential_name(name) and not is_plain_key


def given_answers(answer: Answer) -> JsonObject:
    """What was replied to the server's questions, in the form of a step's `answers`, and not yet escaped."""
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
        given.setdefault(str(question.get("kind")), []).append(scripted)
    return {kind: replies[0] if len(replies) == 1 else replies for kind, replies in given.items()}
