"""Reading the files that describe hosts, ours and the user's, and choosing among the hosts."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from mcp_workbench.collection.format.shapes import (
    INVALID,
    Anything,
    Choice,
    Flag,
    Key,
    ListOf,
    MapOf,
    Number,
    Record,
    Text,
)
from mcp_workbench.core.errors import InvalidFileError, Problem, WorkbenchError, has_errors, in_file_order
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.folders import config_folder
from mcp_workbench.core.jsonvalue import JsonObject, as_object, is_number
from mcp_workbench.core.text import listing, nearest, suggest
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.model import Effect, Evidence, Host, HostRule
from mcp_workbench.yamlio.reader import read_yaml
from mcp_workbench.yamlio.source import Origin, Source

FORMAT = 1
EVERY_HOST = "all"
FILE_NAME = "hosts.yaml"

_SUFFIXES = (".yaml", ".yml", ".json")
_USUAL_CONSEQUENCES = {
    Effect.REFUSED: "it refuses the server",
    Effect.DROPPED: "it leaves the tool out",
    Effect.RISKY: "it may fail",
    Effect.ALTERED: "the model gets something else",
    Effect.HARMLESS: "it does no harm",
}
_RULE_KEYS = {
    "check": Key(Choice(list(CHECKS)), "What is checked.", required=True),
    "effect": Key(Choice([str(effect) for effect in Effect]), f"One of {listing(Effect)}.", required=True),
    "sees": Key(Text(), "What the host's user or model meets."),
    "evidence": Key(Choice([str(evidence) for evidence in Evidence]), "What the rule rests on."),
    "source": Key(Text(), "Where to read it."),
    "date": Key(Text(r"\d{4}-\d\d(-\d\d)?", "Write it like 2026-08 or 2026-08-21."), "When that was so."),
    "conflict": Key(Text(), "Where another host wants the opposite, the spelling that most accept."),
}


@dataclass(frozen=True)
class _Rule:
    """A rule's keys depend on its check."""

    def read(self, at: Origin, name: str, problems: list[Problem]) -> Any:
        check = CHECKS.get(str(as_object(at.value).get("check")))
        if check is None:  # Its settings cannot be judged, and would only be more errors.
            others = {key: Key(Anything(), "") for key in as_object(at.value)}
            Record(others | {"check": _RULE_KEYS["check"]}).read(at, name, problems)
            return INVALID
        return Record({**_RULE_KEYS, **check.settings}).read(at, f"a '{check.name}' rule", problems)

    def schema(self) -> JsonObject:
        return {"anyOf": [Record({**_RULE_KEYS, **check.settings}).schema() for check in CHECKS.values()]}


_HOST = Record(
    {
        "title": Key(Text(), "The name that people know it by."),
        "extends": Key(Text(), "A host whose rules it starts with."),
        "strict": Key(Flag(), "Whether 'all' leaves it out."),
        "rules": Key(ListOf(_Rule(), "a rule"), "What it refuses or alters, in order.", required=True),
    }
)
_FILE = Record(
    {
        "format": Key(Number(whole=True, minimum=1), f"Write 'format: {FORMAT}'.", required=True),
        "hosts": Key(
            MapOf(_HOST, Text(r"(?!all$)[a-z0-9][a-z0-9_-]*", "Use small letters, digits and -; 'all' is taken.")),
            "Each host, under the name that --host takes.",
            required=True,
        ),
    }
)


def read_hosts(path: Path, known: Mapping[str, Host]) -> dict[str, Host]:
    """The hosts in one file. They may extend those that are `known`, and earlier ones of the file."""
    problems: list[Problem] = []
    name = display_path(path)
    root = read_yaml(Source(name, read_text(path)), problems)
    if is_number(version := as_object(root.value).get("format")) and version > FORMAT:
        message = f"the file has format {version}, and this version reads format {FORMAT}"
        raise InvalidFileError([root.child("format").problem(message, "Upgrade MCP Workbench.")])
    content = _FILE.read(root, "a file of hosts", problems)
    hosts: dict[str, Host] = {}
    for key, entry in ({} if content is INVALID else content["hosts"]).items():
        bases = {**known, **hosts}
        base = bases.get(_host_name(entry.get("extends", "")))
        if "extends" in entry and base is None:
            at = root.child("hosts", key, "extends")
            problems.append(at.problem(f"there is no host '{entry['extends']}'", suggest(entry["extends"], bases)))
        hosts[key] = _host(key, entry, base, name)
    if not hosts and not has_errors(problems):
        problems.append(root.child("hosts").problem("the file describes no host", "Add one under 'hosts'."))
    if has_errors(problems):
        raise InvalidFileError(in_file_order(problems))
    return hosts


def _host_name(written: str) -> str:
    return "-".join(written.lower().split())


def _host(name: str, entry: JsonObject, base: Host | None, file: str) -> Host:
    own = [
        HostRule(
            host=name,
            check=rule["check"],
            effect=Effect(rule["effect"]),
            sees=rule.get("sees", _USUAL_CONSEQUENCES[Effect(rule["effect"])]),
            evidence=Evidence(rule.get("evidence", Evidence.SOURCE)),
            source=rule.get("source", file),
            date=rule.get("date", ""),
            conflict=rule.get("conflict", ""),
            settings={key: value for key, value in rule.items() if key not in _RULE_KEYS},
        )
        for rule in entry["rules"]
    ]
    # A host's own rules take the place of the inherited ones with the same check, since order matters.
    rules: list[HostRule] = []
    for inherited in base.rules if base else ():
        rules += [rule for rule in own if rule.check == inherited.check] or [replace(inherited, host=name)]
    return Host(name, entry.get("title", name), tuple(dict.fromkeys([*rules, *own])), entry.get("strict", False))


@cache
def built_in_hosts() -> Mapping[str, Host]:
    return read_hosts(Path(__file__).with_name(FILE_NAME), {})


def known_hosts() -> dict[str, Host]:
    """Ours, and those in the user's own `hosts.yaml`, which win."""
    own = config_folder() / FILE_NAME
    return {**built_in_hosts(), **(read_hosts(own, built_in_hosts()) if os.path.exists(own) else {})}


def hosts_given(values: Iterable[str]) -> list[Host]:
    """Each value is a file, or words with commas between. An empty one, as from "$UNSET", is refused."""
    words: list[str] = []
    for value in values:
        parts = [] if os.path.isfile(value) else [part.strip() for part in value.split(",") if part.strip()]
        words += parts or [value]
    return choose_hosts(words)


def choose_hosts(words: Iterable[str]) -> list[Host]:
    """Each word is a host's name, `all`, or a file, which stands for its hosts."""
    known, names = known_hosts(), []
    for word in words:
        if word.lower().endswith(_SUFFIXES):
            found = read_hosts(Path(word).expanduser(), known)
            known |= {name: replace(host, file=word) for name, host in found.items()}
            names += list(found)
        else:
            names.append(_host_name(word))
    chosen: dict[str, Host] = {}
    for name in names:
        if name != EVERY_HOST and name not in known:
            meant = f"Did you mean '{match}'? " if (match := nearest(name, known)) else ""
            raise WorkbenchError(
                f"there is no host '{name}'", f"{meant}Choose from: {', '.join(known)}, all, or a YAML file."
            )
        chosen |= {key: host for key, host in known.items() if key == name or (name == EVERY_HOST and not host.strict)}
    return list(chosen.values())
