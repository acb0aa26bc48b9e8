"""A tool's result, held against hosts."""

from collections.abc import Iterable

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.hosts.checks import CHECKS, results
from mcp_workbench.hosts.checks.check import Flaw, Result
from mcp_workbench.hosts.model import Host, HostRule

_CODES = {
    results.hidden_content.name: WarningCode.HIDDEN_FROM_MODEL,
    results.hidden_structure.name: WarningCode.HIDDEN_FROM_MODEL,
    results.output_format.name: WarningCode.WRONG_FORMAT,
}


def result_warnings(hosts: Iterable[Host], tool: JsonObject, sent: Json, seconds: float) -> dict[str, Problem]:
    """At most one warning for each check, by its name, with what each host makes of the result. They are not masked."""
    if not isinstance(sent, dict):
        return {}
    text = _content_text(sent)
    found: dict[str, list[tuple[HostRule, Flaw]]] = {}
    for host in hosts:
        for rule, flaw in _flaws(host, Result(tool, sent, seconds, text)):
            found.setdefault(rule.check, []).append((rule, flaw))
    return {
        check: Problem.warning(
            _CODES.get(check, WarningCode.HOST_LIMIT),
            f"the result of '{tool.get('name')}' {_told(flaws)}",
            CHECKS[check].fix,
        )
        for check, flaws in found.items()
    }


def _flaws(host: Host, result: Result) -> Iterable[tuple[HostRule, Flaw]]:
    """Of a host's rules with one check, the first that is broken."""
    found: dict[str, tuple[HostRule, Flaw]] = {}
    for rule in (rule for rule in host.rules if CHECKS[rule.check].subject == "result"):
        for flaw in CHECKS[rule.check].apply(result, **rule.settings):
            if rule.level != "note":
                found.setdefault(rule.check, (rule, flaw))
    return found.values()


def _told(flaws: list[tuple[HostRule, Flaw]]) -> str:
    hosts: dict[str, dict[str, list[str]]] = {}
    for rule, flaw in flaws:
        effect = f"over {flaw.limit}, {rule.consequence}" if flaw.limit else rule.consequence
        hosts.setdefault(flaw.message, {}).setdefault(effect, []).append(rule.host)
    return ". It ".join(
        message + "".join(f". In {' and '.join(names)}, {effect}" for effect, names in effects.items())
        for message, effects in hosts.items()
    )


def _content_text(sent: JsonObject) -> str:
    blocks = map(as_object, as_list(sent.get("content")))
    texts = (block.get("text") or as_object(block.get("resource")).get("text") or block.get("uri") for block in blocks)
    return "\n".join(text for text in texts if isinstance(text, str))
