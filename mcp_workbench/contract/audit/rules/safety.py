"""Rules about the annotations that tell a host which tools to ask about."""

from collections import Counter
from collections.abc import Iterator

from mcp_workbench.contract.audit.rule import AuditedServer, Defect, rule
from mcp_workbench.contract.audit.rules.names import words
from mcp_workbench.core.jsonvalue import as_object

_DECIDING = ("readOnlyHint", "destructiveHint")
_DESTROYING = {"delete", "destroy", "drop", "erase", "overwrite", "purge", "remove", "wipe"}
# Not "add", "set" or "run": they also name arithmetic, nouns and queries.
_CHANGING = {*_DESTROYING, "create", "edit", "insert", "move", "rename", "send", "update", "upload", "write"}
_LOOKING = {"can", "check", "describe", "dry", "explain", "find", "get", "list", "plan", "preview", "read", "validate"}


@rule(
    "warning",
    summary="A tool does not say whether it changes anything",
    fix="Set readOnlyHint, and destructiveHint if it writes. Without them a host must take it to be destructive.",
)
def missing_annotations(subject: AuditedServer) -> Iterator[Defect]:
    for tool in subject.items("tools"):
        annotations = as_object(tool.data.get("annotations"))
        if tool.data and all(annotations.get(hint) is None for hint in _DECIDING):
            slips = [
                f"; '{key}' is not read as annotations.{hint}"
                for key in (*annotations, *tool.data)
                for hint in _DECIDING
                if "".join(words(key)) in (hint.lower(), hint.lower().removesuffix("hint"))
                and not (key == hint and key in annotations)
            ]
            yield Defect(tool, f"it has neither readOnlyHint nor destructiveHint{''.join(slips[:1])}")


@rule(
    "error",
    summary="A tool's annotations contradict each other, or its name",
    fix="Make the hints say what the tool does. Hosts may run a read-only tool without asking.",
)
def contradictory_annotations(subject: AuditedServer) -> Iterator[Defect]:
    tools = list(subject.items("tools"))
    prefixes = Counter(word for tool in tools for word in words(str(tool.name))[:1])
    for tool in tools:
        annotations = as_object(tool.data.get("annotations"))
        read_only, destructive = (annotations.get(hint) for hint in _DECIDING)
        verb = _verb(str(tool.name), prefixes)
        if read_only is True and destructive is True:
            yield Defect(tool, "it is marked both read-only and destructive", ("annotations",))
        elif read_only is True and verb in _CHANGING:
            yield Defect(tool, f"it is marked read-only, but its name says '{verb}'", ("annotations",), "warning")
        elif destructive is False and verb in _DESTROYING:
            yield Defect(tool, f"it is marked not destructive, but its name says '{verb}'", ("annotations",), "warning")


def _verb(name: str, prefixes: Counter[str]) -> str:
    """The name's first word, or its second after a prefix that other tools share."""
    first, second, *_ = (*words(name), "", "")
    return second if prefixes[first] > 1 and first not in _CHANGING | _LOOKING else first
