"""What saving an explored call would write: which calls, with which captures and checks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mcp_workbench.authoring.drafting.bodies import body_of, failure_in
from mcp_workbench.authoring.drafting.draft import Draft
from mcp_workbench.authoring.drafting.links import Link, Linker, ObservedCall
from mcp_workbench.authoring.drafting.locators import Locator
from mcp_workbench.authoring.drafting.pins import by_member
from mcp_workbench.authoring.drafting.samples import names_an_id
from mcp_workbench.authoring.secret_extraction import LiteralSecret, literal_secrets_in
from mcp_workbench.authoring.volatility import key_words
from mcp_workbench.authoring.written_servers import written_server
from mcp_workbench.collection.templates import escape, has_template
from mcp_workbench.core.files import written_path
from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_text, format_path, leaves, to_json
from mcp_workbench.engine.analysis import parse_path, template_uses
from mcp_workbench.engine.answers import Answer
from mcp_workbench.workspace.explored_calls import ExploredCall
from mcp_workbench.workspace.workspace import Workspace
from mcp_workbench.yamlio import editor as editing
from mcp_workbench.yamlio.source import Origin
from mcp_workbench.yamlio.writer import flow

_SEARCHED_CALLS = 25
_OFFERED_CALLS = 6
_DISTINCTIVE = 4


class Offer(NamedTuple):
    """One line of the proposal, which can be ticked or struck out."""

    kind: Literal["secret", "call", "capture", "check"]
    words: str
    is_ticked: bool
    key: object
    """None if it cannot be changed."""


class ExploredDraft(Draft):
    """The draft of calls whose arguments were typed, and so may hold templates already."""

    def __init__(self, folder: Path, project: Path, taken: set[str], explored: Sequence[ExploredCall]) -> None:
        known = {} if folder == Path(folder.anchor) else {"$dir": str(folder)}
        super().__init__([], known, taken, explored[-1].server.tap.masker.value)
        self._folder, self._explored = folder, explored
        is_project = project in folder.parents and project not in (Path(project.anchor), Path.home())
        self._project = project if is_project else None

    def written_key(self, key: str) -> str:
        return key if "{{" in key else super().written_key(key)

    def written_value(self, value: Json, path: KeyPath) -> Json:
        if not isinstance(value, str) or (path[0] == "sent" and "{{" in value):
            return value
        if self._project and Path(value).is_relative_to(self._project) and not Path(value).is_relative_to(self._folder):
            return f"{{{{$dir}}}}/{escape(written_path(Path(value), self._folder))}"
        return super().written_value(value, path)

    def steps_of(self, index: int, *, with_checks: bool = True) -> list[JsonObject]:
        step, *derived = super().steps_of(index, with_checks=with_checks)
        if self._explored[index].shows_a_bug:  # The checks say what it should have answered.
            step = {key: value for key, value in step.items() if key != "allow_error"}
        return [step, *derived]

    def suggested(self, index: int) -> list[JsonObject]:
        """About the places on which the user has pinned nothing."""
        call = self._explored[index]
        if call.shows_a_bug:
            return []
        pinned = {check.get("path") for check in call.checks}
        checks = (piece for check in super().checks(index) for piece in by_member(check))
        return [
            check
            for check in checks
            if check.get("path", "") not in pinned
            and check not in call.checks + call.dropped_checks
            and not (self._project and to_json(str(self._project))[1:-1] in to_json(check))
        ]


class ProposedTest:
    """A call with the earlier ones that it needs. A front end shows the `offers`, and lets the user `toggle` them."""

    def __init__(
        self, call: ExploredCall, earlier: Sequence[ExploredCall], environ: Mapping[str, str], project: Path
    ) -> None:
        self.call, self.environ, self.name = call, environ, ""
        self._project = self._folder = project
        self._taken = {name for other in (*earlier, call) for name in other.captured_as.values()}
        self._taken |= {name for other in (*earlier, call) for name in other.captures}
        recent = [other for other in earlier if other.is_answered and not other.was_before_a_restart(call)]
        recent = recent[-_SEARCHED_CALLS:]
        self._all = [*(other for other in earlier if other in recent or (other.captures and other.is_answered)), call]
        self._observed = [_observed(each) for each in self._all]
        self._linker = Linker({}, call.server.tap.masker.value)
        self._links = [self._links_of(index) for index in range(len(self._all))]
        self._struck: list[object] = []
        self._chosen = {len(self._all) - 1}
        self._chosen |= {index for index in range(len(self._all) - 1) if self._shows_in_the_answer(index)}
        self._repeats: list[Answer] = []
        self._redraft()

    def _links_of(self, index: int) -> list[Link]:
        """What the user captured counts first, wherever its value is typed again."""
        observed, links = self._observed[index], {}
        for path, value in leaves(observed.args):
            for source, earlier in enumerate(self._observed[:index]):
                for locator in earlier.named:
                    is_same = type(value) in (str, int) and str(locator.read(earlier.answer, {})) == str(value)
                    # A short value turns up everywhere, so for it the names must agree too.
                    is_named_alike = key_words(path)[-1:] == key_words(locator.path)[-1:]
                    is_telling = is_named_alike or names_an_id(path) or (isinstance(value, str) and len(value) > 2)
                    if is_same and is_telling and value != "":
                        links[path] = Link(path, source, locator)
        inferred = self._linker.add(observed)
        typed = {path for path, value in leaves(observed.sent) if has_template(value)}
        return [*links.values(), *(link for link in inferred if link.argument not in {*links, *typed})]

    def _sources(self, index: int) -> set[int]:
        """The calls that it takes a value from."""
        linked = {link.call for link in self._links[index] if (index, link) not in self._struck}
        uses = template_uses(Origin.unwritten(self._all[index].arguments), [])
        setters = {name: at for at, other in enumerate(self._all[:index]) for name in other.captures}
        return linked | {setters[use.name] for use in uses if use.kind == "variable" and use.name in setters}

    def _shows_in_the_answer(self, index: int) -> bool:
        """Whether an earlier call wrote something that the last one got back, or acted on the same thing."""
        if not self._is_a_write(index):
            return False
        values = self._observed[-1].answer.values
        shown = as_text(values["output"]) + values["text"]
        sent = (value for _, value in leaves(self._observed[index].args) if isinstance(value, str))
        is_shown = any(len(value) >= _DISTINCTIVE and value in shown for value in sent)
        is_earlier_try = self._all[index].name == self.call.name
        return (is_shown or bool(self._sources(index) & self._sources(len(self._all) - 1))) and not is_earlier_try

    def _is_a_write(self, index: int) -> bool:
        call, answer = self._all[index], self._observed[index].answer
        return call.server is self.call.server and not call.only_reads and failure_in(answer) is None

    def _redraft(self) -> None:
        """What a replay showed is lost with it."""
        self._needed: set[int] = set()
        for index in reversed(range(len(self._all))):
            if index in self._chosen | self._needed:
                self._needed |= self._sources(index)
        self._included = sorted(self._chosen | self._needed)
        self.calls = [self._all[index] for index in self._included]
        self.draft = draft = ExploredDraft(self._folder, self._project, self._taken, self.calls)
        draft.linker.rely_on(self._linker.issued)
        for index in self._included:
            kept = (link for link in self._links[index] if (index, link) not in self._struck)
            links = [link._replace(call=self._included.index(link.call)) for link in kept]
            draft.add(replace(self._observed[index], links=links, keys=dict(self._all[index].unchecked)))
        for answer in self._repeats:
            draft.observe_repeat(len(self.calls) - 1, answer)
        specs = {call.server.id: call.server.spec for call in self.calls}
        servers = {key: written_server(spec, Path.cwd()) for key, spec in specs.items() if spec}
        sample = {"servers": servers, "steps": draft.steps(with_checks=False)}
        self._found_secrets = literal_secrets_in(sample, self.environ)

    def move_to(self, folder: Path) -> None:
        """Paths are written from the folder of the file."""
        if (folder := Path(os.path.abspath(folder))) != self._folder:
            self._folder = folder
            self._redraft()

    def observe_repeats(self, answers: Sequence[Answer]) -> None:
        """Take in what the call answered when it was made again."""
        self._repeats += [_as_drafted(answer, self.call) for answer in answers]
        self._redraft()

    @property
    def secrets(self) -> list[LiteralSecret]:
        return [secret for secret in self._found_secrets if secret.value not in self._struck]

    @property
    def left_out_writes(self) -> list[str]:
        """Earlier calls that may have changed what this one saw, and that a run will not repeat."""
        others = (index for index in range(len(self._all)) if index not in self._included)
        return list(dict.fromkeys(self._all[index].name for index in others if self._is_a_write(index)))

    def offers(self) -> list[Offer]:
        offers = [
            Offer("secret", f"write {secret.template} in its place", secret in self.secrets, secret.value)
            for secret in self._found_secrets
        ]
        for index, call in enumerate(self._all):
            if index in self._included or index >= len(self._all) - 1 - _OFFERED_CALLS:
                words = f"{call.name} {flow(call.arguments)}" if call.arguments else call.name
                is_fixed = index in self._needed or call is self.call
                offers.append(Offer("call", words, index in self._included, None if is_fixed else index))
            offers += self._offers_under(index) if index in self._included else ()
        masked = self.call.server.tap.masker.text
        return [offer._replace(words=masked(self.without_secrets(offer.words))) for offer in offers]

    def _offers_under(self, index: int) -> Iterator[Offer]:
        for link in self._links[index]:
            is_kept, source = (index, link) not in self._struck, self._all[link.call]
            name = self.draft.captures[self._included.index(link.call)][link.locator] if is_kept else "…"
            place = "the text" if link.locator.regex else link.locator.as_capture()
            argument = format_path(link.argument, "").removeprefix(".") or "the URI"
            yield Offer(
                "capture", f"{argument} = {{{{{name}}}}}, from {place} of {source.name}", is_kept, (index, link)
            )
        call = self._all[index]
        for check in [*call.checks, *self.draft.suggested(self._included.index(index))]:
            yield Offer("check", flow(check)[1:-1], (call, check) not in self._struck, (call, check))

    def toggle(self, offer: Offer) -> None:
        if offer.key is None:
            return
        if isinstance(offer.key, int):
            self._chosen ^= {offer.key}
        elif offer.key in self._struck:
            self._struck.remove(offer.key)
        else:
            self._struck.append(offer.key)
        if offer.kind in ("call", "capture"):
            self._redraft()

    def checks_of(self, call: ExploredCall) -> list[JsonObject]:
        checks = [*call.checks, *self.draft.suggested(self.calls.index(call))]
        return [check for check in checks if (call, check) not in self._struck]

    def remember(self, secrets: Sequence[LiteralSecret]) -> None:
        """Once it is saved: later calls may use its variables, and later saves keep their names and its choices.

        `secrets` are as the file names them.
        """
        self._found_secrets = list(secrets)
        for index, call in enumerate(self.calls):
            call.dropped_checks += [check for check in self.draft.suggested(index) if (call, check) in self._struck]
            for locator, name in self.draft.captures[index].items():
                if locator.regex or body_of(self.draft.calls[index].answer).needs_unwrapping:
                    call.captured_as[locator] = name
                else:
                    call.captures.setdefault(name, locator.as_capture())

    def without_secrets(self, value: Json) -> Json:
        for secret in self.secrets:
            for path, text in leaves(value):
                if isinstance(text, str) and secret.value in text:
                    value = editing.with_value(value, path, text.replace(secret.value, secret.template))
        return value


async def proposed_test(call: ExploredCall, workspace: Workspace) -> ProposedTest:
    """A call that only reads is made again for it, unless a write has come since."""
    at = workspace.calls.index(call) if call in workspace.calls else 0
    proposal = ProposedTest(call, workspace.calls[:at], workspace.options.inputs.environ, workspace.folder)
    if all(later.only_reads for later in workspace.calls[at + 1 :]) and not call.shows_a_bug:
        variables = workspace.options.inputs.variables | workspace.captured()
        proposal.observe_repeats(await call.repeat(workspace.options.with_inputs(variables=variables)))
    return proposal


def _observed(call: ExploredCall) -> ObservedCall:
    kind: Any = next(iter(call.step))
    named = dict(call.captured_as)
    for name, written in call.captures.items():
        path = parse_path(written)
        named[Locator(path.keys, root="$" if path.root == "output" else path.root)] = name
    name, args = (call.step[kind], {}) if kind == "resource" else (call.name, call.arguments)
    return ObservedCall(name, args, _as_drafted(call.answer, call), kind, named=named)


def _as_drafted(answer: Answer, call: ExploredCall) -> Answer:
    """What the user pinned starts at the output as it was shown, so JSON in a text must then stay a text."""
    if (call.checks or call.captures) and body_of(answer).needs_unwrapping:
        return replace(answer, values={**answer.values, "text": ""})
    return answer
