"""What a host's model receives of a server's tools, and what is lost on the way."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_object, estimate_tokens
from mcp_workbench.core.secrets import Masker
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.checks.check import Flaw, Offer, Tool
from mcp_workbench.hosts.model import Effect, Host, HostRule, Level, Verdict, verdict_of

UNNAMED_SERVER = "server"


class Loss(NamedTuple):
    """One thing that a host refuses, drops or alters."""

    rule: HostRule
    level: Level
    tool: Tool | None
    """None for the whole list, and for the instructions."""
    inside: KeyPath
    message: str
    lost: Json


@dataclass(frozen=True)
class Reception:
    """One server's tools as one host passes them on. It is not masked, but no secret in it has been cut in two."""

    host: Host
    tools: list[Tool]
    """Those that are left out, too."""
    instructions: str
    losses: list[Loss]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(loss.level for loss in self.losses)

    @property
    def received(self) -> list[JsonObject]:
        return [as_received(tool) for tool in self.tools if not tool.is_left_out]

    @property
    def tokens(self) -> int:
        return sum(map(estimate_tokens, filter(None, [*self.received, self.instructions])))


def as_received(tool: Tool) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}


def receive(
    host: Host, server: str, tools: Iterable[tuple[str, JsonObject]], instructions: Json, masker: Masker
) -> Reception:
    """`server` is the name under which the host's user added it."""
    drafts = [
        Tool(
            index,
            listed,
            own_name=name,
            server=server or UNNAMED_SERVER,
            masker=masker,
            name=name,
            description=_text(listed.get("description")),
            schema=copy.deepcopy(as_object(listed.get("inputSchema"))),
        )
        for index, (name, listed) in enumerate(tools)
    ]
    offer, losses = Offer(drafts, _text(instructions), masker), []
    for rule in host.rules:
        for flaw in _flaws(rule, offer):
            level = "note" if flaw.is_harmless else rule.level
            losses.append(Loss(rule, level, flaw.tool, flaw.inside, flaw.message, flaw.lost))
            if flaw.tool and rule.effect is Effect.DROPPED and level == "error":
                flaw.tool.is_left_out = True
    return Reception(host, drafts, offer.instructions, losses)


def _flaws(rule: HostRule, offer: Offer) -> list[Flaw]:
    check = CHECKS[rule.check]
    if check.subject == "tool":
        return [flaw._replace(tool=tool) for tool in offer.kept for flaw in check.apply(tool, **rule.settings)]
    return list(check.apply(offer, **rule.settings)) if check.subject == "list" else []


def _text(value: Json) -> str:
    return value if isinstance(value, str) else ""
