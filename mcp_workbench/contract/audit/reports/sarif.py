"""An audit as SARIF 2.1.0, for code scanning."""

import hashlib
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

from mcp_workbench import __version__
from mcp_workbench.contract.audit.findings import Audit, Finding
from mcp_workbench.contract.audit.reports import conformance, hosts
from mcp_workbench.contract.audit.reports.text import cost_json, subject_text
from mcp_workbench.contract.audit.rule import Rule
from mcp_workbench.core.drawing.markdown import escape
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path, read_text
from mcp_workbench.core.jsonvalue import JsonObject
from mcp_workbench.core.text import clip

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MAX_DESCRIPTION = 1024  # GitHub's limit.


def audit_sarif(audit: Audit, file: Path | None = None) -> JsonObject:
    """Code scanning shows a result only in a file: `file`, which should be the one that declares the tools."""
    source = _Source(file, audit.server)
    ids = [rule.id for rule in audit.rules]
    notes = [{"level": "note", "message": {"text": _inert(note)}} for note in audit.notes]
    verdicts = {"hosts": list(map(hosts.summary_json, audit.hosts))} if audit.hosts else {}
    tried = {"conformance": conformance.summary_json(audit.conformance)} if audit.conformance else {}
    run = {
        "tool": {"driver": {"name": "MCP Workbench", "version": __version__, "rules": list(map(_rule, audit.rules))}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [_result(finding, ids.index(finding.rule), source) for finding in audit.findings],
        "properties": {"server": audit.server, "cost": cost_json(audit.cost), **verdicts, **tried},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _from_repository_root(file: Path) -> Path:
    """Where code scanning starts a path. Outside a repository, it starts at the current folder."""
    path = file.parent.resolve() / file.name
    checkout = os.environ.get("GITHUB_WORKSPACE")
    roots = [folder for folder in path.parents if os.path.lexists(folder / ".git")]
    roots += [Path(checkout).resolve()] if checkout else []
    return next((path.relative_to(root) for root in roots if path.is_relative_to(root)), Path(display_path(file)))


class _Source:
    def __init__(self, file: Path | None, server: str) -> None:
        path = _from_repository_root(file) if file else None
        self.uri = path.as_uri() if path and path.is_absolute() else quote(path.as_posix() if path else "", safe="/")
        self.uri = self.uri or re.sub(r"[^A-Za-z0-9]+", "-", server).strip("-") or "server"
        try:
            self._text = read_text(file) if file else ""
        except WorkbenchError:  # It may be a program.
            self._text = ""
        self._lines = self._text.split("\n")
        self.line_of = cache(self._line_of)

    def width_of(self, line: int) -> int:
        """In UTF-16 units, which SARIF counts by default."""
        return len(self._lines[line - 1].rstrip().encode("utf-16-le", "replace")) // 2

    def _line_of(self, name: str | None) -> int:
        """Where an item seems to be declared."""
        word = re.escape(name or "")
        guesses = (rf"""(?:name|uri|uriTemplate)["']?\s*[:=]\s*["']{word}["']""", rf"\b(?:def|fn|func) {word}\b")
        for guess in (*guesses, rf"""["']{word}["']""") if name else ():
            if found := re.search(guess, self._text):
                return self._text.count("\n", 0, found.start()) + 1
        return 1


def _rule(rule: Rule) -> JsonObject:
    return {
        "id": rule.id,
        "shortDescription": {"text": _inert(rule.summary)},
        "fullDescription": {"text": clip(_inert(f"{rule.summary.rstrip('.')}. {rule.fix}"), _MAX_DESCRIPTION)},
        "help": {"text": _inert(rule.fix)},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(finding: Finding, rule_index: int, source: _Source) -> JsonObject:
    message = f"{subject_text(finding)}: {finding.message}"
    message += "".join(f". In {names}: {text}" for names, text in hosts.consequences([finding]).items())
    message += f". {finding.clause.text}: {finding.clause.url}" if finding.clause else ""
    text = "\n".join([message, *conformance.frame_texts(finding.frames)])
    markdown = "\n\n".join([escape(message), *conformance.frames_markdown(finding)])
    concerned = {"hosts": list(dict.fromkeys(rule.host for rule in finding.hosts))} if finding.hosts else {}
    identity = "\n".join((finding.rule, finding.where, finding.message))
    line = source.line_of(finding.name)
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": source.width_of(line) + 1}
    place = {"artifactLocation": {"uri": source.uri}, "region": region}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": {"text": _inert(text), "markdown": _without_placeholders(markdown)},
        "locations": [{"physicalLocation": place, "logicalLocations": [{"fullyQualifiedName": finding.where}]}],
        "partialFingerprints": {"finding/v1": hashlib.sha256(identity.encode()).hexdigest()[:32]},
        "properties": {"path": finding.path, **concerned, **conformance.evidence_json(finding)},
    }


def _inert(text: str) -> str:
    """Even in SARIF's plain text, [text](address) is a link and {0} a placeholder."""
    return _without_placeholders(re.sub(r"\\(?=[\\\[\]])|[\[\]]", r"\\\g<0>", text))


def _without_placeholders(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
